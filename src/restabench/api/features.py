"""A model's vectors, and the encoding model that is fitted to them."""

from __future__ import annotations  # `inspect.signature` must not evaluate the typing-only names

from collections.abc import Iterable, Sequence
from contextlib import closing
from os import PathLike
from typing import TYPE_CHECKING, Any

from restabench.api.arguments import Reference, check_choice, resolve_dataset
from restabench.errors import RestabenchError
from restabench.specs.model_choice import resolve_model

if TYPE_CHECKING:
    import numpy as np

    from restabench.analyses.regression.weights import SubjectEncodingFit
    from restabench.datasets.dataset import Dataset


def represent(
    model: Any,
    dataset: Dataset | Reference | Iterable[str],
    context: int | str = 3,
    *,
    tokenizer: Any = None,
    pooling: str = "mean",
    device: str = "auto",
) -> dict[str, Any]:
    """Extract the vector of every unit of a dataset, or of every text of a list.

    Parameters
    ----------
    model : a card's name or path, a hub id, a directory, or a loaded `(model, tokenizer)`
    dataset : a dataset's name, its card's path, a `Dataset`, or a list of texts
    context : in sentences, or `all`. The model reads each text of a list by itself.
    tokenizer : that of a loaded `model`, if it is not given as a pair
    pooling : `mean`, `last` or `input`. With `surprisal`, that is the only layer.
    device : `auto`, `cpu`, `cuda` or `mps`

    Returns
    -------
    `{run: {layer: (unit_count, feature_count)}}`, or for texts `{layer: (text_count, ...)}`
    """
    from restabench.datasets.array_inputs import build_run_from_trials
    from restabench.extraction.feature_store import Extraction, FeatureStore
    from restabench.io import cache
    from restabench.specs.fields import check_context

    check_choice("pooling", pooling, "mean", "last", "input", "surprisal")
    try:
        valid_context = check_context(context)
    except ValueError as error:
        raise RestabenchError(str(error)) from error
    choice, cache_limit_bytes = resolve_model(model, tokenizer), cache.get_limit_bytes()
    if isinstance(dataset, str | PathLike) or not isinstance(dataset, Iterable):
        runs, is_text_list = resolve_dataset(dataset).runs, False
    else:
        runs, is_text_list = [build_run_from_trials(dataset, passages=None)], True
    with closing(FeatureStore(device)) as store:
        vectors: dict[str, dict[str, np.ndarray]] = {
            run.name: dict(store.load_entry(Extraction(choice, run, valid_context, pooling)).arrays)
            for run in runs
        }
    cache.evict_entries(cache_limit_bytes)
    return vectors[runs[0].name] if is_text_list else vectors


def fit_encoding(
    model: Any,
    dataset: Dataset | Reference,
    layer: str = "middle",
    *,
    context: int | str = 3,
    pooling: str = "mean",
    delays_s: Sequence[float] = (2, 4, 6, 8),
    cleaning: str = "cosine",
    alpha: str = "subject",
    tokenizer: Any = None,
    device: str = "auto",
) -> dict[str, SubjectEncodingFit]:
    """Fit the ridge regression of the `encoding` spec, from one layer to every column.

    Parameters
    ----------
    model, dataset, context, pooling, tokenizer, device : as in `represent`, without texts
    layer : `emb`, `L0`, `L1` ..., `first`, `middle`, `last` or `surprisal`
    delays_s : the delays at which each unit's vector enters the design. Trials have none.
    cleaning : `cosine`, `butterworth` or `mean`
    alpha : whether the penalty is chosen for each `subject`, or for each `voxel` (any column)

    Returns
    -------
    Each subject's fit, by name. It has `weights` (delay_count, feature_count, column_count),
    `alphas` (column_count,), and the held-out `predictions` `{run: (row_count, column_count)}`.
    """
    from restabench.analyses.device_cache import DEVICE_CACHE
    from restabench.analyses.regression.weights import fit_encoding_model
    from restabench.evaluate.spec_files import parse_spec_mapping
    from restabench.extraction.feature_set import StoredFeatures, plan_extractions
    from restabench.extraction.feature_store import FeatureStore
    from restabench.io import cache
    from restabench.stats.linalg import enforce_full_precision

    if layer == "all" or not isinstance(layer, str):
        raise RestabenchError(f"layer must name one layer, such as 'L7', got {layer!r}.")
    check_choice("alpha", alpha, "subject", "voxel")
    settings = {"layers": layer, "context": [context], "pooling": pooling, "delays_s": delays_s}
    try:
        spec: Any = parse_spec_mapping(
            {"kind": "encoding", "cleaning": cleaning, "alpha": alpha, **settings}
        ).spec
    except RestabenchError as error:  # without the location, since the caller wrote no spec
        raise RestabenchError(str(error).splitlines()[0].partition(": ")[2]) from error
    choice, cache_limit_bytes = resolve_model(model, tokenizer), cache.get_limit_bytes()
    data = resolve_dataset(dataset)
    spec.check_dataset(data)
    keys = spec.list_feature_keys(data)
    with closing(FeatureStore(device)) as store:
        store.extract([e for request, run in keys for e in plan_extractions(request, choice, run)])
        stored = StoredFeatures(store, {request.role: choice for request, _ in keys}, keys)
        features = {run.name: next(iter(stored[request, run].values())) for request, run in keys}
    fit_device = "cuda" if store.device == "cuda" else "cpu"  # MPS has no eigendecomposition
    try:
        with enforce_full_precision():
            return fit_encoding_model(
                data, features, fit_device, spec.delays_s, spec.cleaning, spec.alpha
            )
    finally:
        DEVICE_CACHE.clear()
        cache.evict_entries(cache_limit_bytes)
