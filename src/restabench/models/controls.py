"""Control models, whose vectors carry no information about the meaning of the words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restabench.errors import NotApplicableError
from restabench.io.files import compute_digest
from restabench.models.protocol import ModelIdentity
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.frequencies import compute_zipf_frequencies
from restabench.stimuli.inputs import Context
from restabench.stimuli.run import Run

FEATURE_COUNT = 768
SLOW_NOISE_AUTOCORRELATION = 0.9
OASM_FEATURE_COUNT = 2048
OASM_SIGMA_UNITS = 2.0


def generate_white_noise(run: Run, seed: int = 0) -> np.ndarray:
    """Draw standard normal vectors, (unit_count, 768), from `seed` and the name of `run`."""
    return _create_random_state(run, seed).standard_normal((len(run.units), FEATURE_COUNT))


def generate_slow_noise(run: Run, seed: int = 1) -> np.ndarray:
    """Draw AR(1) noise of unit variance, (unit_count, 768), from `seed` and the name of `run`."""
    noise = generate_white_noise(run, seed)
    innovation_scale = (1 - SLOW_NOISE_AUTOCORRELATION**2) ** 0.5
    for i in range(1, len(noise)):
        noise[i] = SLOW_NOISE_AUTOCORRELATION * noise[i - 1] + innovation_scale * noise[i]
    return noise


def encode_positions(run: Run) -> np.ndarray:
    """Encode each unit's index within its passage of `run` with sinusoids: (unit_count, 768).

    The order of passages is not encoded, since published tables are often sorted by condition.
    """
    frequencies = 10_000.0 ** -np.linspace(0, 1, FEATURE_COUNT // 2, endpoint=False)
    angles = np.outer(np.arange(len(run.units)) - np.array(run.passage_starts), frequencies)
    return np.hstack([np.sin(angles), np.cos(angles)])


def compute_word_rate(run: Run) -> np.ndarray:
    """Count the words and characters in each unit of `run` and the row before: (unit_count, 4)."""
    rows = []
    for index, (unit, passage_start) in enumerate(zip(run.units, run.passage_starts, strict=True)):
        previous = (0, 0) if index == passage_start else run.word_rates.get(unit.row - 1, (0, 0))
        rows.append([*run.word_rates[unit.row], *previous])
    return np.array(rows)


def compute_word_frequency(run: Run) -> np.ndarray:
    """Return the summed and the lowest Zipf frequency in each unit of `run`: (unit_count, 2)."""
    frequencies = compute_zipf_frequencies(run.words, run.language)
    if frequencies is None:
        raise NotApplicableError(f"wordfreq has no frequencies for the language {run.language!r}")
    starts = [unit.start for unit in run.units]
    return np.column_stack([f.reduceat(frequencies, starts) for f in (np.add, np.minimum)])


def build_smoothed_identity(run: Run, seed: int = 2) -> np.ndarray:
    """Smooth an identity matrix with a Gaussian within each passage of `run`: (unit_count, 2048).

    This is the OASM of Hadidi et al. (2025). All runs need the same feature count, so each unit's
    column is drawn from `seed` and the name of `run`. Columns repeat after 2048 units.
    """
    passage_starts = np.array(run.passage_starts)
    unit_count, radius = len(passage_starts), round(4 * OASM_SIGMA_UNITS)
    permutation = _create_random_state(run, seed).permutation(OASM_FEATURE_COUNT)
    columns = np.resize(permutation, unit_count)
    features = np.zeros((unit_count, OASM_FEATURE_COUNT), np.float32)
    for lag in range(-radius, radius + 1):
        units = np.arange(max(0, -lag), min(unit_count, unit_count - lag))
        units = units[passage_starts[units] == passage_starts[units + lag]]
        features[units, columns[units + lag]] = np.exp(-((lag / OASM_SIGMA_UNITS) ** 2) / 2)
    return features


def _create_random_state(run: Run, seed: int) -> np.random.RandomState:
    # RandomState's stream is frozen, so the controls are the same in every version of NumPy.
    return np.random.RandomState([seed, int(compute_digest(run.name)[:8], 16)])


_FEATURE_FUNCTIONS: dict[str, Callable[[Run], np.ndarray]] = {
    "white-noise": generate_white_noise,
    "slow-noise": generate_slow_noise,
    "position": encode_positions,
    "word-rate": compute_word_rate,
    "word-frequency": compute_word_frequency,
    "oasm": build_smoothed_identity,
}


class ControlModel:
    """The `UnitModel` of the control called `name`."""

    def __init__(self, name: str) -> None:
        self._compute_features = _FEATURE_FUNCTIONS[name]
        self.metadata: dict[str, Any] = {}

    def encode_units(self, run: Run, context: Context) -> dict[str, np.ndarray]:
        """Return the vectors of `run` as `L0`. They do not depend on `context`."""
        return {"L0": self._compute_features(run).astype(np.float32)}


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint the control `model` by its name."""
    return ModelIdentity(compute_digest("control", model.card.source))


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> ControlModel:
    """Create the control `model`. It runs on the CPU, whatever the `device`."""
    return ControlModel(model.card.source)
