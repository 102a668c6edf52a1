"""Short runs and text inputs from the demo's story."""

from restabench.paths import get_bundled_directory
from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.inputs import build_text_inputs
from restabench.stimuli.run import Run
from restabench.stimuli.sentences import find_ends_by_punctuation


def build_story(word_count, ending=()):
    """Build a run of the first `word_count` words and then `ending`, with four words per unit."""
    text = (get_bundled_directory("brain") / "demo/part-1.txt").read_text("utf-8")
    words = [*text.split()[:word_count], *ending]
    onsets_s = [index / 2 for index in range(len(words))]
    return Run("story", words, find_ends_by_punctuation(words), ScanSampling(onsets_s, 2))


def build_story_inputs(word_count, *contexts):
    """Build the inputs of every unit of `build_story(word_count)` at each of `contexts`."""
    run = build_story(word_count)
    return [text_input for context in contexts for text_input in build_text_inputs(run, context)]
