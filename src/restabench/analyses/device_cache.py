"""Tensors that stay on the device between the jobs of one run, within the memory budget."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class DeviceCache:
    """A least-recently-used cache. Its values are shared, and must not be modified."""

    def __init__(self) -> None:
        # In the order of eviction: the cheap entries, and then the others.
        self._tiers: list[OrderedDict[Hashable, tuple[Any, int]]] = [OrderedDict(), OrderedDict()]
        self._total_bytes = 0

    def get(self, key: Hashable) -> Any:
        """Return the value of `key`, or None."""
        for entries in self._tiers:
            if key in entries:
                entries.move_to_end(key)
                return entries[key][0]
        return None

    def put(
        self, key: Hashable, value: Any, size_bytes: int, budget_bytes: int, is_cheap: bool = False
    ) -> None:
        """Store `value` of `size_bytes` under `key`, and evict entries down to `budget_bytes`.

        A value that `is_cheap` to compute again never evicts one that is not.
        """
        for entries in self._tiers:
            self._total_bytes -= entries.pop(key, (None, 0))[1]
        self._tiers[0 if is_cheap else 1][key] = value, size_bytes
        self._total_bytes += size_bytes
        while self._total_bytes > budget_bytes:
            _, (_, evicted_bytes) = (self._tiers[0] or self._tiers[1]).popitem(last=False)
            self._total_bytes -= evicted_bytes

    def clear(self) -> None:
        """Release every entry."""
        for entries in self._tiers:
            entries.clear()
        self._total_bytes = 0


# Keys hold the hash of the dataset's content, so all jobs of a process can share it.
DEVICE_CACHE = DeviceCache()
