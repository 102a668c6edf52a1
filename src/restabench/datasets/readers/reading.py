"""Published long tables on reading. Each `read_*` function reads the dataset of the card `file`."""

from pathlib import Path
from typing import Any

from restabench.datasets.long_tables.source import load_long_table
from restabench.datasets.long_tables.word_responses import WordResponses
from restabench.datasets.readers.published import check_layout, get_remote_files
from restabench.datasets.source import DatasetSource
from restabench.io.tables import read_table
from restabench.specs.catalog import DatasetFile
from restabench.specs.word_level import Bounds, LongTable

_FUTRELL_LAYOUT = LongTable(
    files=["batch1_pro.csv", "batch2_pro.csv"],
    words="all_stories.tok",
    subject="WorkerId",
    passage=["item"],
    position="zone",
    word="word",
    responses=["RT"],
    valid={"RT": Bounds(above=100, below=3000), "correct": Bounds(above=4)},
    log=True,
    anonymize=True,
)
# The experiment showed one more zone in this story than its text has.
_FUTRELL_EXTRA_STORY = 3
_FUTRELL_EXTRA_ZONE = 231


def read_frank_n400(file: DatasetFile) -> DatasetSource:
    """Read the N400 amplitudes of Frank et al. 2015."""
    return _read_frank(file, get_remote_files(file).fetch(), "data_EEG.csv", "N400", {})


def read_frank_gaze(file: DatasetFile) -> DatasetSource:
    """Read the log gaze durations of Frank et al. 2013, without the subjects that they reject."""
    paths = get_remote_files(file).fetch()
    names = ["experiment", "subj_nr", "reject"]
    table = read_table(paths["subjects.csv"], names)
    subjects = [
        subject
        for experiment, subject, is_rejected in zip(*map(table.get_column, names), strict=True)
        if experiment == "ET" and is_rejected == "false"
    ]
    check_layout(subjects, table.path, "subjects of the experiment ET")
    return _read_frank(file, paths, "data_ET.csv", "RTfirstpass", {"subj_nr": subjects}, log=True)


def _read_frank(
    file: DatasetFile,
    paths: dict[str, Path],
    filename: str,
    response_column: str,
    conditions: dict[str, Any],
    log: bool = False,
) -> DatasetSource:
    layout = LongTable(
        files=[filename],
        subject="subj_nr",
        passage=["sent_nr"],
        position="word_pos",
        word="word",
        responses=[response_column],
        valid={"reject_data": False, "reject_word": False, **conditions},
        log=log,
    )
    return load_long_table(file.card, "sentences", layout, [paths[filename]])


def read_futrell(file: DatasetFile) -> DatasetSource:
    """Read the log self-paced reading times of Futrell et al. 2021, as corrected in May 2025."""
    layout, paths = _FUTRELL_LAYOUT, get_remote_files(file).fetch()
    table_paths, words_path = [paths[name] for name in layout.files], paths[str(layout.words)]

    def read_aligned_rows() -> WordResponses:
        import pandas as pd

        from restabench.datasets.long_tables.pivot import pivot_rows, read_tables
        from restabench.datasets.long_tables.rows import parse_column

        rows, word_rows = read_tables(layout, table_paths, words_path, file.card.covariates)
        assert word_rows is not None
        stories, zones = (parse_column(rows, name, False) for name in ("item", "zone"))
        is_affected = stories == _FUTRELL_EXTRA_STORY
        is_extra = is_affected & (zones == _FUTRELL_EXTRA_ZONE)
        positions = zones - (is_affected & (zones > _FUTRELL_EXTRA_ZONE)) - 1
        rows["zone"] = pd.Categorical(positions.astype(int)).rename_categories(str)
        # The first and the last zone of a story have no word.
        word_counts = pd.Series(parse_column(word_rows, "item")).value_counts()
        has_word = (positions >= 1) & (positions <= word_counts.reindex(stories).to_numpy())
        return pivot_rows(layout, rows[has_word & ~is_extra], word_rows, file.card.covariates)

    return load_long_table(file.card, "stories", layout, table_paths, words_path, read_aligned_rows)
