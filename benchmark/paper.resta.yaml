kind: suite
description: Every figure of Abnar et al. 2019, on its own dataset. Its models are bert-base-cased, elmo, googlelm, use-large and glove.
on_request: true
runs:
  - dataset: wehbe2014
    specs: [describe, stability, stability-rowwise, stability-content, cross-model]
  - dataset: wehbe2014
    specs: [brain-brain, headline, delay, context, segments, regions, probe, encoding]
