kind: variance-partition
description: What the middle layer explains beyond its baselines, and what it shares with them.
layers: [middle]
baselines: [glove-6b-50d-40k, word-frequency, position, oasm, surprisal]
