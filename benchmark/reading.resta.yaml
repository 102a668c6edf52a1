kind: suite
description: How well a causal model's surprisal predicts reading times and the N400 (GPT-2 = 100).
on_request: true
runs:
  - {dataset: futrell2018, specs: surprisal}
  - {dataset: frank2015-gaze, specs: surprisal}
  - {dataset: frank2015-n400, specs: surprisal}
# GPT-2's scores. They are frozen, so that adding a model moves no other model's index.
index:
  metric: r_partial
  method_version: 2
  scales:
    futrell2018: 0.3221
    frank2015-gaze: 0.222
    frank2015-n400: 0.1671
