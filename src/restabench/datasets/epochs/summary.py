"""What `restabench validate` prints about epochs."""

from collections.abc import Iterator

from restabench.datasets.channels import select_window
from restabench.datasets.dataset import Dataset
from restabench.errors import format_names


def describe_epochs(dataset: Dataset) -> Iterator[str]:
    """Yield lines on the times and channels of `dataset`, or none if it has no epochs."""
    if not (times_s := dataset.times_s):
        return
    yield f"{len(times_s):,} times, from {times_s[0]:g} s to {times_s[-1]:g} s"
    window_s = times_s[select_window(times_s, dataset.settings.window_s, dataset.name)]
    yield f"Specs other than latency read their mean from {window_s[0]:g} s to {window_s[-1]:g} s."
    all_axes = [subject.epoch_axes for subject in dataset.subjects if subject.epoch_axes]
    names = list(dict.fromkeys(name for axes in all_axes for name in axes.channel_names))
    yield f"Channels: {format_names(names)}"
    if not any(axes.positions_mm for axes in all_axes):
        yield "No channel has a position, so there are no maps. See 'montage' under 'epochs'."
