"""Each channel's `r_partial`: at the peak time for the maps, and in full in a side file."""

import io
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from restabench.analyses.residuals import ResidualTarget
from restabench.datasets.channels import EpochAxes
from restabench.results.scores import Axes

SIDE_FILE_NAME = "channels.npz"


def describe_channel_maps(
    targets: Sequence[ResidualTarget], scores: np.ndarray, curves: np.ndarray, axes: Axes
) -> dict[str, Any]:
    """Describe the channels, and each candidate's map at its peak time, for a result's details.

    Parameters
    ----------
    targets : their channels are concatenated
    scores : (candidate_count, channel_count, time_count)
    curves : (candidate_count, time_count), whose maxima select the times
    axes : the labels of `context`, `layer` and `delay_s`
    """
    maps = []
    candidates = product(axes["context"], axes["layer"])
    for (context, layer), by_channel, curve in zip(candidates, scores, curves, strict=True):
        if not np.isnan(curve).all():
            peak = int(np.nanargmax(curve))
            values = [None if np.isnan(r) else round(r, 4) for r in by_channel[:, peak].tolist()]
            labels = {"context": context, "layer": layer, "delay_s": axes["delay_s"][peak]}
            maps.append(labels | {"values": values})
    return {"channels": _list_channels(targets), "channel_maps": maps}


def serialize_channel_scores(
    targets: Sequence[ResidualTarget], scores: np.ndarray, axes: Axes
) -> bytes:
    """Serialize `scores` with their labels. The parameters are as in `describe_channel_maps`."""
    channels, file = _list_channels(targets), io.BytesIO()
    np.savez(
        file,
        r_partial=scores.reshape(len(axes["context"]), len(axes["layer"]), *scores.shape[1:]),
        context=list(map(str, axes["context"])),
        layer=axes["layer"],
        subject=[name or "" for name in channels["subjects"]],
        channel=channels["names"],
        delay_s=axes["delay_s"],
    )
    return file.getvalue()


def _list_channels(targets: Sequence[ResidualTarget]) -> dict[str, list[Any]]:
    """List the subject, the name, the position and its space, for each channel of `targets`."""
    channels: dict[str, list[Any]] = {"subjects": [], "names": [], "positions_mm": [], "spaces": []}
    for target in targets:
        all_axes = [axes for subject in target.subjects if (axes := subject.epoch_axes)]
        for name in all_axes[0].channel_names:
            position_mm, space = _find_position(all_axes, name)
            for values, value in zip(
                channels.values(), (target.name, name, position_mm, space), strict=True
            ):
                values.append(value)
    return channels


def _find_position(all_axes: Sequence[EpochAxes], name: str) -> tuple[Any, str | None]:
    """Return the position of the channel `name` in the first of `all_axes` that has one."""
    for axes in all_axes:
        if name in axes.positions_mm:
            return axes.positions_mm[name], axes.space
    return None, None
