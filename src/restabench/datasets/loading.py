"""Building a `Dataset` from a card."""

from restabench.datasets.covariates import encode_covariates
from restabench.datasets.dataset import Dataset
from restabench.datasets.response_store import MAX_READER_THREADS, ResponseStore
from restabench.datasets.source import DatasetSource
from restabench.io.files import compute_digest
from restabench.paths import format_path
from restabench.registries.lazy import import_object
from restabench.registries.readers import EPOCH_FILES_READER, LONG_TABLE_READER, READERS
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard


def load_dataset(file: DatasetFile) -> Dataset:
    """Read the text of the dataset whose card is `file`. Responses are read on first use."""
    card = file.card
    source: DatasetSource = import_object(_select_reader(card))(file)
    store = ResponseStore(
        runs=source.runs,
        sources=source.subjects,
        origin=format_path(file.path),
        subject_names=card.subjects,
        region_names=card.regions if isinstance(card.regions, list) else None,
        cache_key=compute_digest(card.model_dump(mode="json")),
        window_s=card.window_s,
        # Epochs are large, and MNE's log level is global.
        max_threads=1 if card.kind == "epochs" else MAX_READER_THREADS,
    )
    return Dataset(
        settings=card.settings,
        response_store=store,
        text_notes=list(source.notes),
        responses_missing=source.responses_missing,
        fold_groups=source.fold_groups,
        covariates=encode_covariates(card.covariates, source.covariates, source.runs, store.origin),
    )


def _select_reader(card: DatasetCard) -> str:
    if card.long_table:
        return LONG_TABLE_READER
    if card.kind == "epochs" and card.reader == "files":
        return EPOCH_FILES_READER
    return READERS[card.reader].read
