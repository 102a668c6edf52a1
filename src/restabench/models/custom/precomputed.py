"""The family `precomputed`: a NumPy file of vectors for each run, and optionally each context."""

import glob
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from restabench.errors import RestabenchError, format_cause
from restabench.io.cache import hash_file
from restabench.io.files import compute_digest
from restabench.models.layers import parse_layers
from restabench.models.protocol import ModelIdentity
from restabench.paths import format_path
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import Context
from restabench.stimuli.run import Run


class PrecomputedModel:
    """A `UnitModel` that reads the path `template`, with `{run}` and `{context}` filled in."""

    def __init__(self, template: str) -> None:
        self._template = template
        self.metadata: dict[str, Any] = {"architecture": "precomputed"}
        self._runs_by_path: dict[Path, Run] = {}

    def encode_units(self, run: Run, context: Context) -> dict[str, np.ndarray]:
        """Read each layer for `run` at `context`. A file with a row per word is pooled by unit."""
        path = Path(_fill_template(self._template, run.name, context))
        if not path.is_file():
            raise RestabenchError(
                f"{format_path(path)} is missing: the vectors of run {run.name!r} at context "
                f"{context}. Compute them from the texts that `restabench inputs` prints."
            )
        first_run = self._runs_by_path.setdefault(path, run)
        if list(first_run.words) != list(run.words):
            raise RestabenchError(
                f"{format_path(path)} would give the vectors of two different texts, in the runs "
                f"{first_run.name!r} and {run.name!r}. Put `{{run}}` in the card's `source` and "
                "save a file for each run. Datasets whose runs share a name need a card each."
            )
        layers = parse_layers(_read_arrays(path), str(format_path(path)))
        return {
            layer: _pool_rows(rows, run, f"{format_path(path)}: {layer}")
            for layer, rows in layers.items()
        }


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` by every file that matches its `source`, wherever their directory is."""
    template = model.card.source
    matches = sorted(glob.glob(_fill_template(glob.escape(template), "*", "*")))
    paths = [path for path in map(Path, matches) if path.is_file()]
    if not paths:
        raise RestabenchError(
            f"{format_path(Path(template))} matches no file. Check the card's `source`."
        )
    # The "_" stands for the rest of the file name, in case a placeholder follows a separator.
    fixed_directory = Path(template.partition("{")[0] + "_").parent
    depth = len(fixed_directory.parts)
    content_hash = compute_digest([(path.parts[depth:], hash_file(path)) for path in paths])
    fingerprint = compute_digest(Path(template).parts[depth:], content_hash)
    return ModelIdentity(fingerprint, f"sha256:{content_hash}")


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> PrecomputedModel:
    """Create the reader of the files of `model`. It does not use the `device`."""
    return PrecomputedModel(model.card.source)


def _fill_template(template: str, run_name: str, context: Context | str) -> str:
    return template.replace("{run}", run_name).replace("{context}", str(context))


def _read_arrays(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content.astype(np.float32)
            return {name: content[name].astype(np.float32) for name in content.files}
    except OSError as error:
        raise RestabenchError(f"{format_path(path)}: {format_cause(error)}.") from error
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid .npy or .npz file of numbers "
            f"({format_cause(error)}). Save one layer with `numpy.save`, or several with "
            "`numpy.savez(path, L0=..., L1=...)`."
        ) from error


def _pool_rows(rows: np.ndarray, run: Run, source: str) -> np.ndarray:
    """Validate `rows`, and average them over each unit of `run` if there is one for each word."""
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or len(rows) not in (len(run.units), len(run.words)) or not rows.size:
        raise RestabenchError(
            f"{source} has shape {rows.shape}, but run {run.name!r} has {len(run.units)} units "
            f"and {len(run.words)} words. Give a row for each unit, or for each word."
        )
    is_finite = np.isfinite(rows).all(axis=1)
    if not is_finite.all():
        raise RestabenchError(
            f"{source} has NaN or infinity in row {is_finite.argmin()}. Give finite values."
        )
    if len(rows) == len(run.units):
        return rows
    return np.stack([rows[unit.start : unit.stop].mean(axis=0) for unit in run.units])
