kind: latency
description: Each layer's score at each time around a word, in EEG, MEG or ECoG epochs.
context: 3
