"""The `describe` kind: a dataset's counts, as in the paper's Table 2, and its timing."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from restabench.analyses.output import AnalysisOutput
from restabench.analyses.specs import DatasetRecord, Scope, Spec
from restabench.stimuli.inputs import strip_punctuation

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset
    from restabench.extraction.feature_set import FeatureSet
    from restabench.stimuli.run import Run


class Describe(Spec):
    """A dataset's counts for each run, as in the paper's Table 2, and its estimated timing."""

    scope: ClassVar[Scope] = "dataset"
    uses_torch: ClassVar[bool] = False

    kind: Literal["describe"]

    @property
    def reported_metrics(self) -> list[str]:
        return ["n_words", "n_unique_words", "n_sentences", "words_per_sentence", "n_units"]

    def describe_dataset(self, dataset: Dataset) -> DatasetRecord:
        record = super().describe_dataset(dataset)
        # The estimates are part of the result's key, so that a corrected card replaces them.
        return record._replace(settings={**record.settings, **_describe_timing(dataset)})


def analyse(spec: Describe, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Count the words, sentences and units in each run of `dataset`. `features` is empty."""
    # Collection imports this module for its spec, and must not import xarray.
    from restabench.results.scores import build_scores

    axes = {"run": [run.name for run in dataset.runs], "metric": spec.reported_metrics}
    scores = build_scores([_count_text(run) for run in dataset.runs], axes)
    return AnalysisOutput([scores], _describe_timing(dataset))


def _describe_timing(dataset: Dataset) -> dict[str, Any]:
    from restabench.datasets.timing import estimate_timing

    rows = [
        {
            "run": estimate.run,
            "lag_s": estimate.fit.lag_s,
            "tr_s": round(estimate.fit.tr_s, 3),
            "stated_tr_s": estimate.stated_tr_s,
            "orientation": "transposed" if estimate.is_transposed else "as stated",
            "z": round(estimate.fit.z, 1),
            "verdict": estimate.verdict,
        }
        for estimate in estimate_timing(dataset)
    ]
    return {"timing": rows} if rows else {}


def _count_text(run: Run) -> list[float]:
    word_count, sentence_count = len(run.words), len(run.sentence_starts)
    unique_count = len({strip_punctuation(word).lower() for word in run.words} - {""})
    return [word_count, unique_count, sentence_count, word_count / sentence_count, len(run.units)]
