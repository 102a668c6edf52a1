name: pereira2018-384
kind: trials
reader: pereira2018
stories: [384sentences]
description: fMRI of the language network in people who read 384 sentences, in 96 short passages.
license: None stated. Distributed by Brain-Score for research.
citation: >-
  Pereira, Lou, Pritchett, Ritter, Gershman, Kanwisher, Botvinick and Fedorenko (2018). Toward a
  universal decoder of linguistic meaning from brain activation. Nature Communications 9, 963.
downloads:
  url: https://brainscore-storage.s3.amazonaws.com/brainscore-language
  size: about 70 MB  # estimated from the array's shape
  files:
    assy_Pereira2018_language.nc: sha1:f8434b4022f5b2c862f0ff2854d5b3f5f2a7fb96
