"""The features of models on runs: from the disk cache, or else extracted."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from restabench.devices import select_device
from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.grouping import Extraction, group_extractions, split_group
from restabench.io import cache
from restabench.io.cache import CacheEntry, CacheHeader
from restabench.io.files import compute_digest
from restabench.models.loading import identify_model, load_model
from restabench.models.protocol import EncodedInputs, ModelIdentity
from restabench.registries.families import FAMILIES
from restabench.specs.feature_request import SURPRISAL
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import TextInput
from restabench.versions import get_package_versions

MAX_UNKNOWN_FRACTION = 0.5


class FeatureStore:
    """Extracts and stores features. At most one text model is loaded, on `requested_device`.

    An entry holds each layer as (unit_count, feature_count). Its metadata describes the model, and
    has the number of units with a truncated input (`n_truncated`) or no known word (`n_unknown`).
    """

    def __init__(self, requested_device: str = "auto") -> None:
        self.requested_device = requested_device
        self._identities: dict[ModelCard, ModelIdentity | RestabenchError] = {}
        self._keys: dict[Extraction, str] = {}
        self._text_model: dict[ModelCard, Any] = {}
        self._unit_models: dict[ModelCard, Any] = {}
        # Entries that the disk cache must not hold, or failed to write.
        self._memory_entries: dict[str, CacheEntry] = {}
        self._unavailable_reasons: dict[Extraction, str] = {}

    @cached_property
    def device(self) -> str:
        """The resolved device. Reading it imports torch."""
        return select_device(self.requested_device)

    def identify_model(self, model: ModelChoice) -> ModelIdentity:
        """Fingerprint `model`. A failure is cached too, so that the hub is queried once."""
        if model.card not in self._identities:
            try:
                self._identities[model.card] = identify_model(model)
            except RestabenchError as error:
                self._identities[model.card] = error
        if isinstance(identity := self._identities[model.card], RestabenchError):
            raise identity
        return identity

    def identify_twin(self, model: ModelChoice | None) -> str | None:
        """Return the fingerprint of the untrained twin of `model`, or None if it has no twin."""
        if not (model and model.has_twin):
            return None
        return self.identify_model(model.create_twin()).fingerprint

    def load_model(self, model: ModelChoice) -> Any:
        """Return `model`, loaded. Loading a text model releases the previous one."""
        reads_text = FAMILIES[model.card.family].reads_text
        loaded = self._text_model if reads_text else self._unit_models
        if model.card not in loaded:
            if reads_text:
                loaded.clear()
            loaded[model.card] = load_model(model, self.identify_model(model), self.device)
        return loaded[model.card]

    def get_unavailable_reason(self, extraction: Extraction) -> str | None:
        """Return why the model cannot give the optional `extraction`, once `extract` has tried."""
        return self._unavailable_reasons.get(extraction)

    def needs_forward_pass(self, extraction: Extraction) -> bool:
        """Return whether `extraction` has yet to run a text model.

        Raise if it is unsupported and not optional.
        """
        if reason := _find_unsupported_reason(extraction):
            if not extraction.is_optional:
                raise NotApplicableError(reason)
            self._unavailable_reasons[extraction] = reason
        if extraction in self._unavailable_reasons or not _reads_text(extraction):
            return False
        key = self._get_key(extraction)
        return key not in self._memory_entries and not cache.has_entry(key)

    def extract(
        self, required: Sequence[Extraction], prefetched: Iterable[Extraction] = ()
    ) -> None:
        """Extract and store whichever of `required` are missing, one model at a time.

        Those of `prefetched` that use the same models are extracted too, and share forward passes
        with the others. If they fail separately, the error is left to the job that requires them.
        """
        missing = [extraction for extraction in required if self.needs_forward_pass(extraction)]
        by_model: dict[ModelCard, list[Extraction]] = {e.model.card: [] for e in missing}
        for extraction in [*missing, *prefetched]:
            if extraction.model.card in by_model and not _find_unsupported_reason(extraction):
                by_model[extraction.model.card].append(extraction)
        for extractions in by_model.values():
            self._extract_groups(group_extractions(extractions), set(missing))

    def load_header(self, extraction: Extraction) -> CacheHeader:
        """Return the layer names and the metadata of `extraction`, without reading its arrays."""
        if _reads_text(extraction) and (header := cache.load_header(self._get_key(extraction))):
            return header
        entry = self.load_entry(extraction)
        return CacheHeader(list(entry.arrays), entry.metadata)

    def load_entry(self, extraction: Extraction, layers: Sequence[str] | None = None) -> CacheEntry:
        """Return the `layers` of `extraction`, by default all.

        If they were evicted or damaged, they are extracted again.
        """
        self.extract([extraction])
        if reason := self.get_unavailable_reason(extraction):
            raise NotApplicableError(reason)
        if _reads_text(extraction):
            key = self._get_key(extraction)
            arrays, metadata = (
                self._memory_entries.get(key)
                or cache.load_entry(key, layers)
                or self._run_model({key: extraction})[key]
            )
        else:  # these features are as fast to compute as to read
            model = self.load_model(extraction.model)
            arrays, metadata = (
                model.encode_units(extraction.run, extraction.context),
                model.metadata,
            )
        return CacheEntry({layer: arrays[layer] for layer in layers or arrays}, metadata)

    def close(self) -> None:
        """Release the models, and the entries that are not on disk."""
        for mapping in (self._text_model, self._unit_models, self._memory_entries):
            mapping.clear()

    @cached_property
    def _package_versions(self) -> dict[str, str]:
        return get_package_versions("torch", "transformers")

    def _get_key(self, extraction: Extraction) -> str:
        if extraction not in self._keys:
            fingerprint = self.identify_model(extraction.model).fingerprint
            setup = compute_digest("features", fingerprint, self._package_versions, self.device)
            parts = [setup, extraction.effective_pooling, extraction.build_inputs()]
            if longer_inputs := extraction.build_longer_inputs():
                parts.append(longer_inputs)
            self._keys[extraction] = compute_digest(*parts)
        return self._keys[extraction]

    def _extract_groups(
        self, groups: Sequence[Sequence[Extraction]], required: set[Extraction]
    ) -> None:
        """Raise the errors of `required` only. A failed group is split, to find which those are."""
        for group, next_group in zip(groups, [*groups[1:], []], strict=True):
            try:
                self._extract_group(group, next_group)
                continue
            except Exception as error:  # a user's model may raise anything
                # Splitting would repeat a failed load for each part.
                is_loaded = group[0].model.card in self._text_model
                parts = split_group(group) if is_loaded else [group]
                if len(parts) == 1:
                    if isinstance(error, NotApplicableError):
                        self._unavailable_reasons |= {e: str(error) for e in group if e.is_optional}
                    if any(e in required and e not in self._unavailable_reasons for e in group):
                        raise
                    continue
            # Outside the handler, whose traceback holds the tensors of the failed batch.
            self._extract_groups(parts, required)

    def _extract_group(self, group: Sequence[Extraction], next_group: Sequence[Extraction]) -> None:
        """Extract `group` in one call, except for what another process has extracted."""
        fingerprint = self.identify_model(group[0].model).fingerprint
        with ExitStack() as stack:
            # In one order in every process, so that no two wait for each other.
            for words in sorted({tuple(run.words) for run in {e.run for e in group}}):
                stack.enter_context(cache.acquire_lock(["extraction", fingerprint, words]))
            if missing := {self._get_key(e): e for e in group if self.needs_forward_pass(e)}:
                pending = filter(self.needs_forward_pass, next_group)
                self._run_model(missing, [item for e in pending for item in e.build_inputs()])

    def _run_model(
        self, extractions: dict[str, Extraction], next_inputs: Sequence[TextInput] = ()
    ) -> dict[str, CacheEntry]:
        """Encode `extractions`, which are indexed by key, in one call. Store and return them."""
        from restabench.extraction.executor import encode_inputs

        group = list(extractions.values())
        choice, runs = group[0].model, list(dict.fromkeys(e.run for e in group))
        model = self.load_model(choice)
        encoded = encode_inputs(
            model,
            inputs=[item for e in group for item in e.build_inputs()],
            pooling=[e.effective_pooling for e in group for _ in e.run.units],
            label=f"{choice.name}: {runs[0].name if len(runs) == 1 else f'{len(runs)} runs'}",
            longer_inputs=[item for e in group for item in e.build_longer_inputs()],
            next_inputs=next_inputs,
        )
        entries, start = {}, 0
        for key, extraction in extractions.items():
            rows = slice(start, start + len(extraction.run.units))
            entries[key] = _build_entry(encoded, rows, extraction, model.metadata)
            if self.identify_model(choice).is_cacheable:
                cache.save_entry(key, entries[key])
            if not cache.has_entry(key):
                self._memory_entries[key] = entries[key]
            start = rows.stop
        return entries


def _reads_text(extraction: Extraction) -> bool:
    return FAMILIES[extraction.model.card.family].reads_text


def _find_unsupported_reason(extraction: Extraction) -> str | None:
    """Say why the model's family cannot give `extraction`, if that is known without loading it."""
    model, family = extraction.model, FAMILIES[extraction.model.card.family]
    if extraction.pooling == SURPRISAL and not family.has_surprisal:
        return f"{model.name} gives no probabilities, so no surprisal"
    if extraction.positions_of is not None and not family.has_position_ids:
        return f"{model.name} takes no position ids"
    if extraction.perturbation and not family.reads_text and model.card.role != "control":
        return f"{model.name} has vectors for the original text only"
    return None


def _build_entry(
    encoded: EncodedInputs, rows: slice, extraction: Extraction, metadata: dict[str, Any]
) -> CacheEntry:
    """Check the `rows` of `encoded`, which belong to `extraction`, and add their counts."""
    model_name = extraction.model.name
    layers = {layer: vectors[rows] for layer, vectors in encoded.vectors.items()}
    for layer, vectors in layers.items():
        if not np.isfinite(vectors).all():
            raise RestabenchError(
                f"{model_name} gives NaN or infinite values at layer {layer}. "
                "Check its weights; in float16, try bfloat16 or float32."
            )
    counts = {"n_truncated": int(encoded.truncated[rows].sum())}
    if encoded.unknown is not None:
        counts["n_unknown"] = int(encoded.unknown[rows].sum())
        if (fraction := encoded.unknown[rows].mean()) > MAX_UNKNOWN_FRACTION:
            raise RestabenchError(
                f"{model_name} knows no word of {fraction:.0%} of the units of "
                f"{extraction.run.name!r}. Use vectors for the language of the text."
            )
    return CacheEntry(layers, {**metadata, **counts})
