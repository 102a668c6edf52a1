name: pereira2018-mean
kind: trials
reader: pereira2018-mean
description: The fMRI response of the language network to 627 sentences in 168 passages, averaged over participants.
license: The terms of its original release apply.
citation: >-
  Pereira, Lou, Pritchett, Ritter, Gershman, Kanwisher, Botvinick and Fedorenko (2018). Toward a
  universal decoder of linguistic meaning from brain activation. Nature Communications 9, 963.
columns_correspond: true
covariates: [experiment]  # the two experiments differ in their mean
downloads:
  url: https://raw.githubusercontent.com/Andrea-de-Varda/partially-canonical-axes/88c0d4221f5bcf1270f45b0f5ee04dd818e7035b/data
  other_urls:
    "stimuli_*": https://raw.githubusercontent.com/ebrahimfeghhi/beyond-brainscore/046135d414aa19285b5aa838a8730700fae582ea/misc_code/openfmri
  size: 0.1 MB
  files:
    pereira_averaged_with_passage.csv: 358ab4df4543e767391e1d2308391e2fc3f5cd490454e0a137c741bbb3f09801
    stimuli_243sentences.txt: ed524b56872fd5107bcd11260eea5a312eea1b095db8faf591495b0525e797ae
    stimuli_384sentences.txt: ffccef442608de624da943b9c52f8b348c737ff5ace2f1ff2dfec56cf579dfdc
