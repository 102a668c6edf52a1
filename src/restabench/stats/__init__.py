"""Statistics as functions of tensors. One implementation serves the CPU and the GPU."""

import os

# Page faults on 4 kB pages can take half of a large job's time. PyTorch requests huge pages only
# if this is set before its first allocation, and warns on systems that have none.
if os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
