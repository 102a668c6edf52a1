"""The demo: a short story, with simulated responses whose ground truth is known.

Each word has a random vector, seeded by its spelling. The temporal and frontal regions follow a
linear mixture of the words heard 4 s earlier, plus drift and autocorrelated noise. The other
regions contain only drift and noise.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from restabench.datasets.source import DatasetSource, Recording, SubjectSource, make_array_loaders
from restabench.datasets.words import build_run
from restabench.io.files import compute_digest, read_text
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard, RunCard
from restabench.stimuli.inputs import strip_punctuation
from restabench.stimuli.run import Run
from restabench.stimuli.sentences import find_ends_by_punctuation

PLANTED_DELAY_S = 4.0
SIGNAL_BY_REGION = {"LATL": 0.8, "LPTL": 0.6, "LIFG": 0.45, "RATL": 0.35, "RPTL": 0.25}

_SUBJECT_COUNT = 6
_VOXELS_PER_REGION = 24
_FEATURE_COUNT = 48
_TRAILING_SCAN_COUNT = 8
_NOISE_AUTOCORRELATION = 0.4
_BASELINE = 100

_FIRST_ONSET_S = 4.0
_MIN_WORD_DURATION_S = 0.2
_CHARACTER_DURATION_S = 0.05
_SENTENCE_PAUSE_S = 0.4


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the stories that the card `file` lists, and simulate their timing and responses."""
    card = file.card
    paths = [file.path.parent / run_card.words for run_card in card.runs]
    runs = [
        _read_story(card, run_card, path) for run_card, path in zip(card.runs, paths, strict=True)
    ]
    regions = [name for name in card.positions_mm for _ in range(_VOXELS_PER_REGION)]
    subjects = {
        f"sim{seed}": SubjectSource(
            paths, partial(_simulate_recording, seed, runs, regions, file.path)
        )
        for seed in range(1, _SUBJECT_COUNT + 1)
    }
    return DatasetSource(runs, subjects)


def compute_word_signal(run: Run, scan_count: int, delay_s: float) -> np.ndarray:
    """Sum the word vectors of each unit of `run`, and shift the sums `delay_s` seconds later.

    Returns an array of shape (scan_count, feature_count), with unit variance in rows with words.
    """
    signal = np.zeros((scan_count, _FEATURE_COUNT))
    row_offset = round(run.sampling.get_row_offset(delay_s))
    for row, start, stop in run.units:
        for word in run.words[start:stop]:
            vector = _generate_word_vector(strip_punctuation(word).lower())
            signal[row + row_offset] += vector / (stop - start) ** 0.5
    return signal


def _read_story(card: DatasetCard, run_card: RunCard, path: Path) -> Run:
    words = read_text(path).split()
    sentence_ends = find_ends_by_punctuation(words)
    durations_s = [
        _MIN_WORD_DURATION_S
        + _CHARACTER_DURATION_S * len(word)
        + (_SENTENCE_PAUSE_S if is_end else 0)
        for word, is_end in zip(words, sentence_ends, strict=True)
    ]
    onsets_s = [round(time_s, 3) for time_s in accumulate(durations_s[:-1], initial=_FIRST_ONSET_S)]
    return build_run(card, run_card.name, words, onsets_s, run_card.first_scan_s, sentence_ends)


@cache
def _generate_word_vector(word: str) -> np.ndarray:
    # RandomState's stream is frozen, so the demo is identical in every NumPy version.
    seed = int(compute_digest(word)[:8], 16)
    return np.random.RandomState(seed).standard_normal(_FEATURE_COUNT)


def _simulate_recording(
    seed: int, runs: Sequence[Run], regions: Sequence[str], card_path: Path
) -> Recording:
    rng, voxel_count = np.random.RandomState(seed), len(regions)
    amplitudes = np.array([SIGNAL_BY_REGION.get(name, 0) for name in regions])
    weights = rng.standard_normal((_FEATURE_COUNT, voxel_count)) / _FEATURE_COUNT**0.5
    responses = {}
    for run in runs:
        scan_count = run.units[-1].row + _TRAILING_SCAN_COUNT
        noise = rng.standard_normal((scan_count, voxel_count))
        for scan in range(1, scan_count):
            noise[scan] += _NOISE_AUTOCORRELATION * noise[scan - 1]
        drift = np.outer(np.linspace(-1, 1, scan_count), rng.standard_normal(voxel_count))
        signal = compute_word_signal(run, scan_count, PLANTED_DELAY_S) @ weights * amplitudes
        responses[run.name] = np.round(_BASELINE + drift + noise + signal, 2)
    return Recording(make_array_loaders(responses, card_path), regions)
