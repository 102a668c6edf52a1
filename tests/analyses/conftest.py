import numpy as np
import pytest
from support.simulated import Scorer, replace_responses, write_timecourse

import restabench


@pytest.fixture(scope="session")
def score(tmp_path_factory):
    return Scorer(tmp_path_factory.mktemp("specs"))


@pytest.fixture(scope="session")
def noise_study(tmp_path_factory):
    """The card of five subjects and two runs, whose voxels follow the white-noise control."""
    return write_timecourse(
        tmp_path_factory.mktemp("noise-study"),
        subject_count=5,
        run_count=2,
        voxel_count=60,
        source_count=768,
        strength=2,
        regions=["A"] * 20 + ["B"] * 39 + ["single"],
    )


@pytest.fixture(scope="session")
def layer_study(tiny_model, tmp_path_factory):
    """The card of a study whose region `tuned` follows the tiny model's L1. `untuned` is noise."""
    regions = ["tuned"] * 32 + ["untuned"] * 96
    directory = tmp_path_factory.mktemp("layer-study")
    card = write_timecourse(directory, run_count=3, voxel_count=128, regions=regions)
    signals = {
        run: np.pad(layers["L1"] / layers["L1"].std(0), [(0, 0), (0, 96)])
        for run, layers in restabench.represent(tiny_model, card).items()
    }
    replace_responses(card, signals)
    return card
