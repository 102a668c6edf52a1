"""The `latency` kind: scores for each time of an epoch."""
