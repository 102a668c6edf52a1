"""Word influence on ratings: a small network that is trained on reviews."""
