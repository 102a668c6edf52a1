"""From files to cleaned responses, against nilearn and pandas.

restabench starts with an empty cache, and also validates, hashes and stores what it reads.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pandas as pd
import yaml
from nilearn import signal
from nilearn.maskers import NiftiMasker
from nilearn.surface import load_surf_data

from perf.timing import Row, build_speedup_row, time_function
from restabench.datasets.loading import load_dataset
from restabench.specs.catalog import find_dataset

SUBJECTS = ("s1", "s2", "s3", "s4")
SCAN_COUNT = 300
GRID_SHAPE = (50, 60, 50)
VERTICES_PER_HEMISPHERE = 10_242
TABLE_COLUMN_COUNT = 2_000
ARRAY_COLUMN_COUNT = 40_000
TR_S = 2.0
CONFOUNDS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "csf", "white_matter")
MAX_ABSOLUTE_ERROR = 1e-3


class _ResponseFiles(NamedTuple):
    """The responses of all subjects in one format.

    Attributes
    ----------
    pattern, mask : the values of `responses` and `mask` in the dataset's card
    load_with_peer : maps a subject's name to raw responses, (scan_count, column_count)
    peer : the libraries that load and clean them
    """

    format_name: str
    pattern: str
    load_with_peer: Callable[[str], np.ndarray]
    peer: str = "nilearn"
    mask: str | None = None


def run_timings() -> Iterator[Row]:
    """Yield a row for each format, and one for reopening the last dataset from the cache."""
    with TemporaryDirectory() as directory_name, patch.dict(os.environ):
        directory = Path(directory_name)
        _write_words_and_confounds(directory)
        for write_responses in (_write_arrays, _write_tables, _write_surfaces, _write_volumes):
            files = write_responses(directory)
            card_path = _write_card(directory, files)
            yield _time_reading(card_path, files)
        duration_s, _ = time_function(
            lambda: load_dataset(find_dataset(card_path)).content_hash, repeat_count=3
        )
        duration = f"{duration_s:.3g} s"
        yield Row(f"Reopen the {files.format_name} dataset", duration, "", duration)


def _time_reading(card_path: Path, files: _ResponseFiles) -> Row:
    directory = card_path.parent

    def read_with_restabench() -> list[np.ndarray]:
        os.environ["RESTABENCH_CACHE"] = mkdtemp(dir=directory)
        dataset = load_dataset(find_dataset(card_path))
        (run,) = dataset.runs
        return [dataset.load_responses(subject, run, "cosine") for subject in dataset.subjects]

    def read_with_peer() -> list[np.ndarray]:
        return [
            signal.clean(
                files.load_with_peer(subject),
                confounds=pd.read_csv(directory / "confounds.tsv", sep="\t"),
                t_r=TR_S,
                detrend=True,
                filter="cosine",
                high_pass=0.005,
                standardize="zscore_sample",
            )
            for subject in SUBJECTS
        ]

    duration_s, responses = time_function(read_with_restabench, repeat_count=2)
    peer_duration_s, peer_responses = time_function(read_with_peer, repeat_count=2)
    for actual, expected in zip(responses, peer_responses, strict=True):
        max_error = np.abs(actual - expected).max()
        assert max_error < MAX_ABSOLUTE_ERROR, f"{files.format_name} differs by {max_error:.2g}"
    size = f"{len(SUBJECTS)} x {SCAN_COUNT} scans x {responses[0].shape[1]:,}"
    workload = f"Read and clean {files.format_name}, {size}"
    return build_speedup_row(workload, duration_s, files.peer, peer_duration_s)


def _generate_noise(seed: int, *shape: int) -> np.ndarray:
    return 500 + 10 * np.random.default_rng(seed).standard_normal(shape, np.float32)


def _write_words_and_confounds(directory: Path) -> None:
    words = pd.DataFrame({"word": "word.", "onset_s": np.arange(0, TR_S * SCAN_COUNT - 10, 0.5)})
    words.to_csv(directory / "words.tsv", sep="\t", index=False)
    confounds = pd.DataFrame(_generate_noise(9, SCAN_COUNT, len(CONFOUNDS)), columns=CONFOUNDS)
    confounds.to_csv(directory / "confounds.tsv", sep="\t", index=False)


def _write_card(directory: Path, files: _ResponseFiles) -> Path:
    run = {
        "name": "a",
        "words": "words.tsv",
        "responses": files.pattern,
        "confounds": "confounds.tsv",
    }
    card = {"name": "lab", "kind": "timecourse", "tr_s": TR_S, "mask": files.mask, "runs": [run]}
    card_path = directory / "card.yaml"
    card_path.write_text(yaml.safe_dump(card))
    return card_path


def _write_arrays(directory: Path) -> _ResponseFiles:
    def load_array(subject: str) -> np.ndarray:
        return np.load(directory / f"{subject}.npy")

    for seed, subject in enumerate(SUBJECTS):
        np.save(directory / f"{subject}.npy", _generate_noise(seed, SCAN_COUNT, ARRAY_COLUMN_COUNT))
    return _ResponseFiles("NumPy", "{subject}.npy", load_array)


def _write_tables(directory: Path) -> _ResponseFiles:
    def load_table(subject: str) -> np.ndarray:
        return pd.read_csv(directory / f"{subject}.csv", header=None).to_numpy()

    for seed, subject in enumerate(SUBJECTS):
        responses = _generate_noise(seed, SCAN_COUNT, TABLE_COLUMN_COUNT)
        np.savetxt(directory / f"{subject}.csv", responses, fmt="%.4f", delimiter=",")
    return _ResponseFiles("CSV", "{subject}.csv", load_table, peer="pandas and nilearn")


def _write_surfaces(directory: Path) -> _ResponseFiles:
    def get_paths(subject: str) -> list[Path]:
        return [directory / f"{subject}.{hemisphere}.gii" for hemisphere in "LR"]

    def load_surfaces(subject: str) -> np.ndarray:
        return np.vstack([load_surf_data(path) for path in get_paths(subject)]).T

    for seed, subject in enumerate(SUBJECTS):
        hemispheres = _generate_noise(seed, 2, SCAN_COUNT, VERTICES_PER_HEMISPHERE)
        for path, scans in zip(get_paths(subject), hemispheres, strict=True):
            arrays = [nib.gifti.GiftiDataArray(scan) for scan in scans]
            nib.GiftiImage(darrays=arrays).to_filename(path)
    return _ResponseFiles("GIFTI", "{subject}.{hemi}.gii", load_surfaces)


def _write_volumes(directory: Path) -> _ResponseFiles:
    offsets_from_center = np.indices(GRID_SHAPE).T / GRID_SHAPE - 0.5
    ellipsoid_mask = (np.square(offsets_from_center).sum(-1) < 0.16).T
    mask_path = directory / "mask.nii"
    nib.Nifti1Image(ellipsoid_mask.astype(np.uint8), np.eye(4)).to_filename(mask_path)
    for seed, subject in enumerate(SUBJECTS):
        volumes = _generate_noise(seed, SCAN_COUNT, *GRID_SHAPE[::-1]).T.astype(np.int16)
        nib.Nifti1Image(volumes, np.eye(4)).to_filename(directory / f"{subject}.nii.gz")
    masker = NiftiMasker(mask_path, standardize=None, reports=False).fit()

    def load_volumes(subject: str) -> np.ndarray:
        return masker.transform(directory / f"{subject}.nii.gz")

    return _ResponseFiles("zipped NIfTI", "{subject}.nii.gz", load_volumes, mask=mask_path.name)
