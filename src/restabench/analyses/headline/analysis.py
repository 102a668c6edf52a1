"""The `headline` kind: the leaderboard's scores, with p-values and the tables for intervals."""

from restabench.analyses.headline.gain import score_gain
from restabench.analyses.headline.residual import score_residual
from restabench.analyses.headline.rsa import score_rsa
from restabench.analyses.headline.specs import Headline
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import resolve_regions
from restabench.analyses.responses import Responses
from restabench.analyses.selection import MIN_RSA_COLUMNS
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.feature_set import FeatureSet

_SCORERS = {"rsa_residual": score_residual, "rsa_lag": score_rsa, "gain": score_gain}


def analyse(spec: Headline, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Score `features` on the headline region of `dataset`, choosing among the layers of `spec`."""
    headline = dataset.settings.headline
    responses = Responses(dataset, spec.cleaning, features.device)
    regions = resolve_regions(responses, [headline.region])
    if len(regions) > 1:
        raise RestabenchError(f"{dataset.name}: the card's headline must name one region.")
    has_rsa = any(len(subject.regions) >= MIN_RSA_COLUMNS for subject in dataset.subjects)
    metrics = [m for m in _SCORERS if m in spec.metrics and (has_rsa or m != "rsa_lag")]
    if not metrics:
        raise NotApplicableError(f"{dataset.name} has one column, which has no rsa_lag")
    outputs = [_SCORERS[metric](spec, responses, features, regions) for metric in metrics]
    details = {
        "metric": headline.metric if headline.metric in metrics else metrics[0],
        "region": headline.region,
        "tables": {metric: table for output in outputs for metric, table in output.details.items()},
    }
    scores = [array for output in outputs for array in output.scores]
    return AnalysisOutput(scores, details, notes=[n for output in outputs for n in output.notes])
