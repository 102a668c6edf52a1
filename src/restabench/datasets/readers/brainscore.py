"""Brain-Score's four language datasets. Each function reads the dataset of the card `file`.

The layouts are inferred from Brain-Score's packaging code and tests, so each assumption is checked.
"""

from functools import partial
from pathlib import Path

import numpy as np

from restabench.datasets.readers.assembly import Assembly
from restabench.datasets.readers.published import (
    check_layout,
    get_remote_files,
    mark_trials_as_sentences,
    select_names,
)
from restabench.datasets.source import (
    DatasetSource,
    Recording,
    SubjectSource,
    fingerprint_data_files,
    make_array_loaders,
)
from restabench.datasets.words import build_run, build_run_from_trials
from restabench.errors import RestabenchError
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.io.tables import read_table
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard
from restabench.stimuli.run import Run
from restabench.stimuli.sentences import find_ends_by_punctuation

PEREIRA_SUM = 1935595.263

_PEREIRA_SENTENCE_COUNTS = {"243sentences": 243, "384sentences": 384}
_PEREIRA_PASSAGE_COUNTS = {"243sentences": 72, "384sentences": 96}
_PEREIRA_VOXEL_COUNTS = {"243sentences": 8031, "384sentences": 12155}
_FEDORENKO_ELECTRODE_COUNTS = [47, 8, 9, 15, 18]
_TUCKUTE_TABLE = "bold_response_LH.csv"
_TUCKUTE_REGION = "lang_LH_netw"


def _fetch_assembly(file: DatasetFile, shape: tuple[int, int]) -> Assembly:
    (path,) = get_remote_files(file).fetch().values()
    return Assembly(path, shape)


def read_tuckute(file: DatasetFile) -> DatasetSource:
    """Read Tuckute et al. 2024, from a local CSV copy if there is one."""
    if path := get_remote_files(file).find_file(_TUCKUTE_TABLE):
        sentences, values = _read_tuckute_table(path)
    else:
        assembly = _fetch_assembly(file, (1000, 1))
        path = assembly.path
        sentences, values = assembly.read_row_coordinate("stimulus").tolist(), assembly.values
    check_layout(len(sentences) == 1000, path, "1,000 sentences")
    check_layout(1.28 < values.max() < 1.29, path, "a maximum response between 1.28 and 1.29")
    run = mark_trials_as_sentences(build_run_from_trials(file.card, "sentences", path, sentences))
    recording = Recording(make_array_loaders({run.name: values}, path), [_TUCKUTE_REGION])
    return DatasetSource([run], {"mean-of-five": SubjectSource([path], lambda: recording)})


def _read_tuckute_table(path: Path) -> tuple[list[str], np.ndarray]:
    column = _TUCKUTE_REGION.lower()
    table = read_table(path, ["sentence", column])
    return table.columns["sentence"], np.array(table.parse_numbers(column))[:, None]


def read_pereira(file: DatasetFile) -> DatasetSource:
    """Read the one experiment of Pereira et al. 2018 that the card's `stories` selects."""
    card, assembly = file.card, _fetch_assembly(file, (627, 13553))
    experiments = select_names(card.stories, _PEREIRA_SENTENCE_COUNTS, "experiment", card.name)
    experiment = experiments[0]
    if len(experiments) > 1:
        raise RestabenchError(
            f"{format_path(file.path)}: the two experiments have different voxels. Select one, "
            f"as in 'stories: [{experiment}]'."
        )
    passages = assembly.read_row_coordinate("passage_index")
    order = np.lexsort([assembly.read_row_coordinate("stimulus_num"), passages])
    rows = order[assembly.read_row_coordinate("experiment")[order] == experiment]
    sentence_count = _PEREIRA_SENTENCE_COUNTS[experiment]
    passage_count = _PEREIRA_PASSAGE_COUNTS[experiment]
    check_layout(
        len(rows) == sentence_count and len(set(passages[rows])) == passage_count,
        assembly.path,
        f"{sentence_count} sentences in {passage_count} passages in {experiment}",
    )
    entry = cache.get_or_compute(
        ["pereira subjects", fingerprint_data_files([assembly.path]), experiment],
        partial(_find_pereira_subjects, assembly, experiment, rows),
    )
    texts = assembly.read_row_coordinate("stimulus")[rows].tolist()
    return DatasetSource(
        [build_run_from_trials(card, experiment, assembly.path, texts, passages[rows].tolist())],
        assembly.build_subject_sources(entry.arrays["subjects"], {experiment: rows}, "roi"),
        fold_groups={experiment: assembly.read_row_coordinate("story")[rows].tolist()},
    )


def _find_pereira_subjects(assembly: Assembly, experiment: str, rows: np.ndarray) -> CacheEntry:
    """Return the subject of each column, or "" if they did not take part in `experiment`."""
    total = np.nansum(assembly.values, dtype=np.float64)
    check_layout(
        abs(total / PEREIRA_SUM - 1) < 1e-6, assembly.path, f"values that sum to {PEREIRA_SUM}"
    )
    is_recorded = ~np.isnan(assembly.values[rows]).any(axis=0)
    voxel_count = _PEREIRA_VOXEL_COUNTS[experiment]
    check_layout(
        is_recorded.sum() == voxel_count, assembly.path, f"{voxel_count} voxels in {experiment}"
    )
    subjects = np.where(is_recorded, assembly.read_column_coordinate("subject"), "")
    return CacheEntry({"subjects": subjects}, {})


def read_fedorenko(file: DatasetFile) -> DatasetSource:
    """Read Fedorenko et al. 2016, with each word as a trial and its sentence as the passage."""
    assembly = _fetch_assembly(file, (416, 97))
    sentence_ids = assembly.read_row_coordinate("sentence_id")
    word_indices = assembly.read_row_coordinate("word_num")
    rows = np.lexsort([word_indices, sentence_ids])
    check_layout(
        (word_indices[rows].reshape(52, 8) == np.arange(8)).all(),
        assembly.path,
        "52 sentences of 8 words",
    )
    column_subjects = assembly.read_column_coordinate("subject_UID").astype(str)
    check_layout(
        np.unique(column_subjects, return_counts=True)[1].tolist() == _FEDORENKO_ELECTRODE_COUNTS,
        assembly.path,
        f"subjects with {_FEDORENKO_ELECTRODE_COUNTS} electrodes",
    )
    words = assembly.read_row_coordinate("stimulus")[rows].tolist()
    passages = sentence_ids[rows].astype(str).tolist()
    run = build_run_from_trials(file.card, "sentences", assembly.path, words, passages)
    subjects = assembly.build_subject_sources(column_subjects, {run.name: rows})
    return DatasetSource([run], subjects, fold_groups={run.name: passages})


def read_blank(file: DatasetFile) -> DatasetSource:
    """Read Blank et al. 2014, with one run for each story."""
    card, assembly = file.card, _fetch_assembly(file, (1317, 60))
    row_stories = assembly.read_row_coordinate("story")
    column_subjects = assembly.read_column_coordinate("subject_id").astype(str)
    stories = sorted(set(row_stories.tolist()))
    check_layout(
        len(stories) == 8 and len(set(column_subjects)) == 5,
        assembly.path,
        "8 stories and 5 subjects",
    )
    sort_keys = ("part_number_in_sentence", "sentence_number_in_story")
    order = np.lexsort([assembly.read_row_coordinate(key) for key in sort_keys])
    rows_by_run = {
        story: order[row_stories[order] == story]
        for story in select_names(card.stories, stories, "story", card.name)
    }
    fragments = assembly.read_row_coordinate("stimulus")
    runs = [
        _build_blank_run(card, story, fragments[rows].tolist())
        for story, rows in rows_by_run.items()
    ]
    return DatasetSource(
        runs,
        assembly.build_subject_sources(column_subjects, rows_by_run, "fROI_area"),
        fold_groups={run.name: [run.name] * len(run.units) for run in runs},
    )


def _build_blank_run(card: DatasetCard, story: str, fragments: list[str]) -> Run:
    """Build a run from `fragments`, each of which has the words of one scan."""
    assert card.tr_s
    words, onsets_s = [], []
    for scan, fragment in enumerate(fragments):
        for word in fragment.split():
            words.append(word)
            onsets_s.append(scan * card.tr_s)
    return build_run(card, story, words, onsets_s, 0.0, find_ends_by_punctuation(words))
