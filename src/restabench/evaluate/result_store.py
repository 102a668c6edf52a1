"""Where results are kept: in the output directory, and in the cache for any other directory."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restabench.errors import RestabenchError
from restabench.evaluate.job import Job
from restabench.evaluate.provenance import RECORDED_PACKAGES, hash_model_directory
from restabench.evaluate.sources import hash_sources
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.io.files import fingerprint_source_tree
from restabench.results.result import Result
from restabench.results.serialization import (
    COMPRESSED_SUFFIX,
    NewerFormatError,
    get_result_path,
    read_result,
    serialize_result,
    write_result,
)
from restabench.results.side_files import has_all_side_files, write_side_files
from restabench.versions import get_package_versions

_SIDE_FILE_PREFIX = "side:"


class ComputedResult(NamedTuple):
    """A result with the content of its side files, by name."""

    result: Result
    side_files: Mapping[str, bytes]


class ResultStore:
    """The results of one run. Each method takes a job, and most take its `compute_result_key`.

    Parameters
    ----------
    output_directory : where result files go. With None, only the cache is used.
    requested_device : part of the cache key, because provenance records the device
    side_files : whether side files are written, and required for a result to be current
    """

    def __init__(
        self, output_directory: Path | None, requested_device: str, side_files: bool
    ) -> None:
        self._output_directory, self._device = output_directory, requested_device
        self._side_files = side_files

    def get_path(self, job: Job) -> Path | None:
        """Return the result file of `job`, if there is an output directory."""
        return self._output_directory and get_result_path(self._output_directory, *job.scope)

    def read_current_result(self, job: Job, key: str) -> Result | None:
        """Read the result file of `job`, if it is complete and has this `key`."""
        path = self.get_path(job)
        if path is None or not path.exists():
            return None
        try:
            stored = read_result(path)
        except NewerFormatError:
            raise
        except RestabenchError:
            return None
        if stored.key != key:
            return None
        # A checkpoint may have been scored by itself before, or at another step.
        if job.model and job.model.point not in (None, (stored.series, stored.step)):
            return None
        if self._uses_side_files(path) and not has_all_side_files(path, stored):
            return None
        return stored

    def write_result(self, job: Job, computed: ComputedResult) -> None:
        """Write `computed` as the result of `job`, if there is an output directory."""
        if self._output_directory and (path := self.get_path(job)):
            sources = hash_sources(job, self._output_directory)
            provenance = computed.result.provenance | {"sources": sources}
            write_side_files(path, computed.side_files if self._uses_side_files(path) else {})
            write_result(replace(computed.result, provenance=provenance), path)

    def has_cached_result(self, job: Job, key: str) -> bool:
        """Return whether the cache has an entry for `job` and `key`."""
        return cache.has_entry(self._get_cache_key(job, key))

    def load_cached_result(self, job: Job, key: str) -> ComputedResult | None:
        """Load the result of `job` with this `key` from the cache, if it is there."""
        if (entry := cache.load_entry(self._get_cache_key(job, key))) is None:
            return None
        side_files = {
            name.removeprefix(_SIDE_FILE_PREFIX): content.tobytes()
            for name, content in entry.arrays.items()
        }
        return ComputedResult(Result(**entry.metadata), side_files)

    def cache_result(self, job: Job, computed: ComputedResult) -> None:
        """Save `computed`, the result of `job`, in the cache."""
        arrays = {
            _SIDE_FILE_PREFIX + name: np.frombuffer(content, np.uint8)
            for name, content in computed.side_files.items()
        }
        entry = CacheEntry(arrays, serialize_result(computed.result))
        cache.save_entry(self._get_cache_key(job, computed.result.key), entry)

    def _uses_side_files(self, path: Path) -> bool:
        return self._side_files and not path.name.endswith(COMPRESSED_SUFFIX)

    @cached_property
    def _software(self) -> tuple[object, str]:
        return get_package_versions(*RECORDED_PACKAGES), fingerprint_source_tree()

    def _get_cache_key(self, job: Job, key: str) -> list[object]:
        """Extend `key` with everything else that provenance records."""
        arguments: list[object] = [job.spec_argument, job.dataset_argument, job.has_input_in_memory]
        models = {
            role: (model.card.model_dump(mode="json"), model.argument, hash_model_directory(model))
            for role, model in job.models.items()
        }
        arguments += [model.point for model in job.models.values()]
        card = job.dataset.card.model_dump(mode="json")
        return ["result", key, job.scope, arguments, card, models, self._device, self._software]
