"""The input text of a model for each unit: the unit's words, preceded by their context."""

import random
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # spec parsing imports this module, and must not import NumPy
    from restabench.stimuli.run import Run, Unit

Context = int | Literal["all"]
Perturbation = Literal["shuffle-context", "swap-context", "drop-punctuation"]


class _UnspacedText(str):
    """Text in which spaces do not delimit all words, so that it has to record them."""

    context_words: Sequence[str]
    unit_words: Sequence[str]


class TextInput(NamedTuple):
    """The input for one unit.

    Attributes
    ----------
    text : the context, followed by the unit
    unit_start : the index of the unit's first character in `text`
    is_rolling : whether `text` is the whole run up to the unit. Such inputs are truncated in
        strides if they are too long, so that consecutive inputs share a prefix.
    """

    text: str
    unit_start: int
    is_rolling: bool = False

    def split_words(self) -> tuple[list[str], list[str]]:
        """Return the words of the context and those of the unit, for word-level models."""
        if isinstance(self.text, _UnspacedText):
            context, unit = " ".join(self.text.context_words), " ".join(self.text.unit_words)
        else:
            context, unit = self.text[: self.unit_start], self.text[self.unit_start :]
        return context.split(), unit.split()


def build_text_inputs(
    run: Run, context: Context, perturbation: Perturbation | None = None
) -> list[TextInput]:
    """Build one input for each unit of `run`. Context never crosses the start of a passage.

    Parameters
    ----------
    run : the words and units
    context : 0 for the unit alone, "all" for the run so far, or else a number of sentences,
        including the one in which the unit starts
    perturbation : the transformation to apply to the words, if any
    """
    from restabench.stimuli import spacing  # imports `regex`, which spec parsing does not need

    is_cjk = spacing.is_mostly_cjk(run.words)
    pieces = spacing.add_separators(run.words, is_cjk)
    bare_words = [word.lstrip() for word in run.words]
    is_spaced = "".join(pieces) == " ".join(bare_words)
    words = bare_words if is_spaced else list(run.words)
    inputs = []
    for unit, passage_start in zip(run.units, run.passage_starts, strict=True):
        start = max(run.units[passage_start].start, _find_context_start(run, unit, context))
        context_words = words[start : unit.start]
        unit_words = words[unit.start : unit.stop]
        if perturbation == "shuffle-context":
            random.Random(unit.start).shuffle(context_words)
        elif perturbation == "swap-context":
            context_words = _get_distant_words(words, unit, len(context_words))
        elif perturbation == "drop-punctuation":
            context_words = _drop_punctuation(context_words)
            # A unit that has only punctuation keeps it, because every unit needs a token.
            unit_words = _drop_punctuation(unit_words) or unit_words
        if is_spaced:
            text, unit_text = " ".join(context_words + unit_words), " ".join(unit_words)
        else:
            text = _UnspacedText(
                spacing.join_words(context_words + unit_words, is_cjk)
                if perturbation
                else "".join(pieces[start : unit.stop]).lstrip()
            )
            text.context_words, text.unit_words = context_words, unit_words
            unit_text = spacing.join_words(unit_words, is_cjk)
        unit_start = len(text) - len(unit_text)
        inputs.append(TextInput(text, unit_start, is_rolling=context == "all"))
    return inputs


def strip_punctuation(word: str) -> str:
    """Strip punctuation, symbols and spaces from both ends of `word`. "don't" is unchanged."""
    marks = [character for character in word if unicodedata.category(character)[0] in "PS"]
    return word.strip(" " + "".join(marks))


def _find_context_start(run: Run, unit: Unit, context: Context) -> int:
    """Return the index of the first word of the context, ignoring passages."""
    if context == "all":
        return 0
    if context == 0:
        return unit.start
    sentence_index = bisect_right(run.sentence_starts, unit.start) - 1
    return run.sentence_starts[max(0, sentence_index - (context - 1))]


def _get_distant_words(words: Sequence[str], unit: Unit, word_count: int) -> list[str]:
    """Return the `word_count` words that end half a run after `unit` starts, wrapping around."""
    stop = unit.start + len(words) // 2
    return [words[index % len(words)] for index in range(stop - word_count, stop)]


def _drop_punctuation(words: list[str]) -> list[str]:
    return [stripped for word in words if (stripped := strip_punctuation(word))]
