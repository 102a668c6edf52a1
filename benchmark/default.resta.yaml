kind: suite
description: The overall index, every analysis on one small fMRI dataset, and a check on simulated data.
include: [overall]
runs:
  - dataset: alice2016
    specs: [describe, brain-brain, headline, stability, cross-model, delay, context, segments, probe, encoding]
  - dataset: tuckute2024
    specs: [headline]
  - dataset: demo
    specs: [delay, regions]
