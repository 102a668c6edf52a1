"""The key that identifies a result, and the provenance that is stored with it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from restabench.analyses.specs import DatasetRecord
from restabench.evaluate.job import Job
from restabench.io.files import compute_digest
from restabench.models.protocol import ModelIdentity
from restabench.specs.model_choice import ModelChoice
from restabench.versions import METHOD_VERSION, get_package_versions

RECORDED_PACKAGES = ("restabench", "torch", "transformers", "numpy")

_DATASET_FIELDS = {"description", "license", "citation", "simulated", "text_restricted", "tr_s"}
# These affect no score, or only the headline, which records them itself.
_DISPLAY_SETTINGS = {"simulated", "headline", "positions_mm", "positions_approximate", "notes"}
_MODEL_FIELDS = {"name", "family", "description", "precision"}


def compute_result_key(
    job: Job, dataset: DatasetRecord, identities: Mapping[str, ModelIdentity]
) -> str:
    """Hash all that determines the scores of `job`: its spec, `dataset` and model `identities`."""
    return compute_digest(
        METHOD_VERSION,
        job.spec.dump_settings(),
        dataset.content_hash,
        dataset.settings,
        {role: identity.fingerprint for role, identity in identities.items()},
    )


def hash_model_directory(model: ModelChoice | None) -> str | None:
    """Distinguish directories with one name, without storing the path of `model` in a result."""
    if model is None or not model.is_named_after_directory:
        return None
    return compute_digest(model.card.source)[:12]


def build_dataset_provenance(
    job: Job, dataset: DatasetRecord, text_hash: str | None
) -> dict[str, Any]:
    """Describe the `dataset` of `job`. `text_hash` covers its words, if it is a recording."""
    return {
        "argument": job.dataset_argument,
        "tr_s": None,
        **job.dataset.card.model_dump(include=_DATASET_FIELDS),
        "hash": dataset.content_hash,
        "text_hash": text_hash,
        "settings": {
            key: compute_digest(value)[:12]
            for key, value in dataset.settings.items()
            if key not in _DISPLAY_SETTINGS
        },
        "subjects": list(dataset.subjects),
    }


def build_provenance(
    job: Job,
    dataset: Mapping[str, Any],
    identities: Mapping[str, ModelIdentity],
    model_metadata: Mapping[str, Mapping[str, Any]],
    device: str,
) -> dict[str, Any]:
    """Describe how `job` was computed from `dataset` on `device`, without any absolute path.

    `dataset` is from `build_dataset_provenance`. The other mappings are indexed by role.
    """
    return {
        "method_version": METHOD_VERSION,
        "spec": job.spec.dump_settings(),
        "spec_argument": job.spec_argument,
        **({"from_python": True} if job.has_input_in_memory else {}),
        "dataset": dataset,
        "models": {
            role: {
                **model.card.model_dump(include=_MODEL_FIELDS),
                "role": model.card.role,
                "argument": model.argument,
                "source": None if Path(model.card.source).is_absolute() else model.card.source,
                "folder_id": hash_model_directory(model),
                **(model.point._asdict() if model.point else {}),
                **identities[role]._asdict(),
                **model_metadata.get(role, {}),
            }
            for role, model in job.models.items()
        },
        "packages": get_package_versions(*RECORDED_PACKAGES),
        "device": device,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
