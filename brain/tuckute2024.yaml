name: tuckute2024
kind: trials
reader: tuckute2024
description: The mean fMRI response of five people's language networks to 1,000 unrelated sentences.
license: None stated. Distributed by Brain-Score for research.
citation: >-
  Tuckute, Sathe, Srikant, Taliaferro, Wang, Schrimpf, Kay and Fedorenko (2024). Driving and
  suppressing the human language network using large language models. Nature Human Behaviour 8.
r_ceiling: 0.559
downloads:
  url: https://brainscore-storage.s3.amazonaws.com/brainscore-language
  files:
    assy_Tuckute2024_language.nc: sha1:5c8fc7f3e24cc1af5f5296459377b638b6492641
