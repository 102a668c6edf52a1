"""What NIfTI, GIFTI and CIFTI files share: read errors, sidecars, the TR, and labels."""

import json
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.parsers.expat import ExpatError

import numpy as np

from restabench.errors import RestabenchError, format_cause
from restabench.io.text import read_limited_text
from restabench.paths import format_path

VOLUME_SUFFIXES = (".nii", ".nii.gz")
SURFACE_SUFFIXES = (".gii",)
SURFACE_ATLAS_SUFFIXES = (*SURFACE_SUFFIXES, ".annot")
CIFTI_SUFFIXES = tuple(
    f".{kind}.nii" for kind in ("dtseries", "ptseries", "dscalar", "pscalar", "dlabel")
)

_IMAGE_SUFFIX = re.compile(r"\.(([dp](tseries|scalar)\.)?nii(\.gz)?|(func\.)?gii)$", re.IGNORECASE)
# Over a run of 1,000 scans, this relative error adds up to half a scan.
_TR_TOLERANCE = 5e-4
_MAX_TIME_STEP_S = 100


@contextmanager
def wrap_image_errors(path: Path) -> Iterator[None]:
    """Convert the errors raised while reading the image `path` to `RestabenchError`."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    nibabel_errors = (ImageFileError, HeaderDataError, ExpatError)
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise RestabenchError(f"{format_path(path)}: {error.strerror or error}.") from error
    except (OSError, EOFError, ValueError, zlib.error, *nibabel_errors) as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid image file ({format_cause(error)}). "
            "Copy it again from its source."
        ) from error


def get_sidecar_path(path: Path) -> Path:
    """Return the path that the BIDS sidecar of the image `path` would have."""
    # Before version 23, fMRIPrep kept `.dtseries` in the name of a CIFTI file's sidecar.
    if path.name.endswith(CIFTI_SUFFIXES) and path.with_suffix(".json").is_file():
        return path.with_suffix(".json")
    return path.with_name(_IMAGE_SUFFIX.sub("", path.name) + ".json")


def infer_tr_s(time_step: float) -> float | None:
    """Convert a header's `time_step` of unknown unit to seconds. Return None if it is unset."""
    if time_step in (0, 1):  # the defaults of tools that write no TR
        return None
    return time_step / 1000 if time_step > _MAX_TIME_STEP_S else time_step


def read_sidecar_seconds(path: Path, key: str) -> float | None:
    """Read the time `key` from the sidecar of the image `path`. Return None if it states none."""
    sidecar_path = get_sidecar_path(path)
    if not sidecar_path.is_file():
        return None
    try:
        seconds = float(json.loads(read_limited_text(sidecar_path)).get(key) or 0)
        if not math.isfinite(seconds):
            raise ValueError(f"it is {seconds}")
    except (ValueError, TypeError, AttributeError) as error:
        raise RestabenchError(
            f"{format_path(sidecar_path)}: expected a JSON object with a numeric {key} "
            f"({format_cause(error)}). Correct the file."
        ) from error
    return seconds or None


def check_tr(path: Path, header_tr_s: float | None, card_tr_s: float | None) -> None:
    """Check `card_tr_s` against the sidecar of the image `path`, or else against `header_tr_s`.

    The sidecar takes precedence, because tools often overwrite the TR in the header.
    """
    sidecar_tr_s = read_sidecar_seconds(path, "RepetitionTime")
    sidecar_name = get_sidecar_path(path).name
    file_tr_s = sidecar_tr_s or header_tr_s
    if card_tr_s and file_tr_s and not math.isclose(file_tr_s, card_tr_s, rel_tol=_TR_TOLERANCE):
        source = sidecar_name if sidecar_tr_s else "its header"
        raise RestabenchError(
            f"{format_path(path)}: {source} gives a TR of {file_tr_s:g} s, but the card has tr_s: "
            f"{card_tr_s:g}. Correct the card or, if the card is right, put "
            f'{{"RepetitionTime": {card_tr_s:g}}} in {sidecar_name}.'
        )


def convert_to_labels(values: np.ndarray, path: Path) -> np.ndarray:
    """Convert the `values` of the mask or atlas `path` to integers. Non-finite values become 0."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    rounded = np.round(values)
    if not np.allclose(values, rounded, rtol=0, atol=1e-3):
        raise RestabenchError(
            f"{format_path(path)}: a mask or an atlas must contain integers, but this one has "
            "fractions. If they are probabilities, threshold them first."
        )
    return rounded.astype(int)
