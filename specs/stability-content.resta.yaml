kind: stability
description: ReStA with token positions held fixed, so that only the words of the context change.
context: [0, 1, 2, 3]
fixed_positions: true
