kind: suite
description: One score on five real datasets, for the overall index (GPT-2 = 100).
on_request: true  # the default suite includes it
runs:
  - {dataset: alice2016, specs: headline-residual}
  - {dataset: naturalstories-fmri, specs: headline-residual}
  - {dataset: tuckute2024-participants, specs: headline-residual}
  - {dataset: pereira2018-mean, specs: headline-residual}
  - {dataset: frank2015-n400, specs: headline-residual}
# GPT-2's scores. They are frozen, so that adding a model moves no other model's index.
index:
  metric: rsa_residual
  method_version: 2
  scales:
    alice2016: 0.04134
    naturalstories-fmri: 0.01547
    tuckute2024-participants: 0.03701
    pereira2018-mean: 0.02609
    frank2015-n400: 0.01918
