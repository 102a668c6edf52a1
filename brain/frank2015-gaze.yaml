name: frank2015-gaze
kind: trials
reader: frank2015-gaze
description: The log gaze duration on each word, of 35 people who read 205 unrelated sentences.
license: Apache 2.0, as distributed by Aurnhammer and Frank (2019)
citation: >-
  Frank, Monsalve, Thompson and Vigliocco (2013). Reading-time data for evaluating broad-coverage
  models of English sentence processing. Behavior Research Methods 45, 1182-1190.
columns_correspond: true
downloads:
  url: https://raw.githubusercontent.com/caurnhammer/AurnhammerFrank_CogSci2019/50a4b0fc96a6cdaa44738381087573e7b01fcc32/analysis
  size: 4.0 MB
  files:
    data_ET.csv: 2073e058e66bd2ec21a23774f8a21eefd8e426594f56e7972c65ba9880ca7204
    subjects.csv: 22254eea2ae3df392d6109fa3623a6810d3905f9d11299e2df35dd65d2fa205a
