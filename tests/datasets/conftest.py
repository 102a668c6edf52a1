import numpy as np
import pytest
from support import lab
from support.published import get_demo_words


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The working directory, with 400 words over 200 s and two subjects of 104 scans x 6 voxels."""
    lab.write_words(tmp_path / "words.tsv", get_demo_words(400), np.arange(400) / 2)
    for i in (1, 2):
        np.save(tmp_path / f"s{i}.npy", np.random.default_rng(i).normal(size=(104, 6)))
    monkeypatch.chdir(tmp_path)
    return tmp_path
