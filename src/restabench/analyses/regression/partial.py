"""`r_partial` of the `encoding` kind, on the rows, nuisance and prewhitening of `rsa_residual`."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from restabench.analyses.regression.alpha_groups import RegionSet, split_regions
from restabench.analyses.regression.cohorts import build_folds
from restabench.analyses.regression.collector import ScoreCollector
from restabench.analyses.regression.columns import ColumnLayout
from restabench.analyses.regression.designs import (
    DeviceDesignCache,
    LayerFeatures,
    load_layer_features,
)
from restabench.analyses.regression.specs import Encoding
from restabench.analyses.regression.voxel_maps import VoxelMaps
from restabench.analyses.residuals import ResidualRows, ResidualTarget
from restabench.analyses.responses import Regions
from restabench.extraction.feature_set import FeatureSet
from restabench.results.cell_tables import CellTable
from restabench.results.scores import Axes
from restabench.stats.folds import Fold
from restabench.stats.partial import PartialCorrelation
from restabench.stats.residual_space import ResidualSpace
from restabench.stats.ridge import Design, Target
from restabench.stats.signals import select_columns

_UNDEFINED_REASON = "the nuisance explains the features or columns here, or rows are too few"
# A feature that keeps less than this fraction of its norm is rounding error.
_MIN_RESIDUAL_NORM = 1e-4


def score_r_partial(
    spec: Encoding,
    rows: ResidualRows,
    features: FeatureSet,
    regions: Regions,
    maps: VoxelMaps | None,
) -> tuple[xr.DataArray, CellTable]:
    """Score each context and layer of `spec` in `features` on `rows`, in each of `regions`.

    The scores of a group response have no subject. `maps` receives those of each voxel.
    """
    targets = rows.list_targets()
    layer_names = features.get_layer_names(spec.build_request(spec.context[0]))
    axes: Axes = {"context": spec.context, "layer": layer_names, "metric": ["r_partial"]}
    block_sizes, is_group = np.bincount(rows.blocks), targets[0].name is None
    collector = ScoreCollector(
        rows.responses, {**axes, "region": list(regions)}, block_sizes, maps, is_group
    )
    column_count = max(len(subject.regions) for subject in rows.dataset.subjects)
    if column_count > (spec.r_partial_max_columns or column_count):
        return collector.build_scores(
            f"a subject has {column_count} columns: raise r_partial_max_columns to compute this"
        )
    for context in spec.context:
        layers = load_layer_features(features, spec.build_request(context), rows.runs)
        for group in _group_targets(targets):
            if (folds := build_target_folds(group[0])) is None:
                continue
            space = group[0].build_space(group[0].load_responses())
            batches = [
                batch
                for target in group
                for region_set in split_regions(rows.dataset, regions, spec.alpha)
                if (batch := _build_batch(target, space, region_set))
            ]
            blocks = rows.blocks[group[0].indices]
            correlation = PartialCorrelation(space.basis, folds, blocks, len(block_sizes))
            designs = (_build_design(group[0], space, layer) for layer in layers.values())
            for i, index, terms in correlation.fit_ridge(designs, [t for t, _ in batches]):
                layout = batches[index][1]
                labels = {"context": context, "layer": layer_names[i]}
                collector.add_terms(labels, layout, blocks, [terms])
    return collector.build_scores(_UNDEFINED_REASON)


def build_target_folds(target: ResidualTarget) -> list[Fold] | None:
    """Split the rows of `target` into outer folds. Return None if they are too few."""
    rows, timelines, start = target.rows, {}, 0
    for run, timeline in zip(rows.runs, rows.timelines, strict=True):
        indices = target.indices - start
        if len(indices := indices[(indices >= 0) & (indices < len(timeline.rows))]):
            timelines[run] = timeline.select(indices)
        start += len(timeline.rows)
    return build_folds(timelines, rows.responses.device)


def residualize_design(space: ResidualSpace, design: Tensor) -> Tensor:
    """Residualize `design`, (row_count, feature_count), in `space`.

    A feature that the nuisance explains becomes exactly zero. Otherwise the prediction from its
    rounding errors would be scaled to unit variance.
    """
    residuals = space.residualize(design)
    norms, original_norms = (torch.linalg.vecdot(x, x, dim=0).sqrt() for x in (residuals, design))
    return residuals.mul_(norms > _MIN_RESIDUAL_NORM * original_norms)


def _group_targets(targets: Sequence[ResidualTarget]) -> list[list[ResidualTarget]]:
    """Group the `targets` that have one residual design: trials, on the same rows."""
    if targets[0].rows.runs[0].sampling.has_delays:
        return [[target] for target in targets]  # each has its own prewhitening
    groups: dict[bytes, list[ResidualTarget]] = {}
    for target in targets:
        groups.setdefault(target.indices.tobytes(), []).append(target)
    return list(groups.values())


def _build_design(target: ResidualTarget, space: ResidualSpace, layer: LayerFeatures) -> Design:
    rows, responses = target.rows, target.rows.responses
    design = rows.build_design(layer.by_run).index_select(0, responses.to_tensor(target.indices))
    # The nuisance also depends on the language, and the delays on the duration of a row.
    settings = rows.dataset.settings.language, rows.runs[0].sampling.row_duration_s
    key = "residual", responses.cache_key, settings, target.name, layer.digest
    return Design(residualize_design(space, design), cache=DeviceDesignCache(key))


def _build_batch(
    target: ResidualTarget, space: ResidualSpace, region_set: RegionSet
) -> tuple[Target, ColumnLayout] | None:
    responses, subject = target.rows.responses, target.subjects[0]
    all_voxels = np.arange(len(subject.regions))
    if not len(voxels := region_set.select_voxels(subject, all_voxels)):
        return None

    def build_target(columns: np.ndarray) -> Target:
        def load_residuals() -> Tensor:
            y = select_columns(target.load_responses(), responses.to_tensor(columns))
            return space.residualize(y)

        groups = region_set.assign_groups(subject, columns)
        is_small = len(columns) < len(target.indices)
        load = functools.cache(load_residuals) if is_small else load_residuals
        group_count = int(groups.max()) + 1
        return Target(
            load,
            space.basis.float(),
            responses.to_tensor(groups),
            group_count=group_count,
            key=(target.name, groups.tobytes(), columns.tobytes()),
        )

    ridge_target = build_target(voxels)
    if len(tuning_voxels := region_set.select_tuning_voxels(subject, all_voxels)) != len(voxels):
        ridge_target.tuning_target = build_target(tuning_voxels)
    layout = ColumnLayout(
        {subject: voxels}, region_set.regions, responses.device, target.name is None
    )
    return ridge_target, layout
