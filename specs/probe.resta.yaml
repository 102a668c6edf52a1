kind: probe
description: Ridge from the middle layer to the responses, one delay at a time (Figure 10).
context: all
layers: [middle]
regions: [all, each]
alpha: subject
