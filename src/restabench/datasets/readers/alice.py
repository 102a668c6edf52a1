"""Brennan et al. 2016: subjects listening to the first chapter of Alice in Wonderland."""

from functools import partial
from pathlib import Path

from restabench.datasets.formats.matrices import read_matrix
from restabench.datasets.readers.published import get_remote_files
from restabench.datasets.source import DatasetSource, Recording, SubjectSource, make_array_loaders
from restabench.datasets.words import build_run_from_transcript, read_transcript
from restabench.specs.catalog import DatasetFile

_RUN_NAME = "story"
_FIRST_SCAN_S = 20.0


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the dataset of the card `file`, downloading it if necessary."""
    paths = get_remote_files(file).fetch().values()
    (textgrid_path,) = (path for path in paths if path.suffix == ".TextGrid")
    (book_path,) = (path for path in paths if path.name == "alice.1.txt")
    # The reference values count "daisy chain" as two words.
    transcript = read_transcript(textgrid_path, None, book_path, keep_compounds=False)
    run, notes = build_run_from_transcript(file.card, _RUN_NAME, transcript, _FIRST_SCAN_S)
    subjects = {
        path.name.partition("-")[0]: SubjectSource([path], partial(_read_recording, path))
        for path in paths
        if path.name.endswith("-timecourses.txt")
    }
    return DatasetSource([run], subjects, notes)


def _read_recording(path: Path) -> Recording:
    values, _ = read_matrix(path)
    return Recording(make_array_loaders({_RUN_NAME: values}, path))
