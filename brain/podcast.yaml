name: podcast
kind: epochs
reader: podcast
description: High-gamma ECoG of nine patients who listened to a 30-minute podcast, around each word's onset.
license: CC0
citation: >-
  Zada et al. (2025). The "Podcast" ECoG dataset for modeling neural activity during natural
  language comprehension. OpenNeuro ds005574, version 1.0.3.
window_s: [0.0, 0.5]
downloads:
  url: https://s3.amazonaws.com/openneuro.org/ds005574
  size: 0.3 to 0.9 GB for each subject, and 4.7 GB in all
  on_request: true
  files:
    stimuli/gpt2-xl/transcript.tsv: 03ddacd038802cd48e56df01b21bd161a0f0f2f65370edfc52a5b6aa80c2e248
    derivatives/ecogprep/sub-01/ieeg/sub-01_task-podcast_desc-highgamma_ieeg.fif: c68a24f0461198b146b931511dce657acd298621cfd8bb81a043527f0d7daec4
    derivatives/ecogprep/sub-02/ieeg/sub-02_task-podcast_desc-highgamma_ieeg.fif: 707d996c47237dd5db22885becd6c92ff14ba10eb10aa67a3cf874b6f3675d30
    derivatives/ecogprep/sub-03/ieeg/sub-03_task-podcast_desc-highgamma_ieeg.fif: 834b88d28ca29bea341ac6362a6c2a5daf478f331e99edabad18a388f76496a3
    derivatives/ecogprep/sub-04/ieeg/sub-04_task-podcast_desc-highgamma_ieeg.fif: e52fcdd2ef47691a33656b6786e12bf8875e61ed357f4f9eb2f98f33d8147c12
    derivatives/ecogprep/sub-05/ieeg/sub-05_task-podcast_desc-highgamma_ieeg.fif: 7cd1e8706253145244d8279a4ec80e608671e4d87088de2c3ffeb78ef87d099d
    derivatives/ecogprep/sub-06/ieeg/sub-06_task-podcast_desc-highgamma_ieeg.fif: 2c315f0af890108e57d9e4dc004ac3b54d8c5e13c889e29fec92138aeb3d95cf
    derivatives/ecogprep/sub-07/ieeg/sub-07_task-podcast_desc-highgamma_ieeg.fif: f8e2035344ab2ba080a1d2da1b73866ab91cdb7f7a39597a0b8112f99729dea2
    derivatives/ecogprep/sub-08/ieeg/sub-08_task-podcast_desc-highgamma_ieeg.fif: 4ee1660c3aaf13fb9aa0b433fa69ad1d64c3487701799b2762784a6305df594b
    derivatives/ecogprep/sub-09/ieeg/sub-09_task-podcast_desc-highgamma_ieeg.fif: 803da6c56d07716b2647d9f95e13320de9d082092971147b6f53b0023001f66b
