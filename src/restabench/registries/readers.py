"""The values of a dataset card's `reader`.

The card's schema and `restabench fetch` are derived from `READERS`, so a new reader needs only its
module and an entry here.
"""

from typing import Literal, NamedTuple


class Reader(NamedTuple):
    """How one layout of files is read. Functions are given as `"module:name"`.

    read : `read(file: DatasetFile) -> DatasetSource`
    kind : the `kind` that a card with this reader must have, or None for any
    select_files : `select_files(file, subjects, stories) -> list[str]`, which lists the files to
        fetch, for a dataset that is downloaded in parts
    requires_runs : whether the card lists the files, under `runs`. Otherwise the reader knows the
        layout of one published dataset.
    directory : the subdirectory of RESTABENCH_DATA with its files. By default, the reader's name.
    """

    read: str
    kind: Literal["timecourse", "trials", "epochs"] | None = None
    select_files: str | None = None
    requires_runs: bool = False
    directory: str | None = None


_PACKAGE = "restabench.datasets.readers"

# These replace the reader `files`, for a card with `long_table` and for one with `kind: epochs`.
LONG_TABLE_READER = f"{_PACKAGE}.long_table:read_dataset"
EPOCH_FILES_READER = f"{_PACKAGE}.epoch_files:read_dataset"

READERS: dict[str, Reader] = {
    "files": Reader(f"{_PACKAGE}.files:read", requires_runs=True),
    "alice2016": Reader(f"{_PACKAGE}.alice:read_dataset", "timecourse"),
    "blank2014": Reader(f"{_PACKAGE}.brainscore:read_blank", "timecourse"),
    "demo": Reader(f"{_PACKAGE}.demo:read_dataset", "timecourse", requires_runs=True),
    "fedorenko2016": Reader(f"{_PACKAGE}.brainscore:read_fedorenko", "trials"),
    "frank2015-gaze": Reader(
        f"{_PACKAGE}.reading:read_frank_gaze", "trials", directory="frank2015"
    ),
    "frank2015-n400": Reader(
        f"{_PACKAGE}.reading:read_frank_n400", "trials", directory="frank2015"
    ),
    "futrell2018": Reader(f"{_PACKAGE}.reading:read_futrell", "trials"),
    "lebel2023": Reader(
        f"{_PACKAGE}.lebel:read_dataset", "timecourse", f"{_PACKAGE}.lebel:select_files"
    ),
    "narratives": Reader(
        f"{_PACKAGE}.narratives:read_dataset", "timecourse", f"{_PACKAGE}.narratives:select_files"
    ),
    "naturalstories-fmri": Reader(
        f"{_PACKAGE}.language_network:read_natural_stories", "timecourse"
    ),
    "pereira2018": Reader(f"{_PACKAGE}.brainscore:read_pereira", "trials"),
    "pereira2018-mean": Reader(f"{_PACKAGE}.language_network:read_pereira_mean", "trials"),
    "podcast": Reader(
        f"{_PACKAGE}.podcast:read_dataset", "epochs", f"{_PACKAGE}.podcast:select_files"
    ),
    "tuckute2024": Reader(f"{_PACKAGE}.brainscore:read_tuckute", "trials"),
    "tuckute2024-participants": Reader(
        f"{_PACKAGE}.language_network:read_tuckute_participants", "trials", directory="tuckute2024"
    ),
    "wehbe2014": Reader(
        f"{_PACKAGE}.wehbe:read_dataset", "timecourse", f"{_PACKAGE}.wehbe:select_files"
    ),
}
