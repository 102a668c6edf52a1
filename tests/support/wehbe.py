"""Simulated subject files in the layout of Wehbe et al. 2014, with the demo's words."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.io import savemat

from restabench.datasets.readers.demo import compute_word_signal
from restabench.datasets.words import build_run
from restabench.paths import get_bundled_directory
from restabench.specs.catalog import find_dataset
from restabench.stimuli.sentences import find_ends_by_punctuation

PAPER_SCAN_COUNTS = (340, 352, 279, 380)
TR_S = 2

_AREAS = ["Temporal_Mid", "Frontal_Inf_Tri", "Precentral", "Calcarine"]
_AREAS += [f"Area{index}" for index in range(len(_AREAS), 58)]
REGIONS = [f"{area}_{hemisphere}" for area in _AREAS for hemisphere in "LR"]

_GRID_SHAPE = (52, 62, 48)
_WORDS_PER_SCAN = 4
_REST_SCAN_COUNT = 15


@dataclass(frozen=True)
class Planted:
    """A `signal` for `write_wehbe`: a mixture of each unit's words, `delay_s` later."""

    delay_s: float = 4
    regions: tuple = ("Temporal_Mid_L",)

    def __call__(self, subject, run, voxel_regions, scan_count):
        signal = compute_word_signal(run, scan_count + 30, self.delay_s)[:scan_count]
        feature_count = signal.shape[1]
        weights = np.random.default_rng([subject, 1]).normal(
            size=(feature_count, len(voxel_regions))
        )
        weights[:, ~np.isin(voxel_regions, self.regions)] = 0
        return signal @ weights / feature_count**0.5


def generate_blocks(scan_counts, seed=0):
    """Return each block's words: the demo's sentences, shuffled, with the marks + and @."""
    paths = sorted(get_bundled_directory("brain").glob("demo/*.txt"))
    text = " ".join(path.read_text("utf-8") for path in paths)
    words = text.replace("Marta", "Harry").replace("Tobias", "Ron").split()
    stops = np.flatnonzero(find_ends_by_punctuation(words)) + 1
    sentences = [words[start:stop] for start, stop in pairwise([0, *stops])]
    rng, blocks = np.random.default_rng(seed), []
    for scan_count in scan_counts:
        word_count, block = _WORDS_PER_SCAN * (scan_count - _REST_SCAN_COUNT) + 3, []
        while len(block) < word_count:
            for index in rng.permutation(len(sentences)):
                block += sentences[index]
                if index % 4 == 0:
                    block.append("+")
        block[1] = "@" + block[1]
        blocks.append([*block[: word_count - 1], "+"])
    return blocks


def _count_scans(block):
    return (len(block) - 3) // _WORDS_PER_SCAN + _REST_SCAN_COUNT


def _build_runs(blocks):
    card, runs, start_s = find_dataset("wehbe2014").card, [], 0
    for number, block in enumerate(blocks, 1):
        words = [word.replace("@", "") for word in block]
        sentence_ends = [
            is_end or word == "+"
            for word, is_end in zip(words, find_ends_by_punctuation(words), strict=True)
        ]
        onsets_s = [start_s + 20 + index / 2 for index in range(len(words))]
        runs.append(build_run(card, f"block{number}", words, onsets_s, start_s, sentence_ends))
        start_s += TR_S * _count_scans(block)
    return runs


def _build_meta(subject, scan_count, voxel_count, region_count):
    """The voxels cycle through the labels 1 to `region_count`, and then 0, which is no region."""
    labels = (np.arange(voxel_count) + 1) % (region_count + 1)
    coordinates = np.zeros((voxel_count, 3), int)
    is_left = labels % 2 == 1
    for is_member, x_offset in [(is_left, 0), (~is_left, 27)]:
        voxels = np.flatnonzero(is_member)
        voxels = voxels[np.argsort(labels[voxels], kind="stable")]
        y, z, x = np.unravel_index(np.arange(len(voxels)), (62, 48, 25))
        coordinates[voxels] = np.column_stack([x + x_offset, y, z]) + 1
    column_grid, label_grid = np.zeros(_GRID_SHAPE, np.int32), np.zeros(_GRID_SHAPE, np.uint8)
    indices = tuple(coordinates.T - 1)
    column_grid[indices] = np.arange(1, voxel_count + 1)
    label_grid[indices] = labels
    return {
        "subject": subject,
        "nTRs": scan_count,
        "nvoxels": voxel_count,
        **dict(zip(("dimx", "dimy", "dimz"), _GRID_SHAPE, strict=True)),
        "colToCoord": coordinates.astype(np.uint8),
        "coordToCol": column_grid,
        "colToROInum": labels.astype(np.uint8)[None],
        "coordToROInum": label_grid,
        "ROInumToName": np.array([[*REGIONS, "Not_labelled"]], object),
        "voxel_size": np.array([3, 3, 3], np.uint8),
        "matrix": np.array([[3, 0, 0, -79.5], [0, 3, 0, -112], [0, 0, 3, -60], [0, 0, 0, 1]]),
    }


def _build_word_structs(blocks, runs):
    texts = [word for block in blocks for word in block]
    onsets_s = [onset_s for run in runs for onset_s in run.sampling.onsets_s]
    words = np.empty((1, len(texts)), [("text", object), ("start", object), ("length", object)])
    for index, (text, onset_s) in enumerate(zip(texts, onsets_s, strict=True)):
        # MATLAB stores an integer in the smallest type that fits it.
        start = np.uint16(onset_s) if onset_s % 1 == 0 else onset_s
        words[0, index] = np.array([[text]], object), start, 0.5
    return words


def build_subject_variables(subject, blocks, voxel_count=90, region_count=8, signal=None):
    """Return the variables of one subject's file, for `savemat`."""
    runs, scan_counts = _build_runs(blocks), [_count_scans(block) for block in blocks]
    total_scan_count = sum(scan_counts)
    meta = _build_meta(subject, total_scan_count, voxel_count, region_count)
    voxel_regions = np.array(["", *REGIONS])[meta["colToROInum"][0]]
    data = np.random.default_rng(subject).standard_normal((total_scan_count, voxel_count))
    for run, values in zip(runs, np.split(data, np.cumsum(scan_counts)[:-1]), strict=True):
        for scan in range(1, len(values)):
            values[scan] += 0.4 * values[scan - 1]
        values += 500 + np.linspace(0, 2, len(values))[:, None]
        if signal:
            values += signal(subject, run, voxel_regions, len(values))
    scan_blocks = np.repeat(np.arange(len(blocks)) + 1, scan_counts)
    time = np.column_stack([TR_S * np.arange(total_scan_count), scan_blocks]).astype(np.uint16)
    return {"data": data, "meta": meta, "time": time, "words": _build_word_structs(blocks, runs)}


def write_wehbe(
    directory,
    subject_count=3,
    scan_counts=(60, 64, 56, 68),
    voxel_count=90,
    signal=None,
    blocks=None,
):
    """Write `wehbe2014/subject_N.mat` under `directory`, and return it for RESTABENCH_DATA.

    Parameters
    ----------
    subject_count : the number of files
    scan_counts : the scan count of each block
    voxel_count : the voxel count of the first subject. Each later subject has one voxel fewer.
    signal : `signal(subject_number, run, voxel_regions, scan_count)` returns an array of shape
        (scan_count, voxel_count), which is added to noise with a standard deviation of 1.1
    blocks : each block's words. The default is `generate_blocks(scan_counts)`.
    """
    dataset_directory = Path(directory) / "wehbe2014"
    dataset_directory.mkdir(parents=True, exist_ok=True)
    blocks = blocks or generate_blocks(scan_counts)
    for subject in range(1, subject_count + 1):
        variables = build_subject_variables(
            subject, blocks, voxel_count - subject + 1, signal=signal
        )
        savemat(dataset_directory / f"subject_{subject}.mat", variables)
    return Path(directory)
