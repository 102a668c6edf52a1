"""The values of a spec's `kind`."""

from typing import NamedTuple

_RSA = "restabench.analyses.rsa"
_REGRESSION = "restabench.analyses.regression"
_INFLUENCE = "restabench.influence"
_PANELS = "restabench.reports.panels"
_TABLES = "restabench.reports.terminal_tables"
_INFLUENCE_PAGES = f"{_INFLUENCE}.views.pages:build_influence_pages"


class Kind(NamedTuple):
    """One kind of spec. Each field is a `"module:name"` reference, imported when it is needed.

    spec : the subclass of `Spec` that parses it. It is imported when tests are collected.
    analysis : `analyse(spec, dataset, features) -> AnalysisOutput`
    panels : `build_panels(view) -> Iterable[Panel]`, the section of a model's or a dataset's page.
        The default is a table of means, and None leaves the section out.
    comparison : `build_comparison(views) -> Iterable[Panel]`, for the page that compares models
    terminal_table : `tabulate(results) -> TerminalTable`. The default lists every metric, and None
        prints no table.
    standalone_pages : `build_pages([(path, result), ...]) -> Iterable[StandalonePage]`. These
        replace `panels` and `comparison`.
    """

    spec: str
    analysis: str
    panels: str | None = f"{_PANELS}.generic:build_panels"
    comparison: str | None = None
    terminal_table: str | None = f"{_TABLES}:tabulate_metrics"
    standalone_pages: str | None = None


KINDS: dict[str, Kind] = {
    "stability": Kind(
        f"{_RSA}.specs:Stability",
        f"{_RSA}.stability:analyse",
        panels=f"{_PANELS}.stability:build_panels",
        comparison=f"{_PANELS}.stability:build_comparison",
        terminal_table=f"{_TABLES}:tabulate_stability",
    ),
    "cross-model": Kind(
        f"{_RSA}.specs:CrossModel",
        f"{_RSA}.cross_model:analyse",
        panels=f"{_PANELS}.cross_model:build_panels",
        comparison=f"{_PANELS}.cross_model:build_comparison",
        terminal_table=f"{_TABLES}:tabulate_cross_model",
    ),
    "alignment": Kind(
        f"{_RSA}.specs:Alignment",
        f"{_RSA}.alignment:analyse",
        panels=f"{_PANELS}.alignment:build_panels",
        comparison=f"{_PANELS}.alignment:build_comparison",
        terminal_table=f"{_TABLES}:tabulate_alignment",
    ),
    "probe": Kind(
        f"{_REGRESSION}.specs:Probe",
        f"{_REGRESSION}.probe:analyse",
        panels=f"{_PANELS}.regression:build_probe_panels",
        terminal_table=f"{_TABLES}:tabulate_probe",
    ),
    "encoding": Kind(
        f"{_REGRESSION}.specs:Encoding",
        f"{_REGRESSION}.encoding:analyse",
        panels=f"{_PANELS}.regression:build_encoding_panels",
        terminal_table=f"{_TABLES}:tabulate_encoding",
    ),
    "variance-partition": Kind(
        f"{_REGRESSION}.specs:VariancePartition",
        f"{_REGRESSION}.partition:analyse",
        panels=f"{_PANELS}.partition:build_panels",
        terminal_table="restabench.reports.partition_table:tabulate_partition",
    ),
    "brainscore": Kind(f"{_REGRESSION}.specs:BrainScore", f"{_REGRESSION}.brainscore:analyse"),
    "brain-brain": Kind(
        f"{_RSA}.specs:BrainBrain",
        f"{_RSA}.brain_brain:analyse",
        panels=f"{_PANELS}.brain_brain:build_panels",
        terminal_table=f"{_TABLES}:tabulate_brain_brain",
    ),
    # The leaderboard presents these results, both on the site and in the terminal.
    "headline": Kind(
        "restabench.analyses.headline.specs:Headline",
        "restabench.analyses.headline.analysis:analyse",
        panels=None,
        terminal_table=None,
    ),
    "surprisal": Kind(
        "restabench.analyses.surprisal.specs:Surprisal",
        "restabench.analyses.surprisal.analysis:analyse",
        panels=None,
    ),
    "latency": Kind(
        "restabench.analyses.latency.specs:Latency",
        "restabench.analyses.latency.analysis:analyse",
        panels=f"{_PANELS}.latency:build_panels",
        comparison=f"{_PANELS}.latency:build_comparison",
        terminal_table="restabench.reports.latency_table:tabulate_latency",
    ),
    "describe": Kind(
        "restabench.analyses.describe:Describe",
        "restabench.analyses.describe:analyse",
        panels=f"{_PANELS}.describe:build_panels",
    ),
    "influence": Kind(
        f"{_INFLUENCE}.specs:Influence",
        f"{_INFLUENCE}.ratings.analysis:analyse",
        standalone_pages=_INFLUENCE_PAGES,
    ),
    "brain-influence": Kind(
        f"{_INFLUENCE}.specs:BrainInfluence",
        f"{_INFLUENCE}.brain.analysis:analyse",
        terminal_table=None,
        standalone_pages=_INFLUENCE_PAGES,
    ),
}


def get_kind(name: str) -> Kind:
    """Return the kind `name` of a stored result.

    A result of another release can have an unknown kind, which gets the default presentation.
    """
    return KINDS.get(name, Kind(spec="", analysis=""))
