import pytest

from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.run import Run
from restabench.stimuli.sentences import find_ends_by_punctuation


@pytest.fixture
def make_run():
    """A function from a text to a run. By default, each scan has two words."""

    def make(text, onsets_s=None, first_scan_s=0.0, tr_s=2.0):
        words = text.split()
        sampling = ScanSampling(onsets_s or range(len(words)), tr_s, first_scan_s)
        return Run("story", words, find_ends_by_punctuation(words), sampling)

    return make
