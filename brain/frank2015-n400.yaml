name: frank2015-n400
kind: trials
reader: frank2015-n400
description: The N400 (EEG) of 24 people who read 205 unrelated sentences, one word at a time.
license: Apache 2.0, as distributed by Aurnhammer and Frank (2019)
citation: >-
  Frank, Otten, Galli and Vigliocco (2015). The ERP response to the amount of information conveyed
  by words in sentences. Brain and Language 140, 1-11.
columns_correspond: true
downloads:
  url: https://raw.githubusercontent.com/caurnhammer/AurnhammerFrank_CogSci2019/50a4b0fc96a6cdaa44738381087573e7b01fcc32/analysis
  size: 2.6 MB
  files:
    data_EEG.csv: abb214dbdf7046d29298781ae8402716a3284c442309a9da830dc59aaa0e47e1
