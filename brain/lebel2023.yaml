name: lebel2023
kind: timecourse
reader: lebel2023
description: Whole-cortex fMRI of ten people who each listened to up to 84 spoken stories.
license: CC0
citation: >-
  LeBel, Wagner, Jain, Adhikari-Desai, Gupta, Morgenthal, Tang, Xu and Huth (2023). A natural
  language fMRI dataset for voxelwise encoding models. Scientific Data 10, 555.
tr_s: 2.0
downloads:  # no checksums; the reader checks each file's shape instead
  url: https://s3.amazonaws.com/openneuro.org/ds003020/derivatives
  size: 8 to 24 GB a subject, and from 0.1 GB a story
  on_request: true
