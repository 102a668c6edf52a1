kind: headline
description: Only `rsa_residual`, the score that ranks, with the layer chosen on held-out data.
metrics: [rsa_residual]
