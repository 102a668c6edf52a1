"""Feature extraction through the feature store, as the evaluator does it."""

from restabench.extraction.feature_store import Extraction, FeatureStore


def extract_features(model, run, context, **options):
    """Return a `CacheEntry` with the layers of the `ModelChoice` on `run`, and their metadata.

    `options` are the `pooling` and the `perturbation`.
    """
    return FeatureStore("cpu").load_entry(Extraction(model, run, context, **options))
