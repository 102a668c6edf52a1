name: naturalstories-fmri
kind: timecourse
reader: naturalstories-fmri
description: The mean fMRI response of about 28 listeners' left language networks to each of nine spoken stories.
license: The transcripts are CC BY 4.0 and the stories CC BY-NC-SA 4.0. The responses keep the terms of their original release.
citation: >-
  Blank, Kanwisher and Fedorenko (2014). A functional dissociation between language and
  multiple-demand systems revealed in patterns of BOLD signal fluctuations. Journal of
  Neurophysiology 112(5). As extended by de Varda, Malik-Moraleda, Tuckute and Fedorenko (2026).
tr_s: 2.0
columns_correspond: true
downloads:
  url: https://raw.githubusercontent.com/Andrea-de-Varda/multilingual-models-brain/7862f880a0701e582e524a356c47525b6c476cfb/additional_analyses/NaturalStories
  size: 0.2 MB
  files:
    response/d_shift_0: f4891ad71ee6a72fa7064a8abcbb880286b62282ce175c386094f138b9cc9a9f
    response/d_shift_4: 519a7521adae91aa5cf27524c96cce218cbaf88c1a28a34f4504b63150c2c581
    transcribed/1.csv: 5b12e75d57808b004496f46766f5c209d605e2a08fb71c84dd6455208b1c70e2
    transcribed/2.csv: ca9c172738c6a190f45d8467ff6e60bdd33d8fa07f9bea5488357cb86e1994ce
    transcribed/3.csv: b604f501768a4a849aaa12631e42a984f47b5f83cc1d80fc178daecb918a5ea7
    transcribed/4.csv: 35414cb3493602811e398816954961f1770fbd685abc364da51d925c86c94d48
    transcribed/5.csv: 43bc2a23950df02aac22bac5eebe80ed0e588b1d93b89ad44c9b26ba9ae7a153
    transcribed/6.csv: d7af094f27631d3807d4fcdcba8d37f7ee123bf827cd33d4191bb6ccdaae7aae
    transcribed/7.csv: d383e9e340d2be7e35628395c34bfc5798612a555e90c4057f3b5ab3a51f8f90
    transcribed/9.csv: 8ccb407ae8d11ab7cbe9ca0d0fdf83ebf1178966a34ed97b45273798f346c03e
    transcribed/10.csv: 7f9c62aca0a1594b3bce8131835faf9369646cbcd8b2daa397b21037f4e1d768
