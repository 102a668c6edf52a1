name: narratives
kind: timecourse
reader: narratives
description: fMRI on the cortical surface, from 345 people who each listened to one or more stories.
license: CC0
citation: >-
  Nastase et al. (2021). The "Narratives" fMRI dataset for evaluating models of naturalistic
  language comprehension. Scientific Data 8, 250.
tr_s: 1.5
text_restricted: true  # the recordings are CC0, but most of the stories are in copyright
columns_correspond: true
downloads:  # no checksums; the reader checks each file's shape instead
  url: https://fcp-indi.s3.amazonaws.com/data/Projects/narratives
  other_urls:
    "sub-*_events.tsv": https://s3.amazonaws.com/openneuro.org/ds002345
    code/task_meta.json: https://raw.githubusercontent.com/snastase/narratives/1982bf88f353533a73ddf2d953283050cf041233
    code/scan_exclude.json: https://raw.githubusercontent.com/snastase/narratives/886e3c121de57957d3af7665c4b327a3985e0d17
  size: about 0.1 GB for each subject and 7 minutes of story
  on_request: true
