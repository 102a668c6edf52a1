kind: surprisal
description: Whether a causal model's surprisal predicts reading times or the response to each word.
context: all
spillover: 2
