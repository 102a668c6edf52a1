import errno
import os

import numpy as np
import pytest

from restabench.errors import RestabenchError
from restabench.io import cache
from restabench.io.cache import CacheEntry

ENTRY = CacheEntry({"b": np.arange(3), "a": np.eye(2)}, {"label": "text"})

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_get_or_compute_stores_arrays_in_order():
    cache.get_or_compute("key", lambda: ENTRY)
    actual = cache.get_or_compute("key", lambda: pytest.fail("the entry was recomputed"))
    assert list(actual.arrays) == ["b", "a"]
    np.testing.assert_equal(actual.arrays, ENTRY.arrays)
    assert actual.metadata == ENTRY.metadata


def test_eviction_keeps_recently_used_entry(empty_cache):
    keys = ["first", "second", "third"]
    for key in keys:
        cache.save_entry(key, ENTRY)
    for path in empty_cache.glob("arrays/*.npz"):
        os.utime(path, (0, 0))
    cache.load_entry("first")
    cache.evict_entries(cache.get_size_bytes() // 3)
    assert [key for key in keys if cache.has_entry(key)] == ["first"]


def test_unwritable_cache_warns_with_cause(empty_cache):
    empty_cache.touch()
    message = f"{os.strerror(errno.ENOTDIR)}, so this run is not cached"
    with pytest.warns(UserWarning, match=message), cache.acquire_lock("key"):
        assert cache.get_or_compute("key", lambda: ENTRY) is ENTRY


@pytest.mark.parametrize(("value", "cause_type"), [("20GB", ValueError), ("inf", OverflowError)])
def test_invalid_limit_error_keeps_cause(value, cause_type, monkeypatch):
    monkeypatch.setenv("RESTABENCH_CACHE_GB", value)
    with pytest.raises(RestabenchError, match=f"RESTABENCH_CACHE_GB .* got '{value}'") as error:
        cache.get_limit_bytes()
    assert isinstance(error.value.__cause__, cause_type)
    assert str(error.value.__cause__) in str(error.value)


def test_limit_holds_after_every_write(monkeypatch):
    monkeypatch.setenv("RESTABENCH_CACHE_GB", "0.0001")
    for index in range(40):
        cache.save_entry(index, CacheEntry({"x": np.zeros(1000)}, {}))
        assert cache.has_entry(index)
        assert cache.get_size_bytes() <= 100_000
    cache.save_entry("too large", CacheEntry({"x": np.zeros(20_000)}, {}))
    assert not cache.has_entry("too large")
    assert cache.get_size_bytes() > 80_000


def test_header_and_selected_arrays_are_read_alone():
    assert cache.load_header("key") is None
    cache.save_entry("key", ENTRY)
    assert cache.load_header("key") == (["b", "a"], ENTRY.metadata)
    assert list(cache.load_entry("key", ["a"]).arrays) == ["a"]
