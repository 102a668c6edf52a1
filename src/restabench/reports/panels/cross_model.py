"""Panels of the `cross-model` kind: the paper's Figures 3 and 11."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from restabench.reports.components import Figure, Panel
from restabench.reports.figures.charts import Series
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.figures.style import Style, get_category_style
from restabench.reports.panels.conditions import (
    compute_means,
    format_dataset_name,
    get_default_label,
)
from restabench.reports.panels.curves import build_curve_figure, get_control_style
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels
from restabench.specs.layers import find_middle_layer

_MAX_MODEL_CURVES = 6
_MAX_HEATMAPS = 3
_MAX_NARROW_COLUMNS = 20


class _ModelPair(NamedTuple):
    """RSA between two models at `context`.

    `values` has the shape (layer_count, other_layer_count), and the intervals a leading 2. They are
    computed only for the few pairs that are drawn.
    """

    other_model: str
    other_is_control: bool
    layers: list[str]
    other_layers: list[str]
    values: np.ndarray
    context: int | str | None
    compute_intervals: Callable[[], np.ndarray | None]

    @property
    def middle_layer_score(self) -> float:
        row = self.layers.index(find_middle_layer(self.layers))
        column = self.other_layers.index(find_middle_layer(self.other_layers))
        return float(self.values[row, column])


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield figures of the page's model against each other model in the results of `view`."""
    pairs = [
        pair
        for result in view.spec_results
        if (pair := _load_pair(ResultView(view.index, result), view.page_model))
    ]
    if not pairs:
        return
    metric, layers = view.spec["metrics"][0], pairs[0].layers
    conditions = {"context": pairs[0].context}
    pairs = [pair for pair in pairs if pair.layers == layers]
    pairs.sort(key=lambda pair: -pair.middle_layer_score)
    control_pairs = [pair for pair in pairs if pair.other_is_control]
    model_pairs = [pair for pair in pairs if not pair.other_is_control]

    series = [_build_series(pair, get_control_style(pair.other_model)) for pair in control_pairs]
    series += [
        _build_series(pair, get_category_style(index), visible=index < _MAX_MODEL_CURVES)
        for index, pair in enumerate(model_pairs)
    ]
    yield build_curve_figure(
        view,
        series,
        title="Similarity to other spaces",
        caption="Each layer against the closest layer of another model; dashed lines are controls.",
        dimension="layer",
        labels=layers,
        y_label=metric,
        conditions=conditions,
    )
    for pair in [pair for pair in model_pairs if pair.values.size > 1][:_MAX_HEATMAPS]:
        chart = build_heatmap_chart(
            view.format_title(**conditions),
            pair.values,
            layers,
            pair.other_layers,
            metric,
            x_label=f"layer of {pair.other_model}",
            y_label="layer",
        )
        yield Figure(
            f"Layer by layer against {pair.other_model}",
            "Darker is more similar: a dark diagonal means that both go through the same stages.",
            chart,
            view.tabulate("layer", layers, pair.other_layers, pair.values),
        )


def build_comparison(views: Sequence[ResultView]) -> Iterator[Figure]:
    """Yield a heatmap of the middle layers of every pair of models in `views`."""
    pairs = [
        (str(view.result.model), pair)
        for view in views
        if (pair := _load_pair(view, view.result.model))
    ]
    if not pairs:
        return
    models = {model for model, _ in pairs}
    other_models = {pair.other_model for _, pair in pairs}
    if other_models & models:
        other_models |= models
    controls = {pair.other_model for _, pair in pairs if pair.other_is_control}
    rows, columns = sorted(models), sorted(other_models, key=lambda name: (name in controls, name))
    scores = {(model, model): 1.0 for model in models}
    for model, pair in pairs:
        scores[model, pair.other_model] = scores[pair.other_model, model] = pair.middle_layer_score
    values = np.array([[scores.get((row, column), np.nan) for column in columns] for row in rows])

    first_view, (_, first_pair) = views[0], pairs[0]
    dataset = format_dataset_name(first_view.result.dataset, first_view.result.simulated)
    title = f"Middle layers on {dataset}, context {first_pair.context}"
    yield Figure(
        "RSA between models",
        "Darker is more similar, and gray pairs were not compared; a model's page has every layer.",
        build_heatmap_chart(title, values, rows, columns, first_view.spec["metrics"][0]),
        first_view.tabulate("model", rows, columns, values),
        wide=len(columns) > _MAX_NARROW_COLUMNS,
    )


def _load_pair(view: ResultView, model: str | None) -> _ModelPair | None:
    """Load `view` with the layers of `model` as rows, whichever side of the pair it is on.

    Returns None for a fixed reference that is the model itself under another name.
    """
    first, second = (view.result.provenance["models"][side] for side in ("model", "other"))
    if first["fingerprint"] == second["fingerprint"] and second["name"] not in view.index.models:
        return None
    if (scores := view.load_scores(view.spec["metrics"][0])) is None:
        return None
    if view.result.model == model:
        rows, columns, other_side = "layer", "other_layer", "other"
    else:
        rows, columns, other_side = "other_layer", "layer", "model"
    context = get_default_label(scores, "context")
    other_metadata = view.result.provenance["models"][other_side]
    selection = {"context": context, "other_context": context}
    return _ModelPair(
        other_model=other_metadata["name"],
        other_is_control=other_metadata["role"] == "control",
        layers=get_labels(scores, rows),
        other_layers=get_labels(scores, columns),
        values=compute_means(scores, rows, columns, **selection),
        context=context,
        compute_intervals=partial(view.compute_intervals, scores, rows, columns, **selection),
    )


def _build_series(pair: _ModelPair, style: Style, visible: bool = True) -> Series:
    """Build the curve of each layer's RSA with the closest layer of the other model."""
    cells = np.arange(len(pair.layers)), np.nan_to_num(pair.values, nan=-np.inf).argmax(axis=1)
    intervals = pair.compute_intervals() if visible else None
    return Series(
        pair.other_model,
        pair.values[cells],
        style,
        visible,
        intervals=None if intervals is None else intervals[:, *cells],
        has_band=not pair.other_is_control,
    )
