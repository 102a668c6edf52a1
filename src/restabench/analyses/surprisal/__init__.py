"""The `surprisal` kind: whether a word's surprisal predicts its response."""
