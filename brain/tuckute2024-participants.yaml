name: tuckute2024-participants
kind: trials
reader: tuckute2024-participants
description: The fMRI responses of ten people's language networks, and five of their regions, to 1,000 unrelated sentences.
license: The terms of its original release apply.
citation: >-
  Tuckute, Sathe, Srikant, Taliaferro, Wang, Schrimpf, Kay and Fedorenko (2024). Driving and
  suppressing the human language network using large language models. Nature Human Behaviour 8.
columns_correspond: true
headline: {region: lang_LH_netw}  # it overlaps the five other regions
downloads:
  url: https://raw.githubusercontent.com/Andrea-de-Varda/multilingual-models-brain/7862f880a0701e582e524a356c47525b6c476cfb/additional_analyses/control/data
  size: 28.5 MB
  files:
    brain-lang-data_participant_20230728.csv: a990474e5ecd9bdbbf07c0df81be6f724fc377fe888d07432097a7f7b115cee4
