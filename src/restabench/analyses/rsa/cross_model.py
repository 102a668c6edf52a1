"""The `cross-model` kind: RSA between the layers and contexts of two models."""

import numpy as np

from restabench.analyses.labeling import label_similarities
from restabench.analyses.normalization import Measure
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.rsa.cell_scores import build_cell_table
from restabench.analyses.rsa.space_pairs import build_text_cells, compare_spaces
from restabench.analyses.rsa.specs import CrossModel
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import Axes
from restabench.specs.feature_request import OTHER_ROLE


def analyse(spec: CrossModel, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Compare the two models of `features` on each run of `dataset`, with each metric of `spec`.

    Pairs of layers at the same context get intervals.
    """
    requests = [spec.build_request(context) for context in spec.context]
    other_requests = [spec.build_request(context, OTHER_ROLE) for context in spec.context]
    layers, other_layers = (features.get_layer_names(x[0]) for x in (requests, other_requests))
    axes: Axes = {
        "context": spec.context,
        "layer": layers,
        "other_context": spec.context,
        "other_layer": other_layers,
    }
    contexts, rows, columns = np.indices((len(requests), len(layers), len(other_layers)))
    pairs = np.stack([contexts * len(layers) + rows, contexts * len(other_layers) + columns], -1)
    cells, scores, tables = build_text_cells(dataset), [], []
    for metric in spec.metrics:
        measure, by_run = Measure(metric, spec.distance, spec.comparison), {}
        for run in dataset.runs:
            similarities, by_cell = compare_spaces(
                features,
                requests,
                other_requests,
                run,
                measure,
                cells.get(run),
                pairs.reshape(-1, 2),
            )
            scores.append(label_similarities(similarities, axes, metric=metric, run=run.name))
            by_run[run] = np.split(by_cell[:, None], len(requests))
        for i, context in enumerate(spec.context if cells else ()):
            tables.append(
                build_cell_table(
                    {run: parts[i] for run, parts in by_run.items()},
                    cells,
                    {"layer": layers, "other_layer": other_layers},
                    metric=metric,
                    context=context,
                    other_context=context,
                )
            )
    return AnalysisOutput(scores, tables=tables)
