"""Brain-Score's data assemblies: netCDF-4 files of stimuli by recording sites."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from restabench.datasets.readers.published import build_layout_error, check_layout
from restabench.datasets.source import Recording, SubjectSource, make_array_loaders
from restabench.datasets.validation import mask_incomplete_columns


@dataclass(frozen=True)
class Assembly:
    """The file `path`, whose published `shape` is (stimulus_count, site_count)."""

    path: Path
    shape: tuple[int, int]

    @cached_property
    def values(self) -> np.ndarray:
        """The responses, as (stimulus_count, site_count). The file may store them transposed."""
        values = self._read_variable("data", [self.shape, self.shape[::-1]])
        return values if values.shape == self.shape else values.T

    def read_row_coordinate(self, name: str) -> np.ndarray:
        """Read the coordinate `name`, of shape (stimulus_count,)."""
        return self._read_variable(name, [self.shape[:1]])

    def read_column_coordinate(self, name: str) -> np.ndarray:
        """Read the coordinate `name`, of shape (site_count,)."""
        return self._read_variable(name, [self.shape[1:]])

    def build_subject_sources(
        self,
        column_subjects: np.ndarray,
        rows_by_run: Mapping[str, np.ndarray],
        region_coordinate: str | None = None,
    ) -> dict[str, SubjectSource]:
        """Split the responses by subject and run.

        Parameters
        ----------
        column_subjects : (site_count,), the subject of each column, or "" to exclude it
        rows_by_run : for each run's name, its row indices in presentation order
        region_coordinate : the column coordinate that contains region names
        """

        def read_recording(subject: str) -> Recording:
            columns = np.flatnonzero(column_subjects == subject)
            responses = {
                run_name: mask_incomplete_columns(self.values[np.ix_(rows, columns)])
                for run_name, rows in rows_by_run.items()
            }
            regions = None
            if region_coordinate:
                all_regions = self.read_column_coordinate(region_coordinate)
                regions = all_regions[columns].astype(str).tolist()
            return Recording(make_array_loaders(responses, self.path), regions)

        return {
            subject: SubjectSource([self.path], partial(read_recording, subject))
            for subject in sorted(set(column_subjects.tolist()) - {""})
        }

    def _read_variable(self, name: str, shapes: Collection[tuple[int, ...]]) -> np.ndarray:
        import h5py

        try:
            with h5py.File(self.path) as file:
                variable = file.get(name)
                check_layout(
                    isinstance(variable, h5py.Dataset) and variable.shape in shapes,
                    self.path,
                    f"a variable {name!r} of shape {' or '.join(map(str, shapes))}",
                )
                if h5py.check_string_dtype(variable.dtype):
                    return variable.asstr("utf-8")[()].astype(str)
                return variable[()]
        except (OSError, UnicodeDecodeError) as error:
            raise build_layout_error(self.path, "a complete netCDF-4 file", error) from error
