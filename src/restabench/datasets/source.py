"""The values that a reader returns. Responses are wrapped in functions, so they load on demand."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restabench.datasets.channels import EpochAxes
from restabench.datasets.covariates import CovariateCells
from restabench.datasets.voxel_maps import Geometry
from restabench.io.cache import hash_file
from restabench.io.files import fingerprint_files
from restabench.paths import format_path
from restabench.stimuli.run import Run

# A larger file is not read for its fingerprint, since it may then be rejected for its size.
_MAX_HASHED_FILE_BYTES = 1_000_000


class FileResponses(NamedTuple):
    """One subject's raw responses in one run, read from a file.

    values : (row_count, column_count), where a row is a scan or a trial. For epochs,
        (row_count, channel_count, time_count). A row that is all NaN is missing.
    file : the file that they were read from
    confounds : (row_count, confound_count), to regress out
    names : the name of each column, if the file has a header
    notes : remarks on how they were read, to store with results
    """

    values: np.ndarray
    file: Path
    confounds: np.ndarray | None = None
    names: Sequence[str] | None = None
    notes: Sequence[str] = ()

    @property
    def label(self) -> str:
        """The name of these responses in error messages."""
        return format_path(self.file)


class ArrayResponses(NamedTuple):
    """One subject's raw responses in one run, without a file. `label` names them in errors."""

    values: np.ndarray
    label: str
    confounds: np.ndarray | None = None
    names: Sequence[str] | None = None
    notes: Sequence[str] = ()


type RawResponses = FileResponses | ArrayResponses


@dataclass(frozen=True)
class Recording:
    """One subject's raw data.

    runs : for each run's name, a function that loads its responses
    regions : the region of each column, or "" for none
    positions_mm : the center of each region, in MNI space
    geometry : the location of each column in a volume or on a surface
    notes : remarks to store with results
    epoch_axes : for epochs, their channels and times
    """

    runs: Mapping[str, Callable[[], RawResponses]]
    regions: Sequence[str] | None = None
    positions_mm: Mapping[str, Sequence[float]] = field(default_factory=dict)
    geometry: Geometry | None = None
    notes: Sequence[str] = ()
    epoch_axes: EpochAxes | None = None


@dataclass(frozen=True)
class SubjectSource:
    """A function that reads one subject's recording.

    files : every file that `read` depends on, other than the card
    read : returns the recording
    in_memory : whether the responses are already loaded. If so, the disk cache is not used.
    """

    files: Sequence[Path]
    read: Callable[[], Recording]
    in_memory: bool = False


@dataclass(frozen=True)
class DatasetSource:
    """The result of a reader.

    runs : the stimuli
    subjects : the source of each subject's responses, by name
    notes : remarks on how the text was read
    responses_missing : a message on how to get responses that are not on this machine
    fold_groups : for each run's name, one label per unit. The publishers' cross-validation keeps
        units with the same label in the same fold.
    covariates : for each run's name, the cells of the card's `covariates`
    """

    runs: Sequence[Run]
    subjects: Mapping[str, SubjectSource]
    notes: Sequence[str] = ()
    responses_missing: str | None = None
    fold_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    covariates: Mapping[str, CovariateCells] = field(default_factory=dict)


def make_array_loaders(
    responses: Mapping[str, np.ndarray], file: Path
) -> dict[str, Callable[[], FileResponses]]:
    """Build `Recording.runs` from `responses`, one array per run, already read from `file`."""
    return {
        run_name: partial(FileResponses, values, file) for run_name, values in responses.items()
    }


def fingerprint_data_files(paths: Iterable[Path]) -> list[str]:
    """Return a cache key that changes when any of `paths` does.

    Small files are hashed, because a script can rewrite one within the timestamp resolution.
    """
    return [
        hash_file(path)
        if path.stat().st_size < _MAX_HASHED_FILE_BYTES
        else fingerprint_files([path])
        for path in paths
    ]
