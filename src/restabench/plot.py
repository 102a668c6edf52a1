"""The report's figures, drawn with matplotlib. Each function returns the axes that it drew on."""

from __future__ import annotations  # `inspect.signature` must not evaluate the typing-only names

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARAMETERS = """

Parameters
----------
results_directory : the directory of the results, as given to `--out`
model : the model to show. A figure of one model needs it, unless only one is trained.
dataset, spec : needed if several have this figure. Real data precede simulated data.
title : selects among the spec's figures by their titles in the report. `*` matches any text.
ax : the axes to draw on. By default, a new pyplot figure with the report's size and style.
"""


class PlotFunction(Protocol):
    """The signature that the functions of this module share."""

    def __call__(
        self,
        results_directory: str | PathLike[str],
        model: str | None = None,
        *,
        dataset: str | None = None,
        spec: str | None = None,
        title: str = ...,
        ax: Axes | None = None,
    ) -> Axes: ...


def _define_plot(
    name: str, kind: str | None, default_title: str, summary: str, *, of_model: bool = True
) -> PlotFunction:
    """Define the function `name`, whose docstring starts with `summary`.

    It draws the figure with `default_title` from a result of `kind`. None includes the boards.
    `of_model` says whether the figure is on the page of a model.
    """

    def draw_figure(
        results_directory: str | PathLike[str],
        model: str | None = None,
        *,
        dataset: str | None = None,
        spec: str | None = None,
        title: str = default_title,
        ax: Axes | None = None,
    ) -> Axes:
        from restabench.reports.figure_lookup import FigureQuery, find_figure
        from restabench.reports.figures.canvas import draw_in_figure, draw_on_axes

        query = FigureQuery(title, kind, model, dataset, spec)
        chart = find_figure(Path(results_directory), query, needs_model=of_model).chart
        if ax is not None:
            draw_on_axes(chart, ax)
            return ax
        from matplotlib import pyplot as plt

        return draw_in_figure(chart, plt.figure())

    draw_figure.__name__ = draw_figure.__qualname__ = name
    draw_figure.__doc__ = summary + _PARAMETERS
    return draw_figure


# The figures of one model.
delay_curve = _define_plot(
    "delay_curve", "alignment", "* by delay*", "Draw each layer's score by delay."
)
context_curve = _define_plot(
    "context_curve", "alignment", "* by context*", "Draw each layer's score by context."
)
layer_curve = _define_plot("layer_curve", "alignment", "* by layer*", "Draw the score by layer.")
segment_scores = _define_plot(
    "segment_scores", "alignment", "* by segment", "Draw the score of each segment."
)
region_scores = _define_plot("region_scores", None, "* by region", "Draw the score of each region.")
region_heatmap = _define_plot(
    "region_heatmap", None, "* by region and subject", "Draw regions by subjects."
)
brain_map = _define_plot("brain_map", None, "* on the brain", "Draw the regions on a glass brain.")
probe_curve = _define_plot(
    "probe_curve", "probe", "* by delay", "Draw explained variance by delay."
)
encoding_curve = _define_plot(
    "encoding_curve", "encoding", "gain by layer", "Draw the encoding score by layer."
)
variance_partition = _define_plot(
    "variance_partition", "variance-partition", "Variance partition", "Draw each space's parts."
)
unique_variance_curve = _define_plot(
    "unique_variance_curve",
    "variance-partition",
    "Unique variance *",
    "Draw unique variance by layer.",
)
latency_curve = _define_plot(
    "latency_curve", "latency", "* by time*", "Draw each layer's score by time in the epoch."
)
latency_heatmap = _define_plot(
    "latency_heatmap", "latency", "* of layers against time", "Draw layers by times."
)
sensor_map = _define_plot("sensor_map", "latency", "* on the scalp", "Draw the sensors on a head.")
electrode_map = _define_plot(
    "electrode_map", "latency", "* on the electrodes", "Draw the electrodes on a glass brain."
)
channel_scores = _define_plot(
    "channel_scores", "latency", "* by channel", "Draw the highest scoring channels."
)
stability_heatmap = _define_plot(
    "stability_heatmap", "stability", "Every layer and *", "Draw RSA between all spaces."
)
context_sensitivity = _define_plot(
    "context_sensitivity", "stability", "Context sensitivity", "Draw RSA of c with c + 1."
)
content_sensitivity = _define_plot(
    "content_sensitivity", "stability", "Content sensitivity", "Draw RSA at equal positions."
)
content_against_position = _define_plot(
    "content_against_position", "stability", "Content against position", "Draw both sensitivities."
)
sensitivity_change = _define_plot(
    "sensitivity_change", "stability", "Change in context *", "Draw the sensitivity's steps."
)
first_to_last = _define_plot(
    "first_to_last", "stability", "First layer against last", "Draw first against last layer."
)
variant_curve = _define_plot(
    "variant_curve", "stability", "Variants against *", "Draw each variant by layer."
)
similarity_curve = _define_plot(
    "similarity_curve", "cross-model", "Similarity to *", "Draw RSA with other models."
)
layer_heatmap = _define_plot(
    "layer_heatmap", "cross-model", "Layer by layer *", "Draw layers against another model's."
)
baseline_differences = _define_plot(
    "baseline_differences", None, "Against the baselines", "Draw the model minus each baseline."
)
dataset_scores = _define_plot(
    "dataset_scores", None, "Index by dataset", "Draw the index on each dataset."
)

# The figures of several models, and of a dataset.
leaderboard = _define_plot(
    "leaderboard", None, "Intervals on *", "Draw each score with its interval.", of_model=False
)
training_curve = _define_plot(
    "training_curve",
    None,
    "* by training step",
    "Draw the score of each series of checkpoints by step, or only of the series `model`.",
    of_model=False,
)
size_scatter = _define_plot(
    "size_scatter", None, "Score against size", "Draw scores by parameter count.", of_model=False
)
control_differences = _define_plot(
    "control_differences",
    None,
    "Against the best control",
    "Draw each model minus the best control.",
    of_model=False,
)
paired_differences = _define_plot(
    "paired_differences",
    None,
    "Paired differences",
    "Draw each model minus each other.",
    of_model=False,
)
model_similarity = _define_plot(
    "model_similarity",
    "cross-model",
    "RSA between models",
    "Draw RSA between all models.",
    of_model=False,
)
delay_comparison = _define_plot(
    "delay_comparison",
    "alignment",
    "* by delay",
    "Draw each model's score by delay.",
    of_model=False,
)
latency_comparison = _define_plot(
    "latency_comparison", "latency", "* by time", "Draw each model's score by time.", of_model=False
)
context_comparison = _define_plot(
    "context_comparison",
    "alignment",
    "* by context",
    "Draw each model's score by context.",
    of_model=False,
)
sensitivity_comparison = _define_plot(
    "sensitivity_comparison",
    "stability",
    "* by context",
    "Draw each model's context sensitivity.",
    of_model=False,
)
subject_similarity = _define_plot(
    "subject_similarity",
    "brain-brain",
    "Between subjects",
    "Draw RSA between subjects.",
    of_model=False,
)
region_similarity = _define_plot(
    "region_similarity",
    "brain-brain",
    "Between regions",
    "Draw RSA between regions.",
    of_model=False,
)
reliability_map = _define_plot(
    "reliability_map",
    "brain-brain",
    "* on the brain",
    "Draw the ceilings on a glass brain.",
    of_model=False,
)

figure = _define_plot(
    "figure", None, "*", "Draw any figure of the report, by its `title`.", of_model=False
)
