"""The description of a figure, from which it is drawn as SVG, as a file or on a user's axes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from restabench.io.files import compute_digest
from restabench.reports.figures.layout import Layout


@dataclass(frozen=True, eq=False)
class Chart:
    """Everything that determines a figure. Creating one draws nothing.

    Attributes
    ----------
    title : drawn above the axes, and the figure's accessible name
    layout : the geometry, the legend and the colorbar
    plot : a module-level function, called as `plot(ax, *arguments)`
    arguments : JSON values, named tuples and NumPy arrays
    """

    title: str
    layout: Layout
    plot: Callable[..., Any]
    arguments: Sequence[Any]

    def compute_digest(self) -> str:
        """Hash the chart's content."""
        content = [self.title, self.layout, self.arguments]
        data = json.dumps(content, default=lambda array: array.tolist())
        return compute_digest(self.plot.__module__, self.plot.__qualname__, data)
