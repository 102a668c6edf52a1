"""How responses are sampled, and the delays, folds, blocks and permutations that follow."""
