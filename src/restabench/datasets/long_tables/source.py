"""A pivoted long table as the source of a dataset. A cached table loads without pandas."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from restabench.datasets.long_tables.word_responses import WordResponses
from restabench.datasets.source import (
    ArrayResponses,
    DatasetSource,
    Recording,
    SubjectSource,
    fingerprint_data_files,
)
from restabench.datasets.words import build_run_from_trials
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.paths import format_path
from restabench.specs.dataset_card import DatasetCard
from restabench.specs.word_level import LongTable


def load_long_table(
    card: DatasetCard,
    run_name: str,
    layout: LongTable,
    paths: Sequence[Path],
    words_path: Path | None = None,
    read: Callable[[], WordResponses] | None = None,
) -> DatasetSource:
    """Build a source with one run of trials. All subjects share one cache entry.

    Parameters
    ----------
    card : gives the covariates and the characters' names
    run_name : the name of the run
    layout : the meaning of the columns, and the filters
    paths : the tables of responses
    words_path : a table with the whole text
    read : replaces the default reading of those files, for a reader that corrects their rows
    """

    def compute_entry() -> CacheEntry:
        from restabench.datasets.long_tables.pivot import read_long_table

        table = read() if read else read_long_table(layout, paths, words_path, card.covariates)
        metadata = table._asdict()
        return CacheEntry({"values": metadata.pop("values")}, metadata)

    fingerprints = fingerprint_data_files([*paths, *filter(None, [words_path])])
    key = ["long table", card.reader, layout.model_dump(), card.covariates, fingerprints]
    entry = cache.get_or_compute(key, compute_entry)
    table = WordResponses(values=entry.arrays["values"], **entry.metadata)
    run = build_run_from_trials(card, run_name, words_path or paths[0], table.texts, table.passages)

    def read_recording(values: np.ndarray) -> Recording:
        responses = ArrayResponses(values, label)
        return Recording({run_name: lambda: responses}, table.regions)

    label = format_path(paths[0])
    subjects = {
        name: SubjectSource([], partial(read_recording, values), in_memory=True)
        for name, values in zip(table.subjects, table.values, strict=True)
    }
    return DatasetSource([run], subjects, table.notes, covariates={run_name: table.covariates})
