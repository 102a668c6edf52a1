"""Datasets: stimulus runs, and each subject's cleaned responses."""
