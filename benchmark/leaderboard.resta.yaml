kind: suite
description: What the published leaderboard holds for each model. It runs on a CPU, and packs small.
on_request: true
include: [overall, reading]
runs:
  - dataset: alice2016
    specs: [describe, brain-brain, headline, delay, segments, encoding-regions, stability-content, cross-model-fixed]
  - dataset: tuckute2024
    specs: [describe, headline]
