"""The `stability` kind (ReStA): how a model's spaces change with layer, context and variant."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr

from restabench.analyses.labeling import label_pairs, label_similarities
from restabench.analyses.normalization import Measure
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.rsa.cell_scores import build_cell_table
from restabench.analyses.rsa.space_pairs import build_text_cells, compare_spaces
from restabench.analyses.rsa.specs import Stability
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.feature_set import FeatureSet
from restabench.results.cell_tables import CellTable
from restabench.results.scores import Axes, build_scores
from restabench.specs.feature_request import FeatureRequest
from restabench.stats.rsa import Similarities
from restabench.stats.status import merge_status
from restabench.stimuli.run import Run


class _Curve(NamedTuple):
    """Scores that are pairs of spaces, or differences of such scores.

    axes, columns : their labels
    pairs : (score_count, 2), indices of spaces, in C order over `axes`
    subtracted_pairs : the pairs whose scores are subtracted, if any
    """

    axes: Axes
    columns: Mapping[str, Any]
    pairs: np.ndarray
    subtracted_pairs: np.ndarray | None = None


def analyse(spec: Stability, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Compare all spaces of `features` on each run of `dataset`, with each metric of `spec`.

    The derived metrics get intervals, and so does each variant against the original.
    """
    requests = spec.build_space_requests()
    layers = _get_common_layers(spec, features, requests)
    if len(requests) * len(layers) < 2:
        raise NotApplicableError("there is only one layer, context and variant to compare")
    variants = ["original", *(v.label for v in spec.variants)] if spec.variants else [None]
    axes: Axes = {"variant": variants, "context": spec.context, "layer": layers}
    space_count, scores, notes = len(requests) * len(layers), [], []
    curves = list(_derive_curves(axes))
    shifted_requests = spec.build_shifted_requests()
    content_axes = {**axes, "context": spec.context_steps}
    reasons = (features.get_unavailable_reason(request) for request in shifted_requests)
    if reason := next(filter(None, reasons), None):
        undefined = np.full(len(shifted_requests) * len(layers), np.nan)
        scores += [
            build_scores(
                undefined, content_axes, reason, metric="content_sensitivity", run=run.name
            )
            for run in dataset.runs
        ]
        shifted_requests, notes = [], [f"content_sensitivity is undefined: {reason}."]
    elif shifted_requests:
        following = curves[0].pairs[:, 1]  # as in `context_sensitivity`
        pairs = np.stack([space_count + np.arange(len(following)), following], 1)
        curves.append(_Curve(content_axes, {"metric": "content_sensitivity"}, pairs))
    cells, tables = build_text_cells(dataset), list[CellTable]()
    for metric in spec.metrics:
        is_first = metric == spec.metrics[0]
        derived, spaces = (curves, requests + shifted_requests) if is_first else ([], requests)
        tabulated = [*derived, *_list_variant_curves(axes, metric)]
        pairs = _collect_pairs(tabulated)
        measure, by_run = Measure(metric, spec.distance, spec.comparison), {}
        for run in dataset.runs:
            square, by_run[run] = compare_spaces(
                features, spaces, spaces, run, measure, cells.get(run), pairs
            )
            unshifted = square.select((slice(space_count), slice(space_count)))
            scores.append(label_pairs(unshifted, axes, metric=metric, run=run.name))
            scores += [_label_curve(curve, square, run) for curve in derived]
        for curve in tabulated if cells else ():
            parts = {run: _select_cells(curve, pairs, by_run[run]) for run in cells}
            tables.append(build_cell_table(parts, cells, curve.axes, **curve.columns))
    return AnalysisOutput(scores, notes=notes, tables=tables)


def _get_common_layers(
    spec: Stability, features: FeatureSet, requests: Sequence[FeatureRequest]
) -> list[str]:
    layers = features.get_layer_names(requests[0])
    for variant in spec.variants:
        request = next(request for request in requests if request.role == variant.role)
        if features.get_layer_names(request) != layers:
            raise RestabenchError(
                f"variant {variant.label!r} has other layers than the original. "
                "Compare the two with `cross-model`."
            )
    return layers


def _index_spaces(axes: Axes) -> np.ndarray:
    """Return the index of each space: (variant_count, context_count, layer_count)."""
    shape = [len(labels) for labels in axes.values()]
    return np.arange(np.prod(shape)).reshape(shape)


def _pair_spaces(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first.ravel(), second.ravel()], 1)


def _derive_curves(axes: Axes) -> Iterator[_Curve]:
    """Yield the curves of the paper's Figures 4 and 5, over the spaces of `axes`."""
    contexts, layers, spaces = list(axes["context"]), list(axes["layer"]), _index_spaces(axes)

    def pair_with_next_context(steps: list[int]) -> np.ndarray:
        current = spaces[:, [contexts.index(context) for context in steps]]
        return _pair_spaces(current, spaces[:, [contexts.index(context + 1) for context in steps]])

    if steps := [c for c in contexts if c != "all" and c + 1 in contexts]:
        columns = {"metric": "context_sensitivity"}
        yield _Curve({**axes, "context": steps}, columns, pair_with_next_context(steps))
    if steps := [context for context in steps if context + 1 in steps]:
        after = pair_with_next_context([context + 1 for context in steps])
        columns = {"metric": "sensitivity_change"}
        yield _Curve({**axes, "context": steps}, columns, after, pair_with_next_context(steps))
    if len(blocks := [layer for layer in layers if layer.startswith("L")]) > 1:
        yield _Curve(
            {"variant": axes["variant"], "context": contexts},
            {"metric": "first_to_last", "layer": blocks[0], "other_layer": blocks[-1]},
            _pair_spaces(*(spaces[:, :, layers.index(blocks[i])] for i in (0, -1))),
        )


def _list_variant_curves(axes: Axes, metric: str) -> Iterator[_Curve]:
    """Pair each variant with the original, in the same context and layer."""
    (original, *variants), spaces = axes["variant"], _index_spaces(axes)
    for i, j in np.ndindex(spaces.shape[1:]) if variants else ():
        context, layer = axes["context"][i], axes["layer"][j]
        columns = {"metric": metric, "context": context, "layer": layer}
        columns |= {"other_variant": original, "other_context": context, "other_layer": layer}
        pairs = _pair_spaces(spaces[1:, i, j], np.full(len(variants), spaces[0, i, j]))
        yield _Curve({"variant": variants}, columns, pairs)


def _collect_pairs(curves: Sequence[_Curve]) -> np.ndarray:
    """Return the distinct pairs of `curves`. Those that a curve subtracts belong to another."""
    return np.unique(np.concatenate([np.empty((0, 2), int), *(c.pairs for c in curves)]), axis=0)


def _label_curve(curve: _Curve, square: Similarities, run: Run) -> xr.DataArray:
    scores = square.select(tuple(torch.as_tensor(curve.pairs.T)))
    if curve.subtracted_pairs is not None:
        before = square.select(tuple(torch.as_tensor(curve.subtracted_pairs.T)))
        status = merge_status(before.status, scores.status)
        scores = Similarities(scores.values - before.values, status)
    return label_similarities(scores, curve.axes, **curve.columns, run=run.name)


def _select_cells(curve: _Curve, pairs: np.ndarray, by_cell: np.ndarray) -> np.ndarray:
    """Return (score_count, 1, cell_count) for `curve`, from `by_cell` of each of `pairs`."""
    rows = {pair: i for i, pair in enumerate(map(tuple, pairs.tolist()))}

    def select_rows(selected: np.ndarray) -> np.ndarray:
        return by_cell[[rows[tuple(pair)] for pair in selected.tolist()], None]

    if curve.subtracted_pairs is None:
        return select_rows(curve.pairs)
    return select_rows(curve.pairs) - select_rows(curve.subtracted_pairs)
