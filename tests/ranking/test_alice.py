"""The ranking on real fMRI: GPT-2 is significant, and null models are not."""

import numpy as np
import pytest
import torch
from support.reports import generate_slow_noise, run_specs
from support.simulated import load_card

import restabench
from restabench.analyses.brain_rdms import load_normalized_rdms
from restabench.analyses.normalization import Measure, Normalization, load_cells
from restabench.analyses.rdm_batches import RdmBatch, find_cohorts
from restabench.analyses.responses import Responses
from restabench.ranking.leaderboard import build_leaderboards
from restabench.results.intervals import BlockScores
from restabench.results.serialization import read_results
from restabench.sampling.timeline import FOLD_COUNT
from restabench.stats.cells import score_held_out_cells, select_layers
from restabench.stats.rdm import compute_layer_rdms

NULL_MODEL_COUNT = 200
MAX_FALSE_POSITIVE_RATE = 0.08
MIN_SHIFT_SCANS = 30
EACH_NULL_TYPE = pytest.mark.parametrize("null_type", ["white", "slow", "shifted"])


@pytest.fixture(scope="module")
def card(reference_alice):
    return str(reference_alice)


@pytest.fixture(scope="module")
def dataset(card):
    return load_card(card)


@pytest.fixture(scope="module")
def gpt2_layers(card):
    return restabench.represent("gpt2", card)["story"]


@pytest.fixture(scope="module")
def score_rsa_lag(dataset):
    """A function from layers to their `BlockScores`, without the cost of a whole headline."""
    responses, (run,) = Responses(dataset, "cosine", "cpu"), dataset.runs
    normalization = Normalization(responses, run, Measure("rsa_lag"))
    (cohort,), cells = find_cohorts(responses, run), load_cells(responses)[run]
    cell_folds = torch.as_tensor(cells.blocks * FOLD_COUNT // (cells.blocks.max() + 1))
    brain_rdms, _ = load_normalized_rdms(normalization, RdmBatch(cohort, slice(None), (None,)))
    brain_values, units = brain_rdms.reshape(-1).values, responses.get_valid_units(run).indices

    def score_layers(layers):
        spaces = (torch.from_numpy(vectors)[units] for vectors in layers.values())
        model_rdms = compute_layer_rdms(spaces, normalization.measure.config)
        model_values = normalization.normalizer.normalize_rdms(model_rdms).values
        scores = normalization.layout.compute_products(brain_values, model_values)
        selected_layers = select_layers(scores.sum(0), cell_folds, FOLD_COUNT)
        held_out = score_held_out_cells(scores, cell_folds, selected_layers).double().numpy()
        return BlockScores(held_out / len(held_out), cells.blocks, cells.weights)

    return score_layers


def generate_null_models(null_type, layers):
    """Yield models with the shapes of `layers`: noise, or `layers` shifted by at least 60 s."""
    shape = layers["L7"].shape
    for i in range(NULL_MODEL_COUNT):
        if null_type == "shifted":
            shift_range = shape[0] - 2 * MIN_SHIFT_SCANS
            shift = round(MIN_SHIFT_SCANS + i * shift_range / (NULL_MODEL_COUNT - 1))
            yield {layer: np.roll(vectors, shift, 0) for layer, vectors in layers.items()}
        else:
            rng = np.random.default_rng([len(null_type), i])
            autocorrelation = 0.9 if null_type == "slow" else 0.0
            yield {layer: generate_slow_noise(rng, shape, autocorrelation) for layer in layers}


@EACH_NULL_TYPE
def test_interval_false_positive_rate_with_one_layer(null_type, gpt2_layers, score_rsa_lag):
    null_models = generate_null_models(null_type, {"L7": gpt2_layers["L7"]})
    rate = np.mean([score_rsa_lag(layers).estimate().is_above_zero for layers in null_models])
    print(f"{null_type}, one layer: {rate:.1%} have an interval above 0")
    assert rate <= MAX_FALSE_POSITIVE_RATE


@pytest.mark.slow
@EACH_NULL_TYPE
def test_false_positive_rate_with_13_layers(null_type, gpt2_layers, score_rsa_lag):
    null_models = generate_null_models(null_type, gpt2_layers)
    rate = np.mean([score_rsa_lag(layers).estimate().is_above_zero for layers in null_models])
    print(f"{null_type}, 13 layers: {rate:.1%} are significant")
    assert rate <= MAX_FALSE_POSITIVE_RATE


def test_gpt2_is_significant_and_outperforms_noise_and_twin(
    card, gpt2_layers, score_rsa_lag, tmp_path
):
    (board,) = build_leaderboards(read_results(run_specs(["headline"], ["gpt2"], card, tmp_path)))
    best = board.rows[0]
    print(best.score, best.p_value, best.layers, best.differences)
    assert (best.model, best.rank, best.significant) == ("gpt2", 1, True)
    assert best.beats_baselines
    assert [row.model for row in board.rows if row.significant] == ["gpt2"]
    ceiling = restabench.summarize(tmp_path, model="gpt2", metric="rsa_lag_ceiling")
    assert ceiling["value"].item() == pytest.approx(0.080, abs=1e-3)
    assert best.estimates["rsa_lag"] == pytest.approx(
        score_rsa_lag(gpt2_layers).estimate(), abs=1e-5
    )


def test_layer_7_intervals_match_reference(card, gpt2_layers, score_rsa_lag):
    table = score_rsa_lag({"L7": gpt2_layers["L7"]})
    word_rate_table = score_rsa_lag(restabench.represent("word-rate", card)["story"])
    difference = table.compute_difference(word_rate_table).estimate()
    print(table.estimate(), difference)
    assert (table.subject_count, table.block_count) == (27, 24)
    assert table.estimate() == pytest.approx((0.0190, 0.010, 0.028), abs=5e-4)
    assert (difference.low, difference.high) == pytest.approx((-0.003, 0.021), abs=1e-3)
