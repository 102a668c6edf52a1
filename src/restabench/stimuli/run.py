"""A run: the words of one continuous recording, divided into units by its sampling."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from restabench.errors import RestabenchError
from restabench.sampling.schemes import Sampling, TrialSampling
from restabench.stimuli.sentences import find_ends_by_punctuation, is_punctuated
from restabench.stimuli.spacing import split_words

SENTENCE_END = "sentence-end"


class Unit(NamedTuple):
    """The words `start:stop` of a run, which fall into one `row`: a scan or a trial."""

    row: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Run:
    """Words in presentation order. `sentence_ends` and each annotation have one flag per word."""

    name: str
    words: Sequence[str]
    sentence_ends: Sequence[bool]
    sampling: Sampling
    annotations: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    language: str = "en"

    @cached_property
    def units(self) -> list[Unit]:
        """One unit for each row that has words."""
        units, start = [], 0
        for row, members in groupby(self.sampling.word_rows):
            stop = start + len(list(members))
            units.append(Unit(row, start, stop))
            start = stop
        return units

    @cached_property
    def sentence_starts(self) -> list[int]:
        """The index of each sentence's first word."""
        return [0] + [i + 1 for i, is_end in enumerate(self.sentence_ends[:-1]) if is_end]

    @cached_property
    def passage_starts(self) -> list[int]:
        """For each unit, the index of the first unit of its passage."""
        passages = self.sampling.passages or [0] * len(self.units)
        first_units: dict[int, int] = {}
        return [first_units.setdefault(passage, i) for i, passage in enumerate(passages)]

    @cached_property
    def segments(self) -> dict[str, list[bool]]:
        """For each segment, whether each unit belongs to it."""
        return {
            name: [any(flags[unit.start : unit.stop]) for unit in self.units]
            for name, flags in {SENTENCE_END: self.sentence_ends, **self.annotations}.items()
        }

    @cached_property
    def word_rates(self) -> dict[int, tuple[int, int]]:
        """The word count and the alphanumeric character count of each row that has words."""
        return {
            row: (stop - start, sum(map(str.isalnum, "".join(self.words[start:stop]))))
            for row, start, stop in self.units
        }


def build_trial_run(
    name: str,
    texts: Sequence[str],
    passages: Sequence[Hashable | None] | None = None,
    annotations: Mapping[str, Sequence[bool]] | None = None,
) -> Run:
    """Build a run with one unit for each trial.

    Parameters
    ----------
    name : the name of the run
    texts : the text of each trial
    passages : the passage label of each trial. The trials of a passage must be contiguous.
        A trial without a label is a passage by itself.
    annotations : for each segment, one flag per trial
    """
    trials = [split_words(unicodedata.normalize("NFC", text)) for text in texts]
    if [] in trials:
        raise RestabenchError(f"row {trials.index([]) + 1} has no text. Fill it in, or remove it.")
    passage_indices = _index_passages([None] * len(trials) if passages is None else passages)
    sampling = TrialSampling([len(trial) for trial in trials], passage_indices)
    words = [word for trial in trials for word in trial]
    sentence_ends, has_punctuation = find_ends_by_punctuation(words), is_punctuated(words)
    for i, stop in enumerate(accumulate(sampling.word_counts)):
        ends_passage = i + 1 == len(trials) or passage_indices[i + 1] != passage_indices[i]
        # Without punctuation, a trial of several words counts as a sentence.
        sentence_ends[stop - 1] |= ends_passage or (not has_punctuation and len(trials[i]) > 1)
    word_annotations = {
        label: [bool(flags[row]) for row in sampling.word_rows]
        for label, flags in (annotations or {}).items()
    }
    return Run(name, words, sentence_ends, sampling, word_annotations)


def _index_passages(labels: Sequence[Hashable | None]) -> list[int]:
    indices: list[int] = []
    seen_labels = set()
    for i, label in enumerate(labels):
        has_label = label not in (None, "")
        continues = i > 0 and has_label and label == labels[i - 1]
        if has_label and not continues and label in seen_labels:
            raise RestabenchError(
                f"row {i + 1} goes back to passage {label!r} after another. "
                "Make each passage's rows contiguous."
            )
        seen_labels.add(label)
        indices.append(indices[-1] + (not continues) if indices else 0)
    return indices
