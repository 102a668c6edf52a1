"""The values of a dataset card's `kind`."""

from typing import NamedTuple


class DatasetKind(NamedTuple):
    """One kind of dataset.

    card : the schema of its card
    load : `load(file)`, which returns the dataset that analyses receive
    validate : `validate(file) -> int`, which prints a summary for `restabench validate`
    mismatch : completes "NAME ...", for a spec that does not read this kind
    """

    card: str
    load: str
    validate: str
    mismatch: str


RECORDINGS = DatasetKind(
    "restabench.specs.dataset_card:DatasetCard",
    "restabench.datasets.loading:load_dataset",
    "restabench.cli.datasets:validate_dataset",
    "has no ratings: see `brain-influence`",
)

DATASET_KINDS: dict[str, DatasetKind] = {
    "timecourse": RECORDINGS,
    "trials": RECORDINGS,
    "epochs": RECORDINGS,
    "reviews": DatasetKind(
        "restabench.influence.specs:ReviewCard",
        "restabench.influence.ratings.analysis:load_review_dataset",
        "restabench.cli.influence:validate_reviews",
        "holds rated reviews: see `influence`",
    ),
}
