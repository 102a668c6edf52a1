import inspect

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr

import restabench
from restabench import RestabenchError, UndefinedScoreWarning


def test_rsa_correlates_cosine_distances():
    x, y = np.random.default_rng(0).normal(size=(2, 20, 5))
    expected = pearsonr(pdist(x, "cosine"), pdist(y, "cosine")).statistic
    assert restabench.rsa(x, y.tolist()) == pytest.approx(expected, abs=1e-12)


def test_undefined_rsa_warns_with_reason():
    with pytest.warns(UndefinedScoreWarning, match="fewer than 4 units"):
        assert np.isnan(restabench.rsa(np.eye(3), np.eye(3)))


def test_represent_returns_each_run_and_layer(tiny_model):
    shapes = {
        run: {layer: vectors.shape for layer, vectors in layers.items()}
        for run, layers in restabench.represent(tiny_model, "demo", context=1).items()
    }
    unit_counts = restabench.score(tiny_model, "demo", "describe").query("metric == 'n_units'")
    assert len(shapes) > 1
    assert shapes == {
        row.run: dict.fromkeys(["emb", "L0", "L1"], (row.value, 32))
        for row in unit_counts.itertuples()
    }


def test_loaded_model_matches_its_directory(tiny_model):
    from transformers import AutoModel, AutoTokenizer

    loaded = AutoModel.from_pretrained(tiny_model), AutoTokenizer.from_pretrained(tiny_model)
    actual = restabench.score(loaded, "demo", "regions")["value"]
    expected = restabench.score(tiny_model, "demo", "regions")["value"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: restabench.rsa(np.eye(5), np.eye(6)), "the same units"),
        (lambda: restabench.rsa(np.eye(5), np.eye(5), metric="lag"), "Did you mean 'rsa_lag'"),
        (lambda: restabench.rsa(np.eye(5), np.eye(5), scans=[0, 1]), "scans must be 5 integers"),
        (lambda: restabench.represent("position", "demo", context=-1), "integer or 'all', got -1"),
        (lambda: restabench.score("position", "demo", "dealy"), "Did you mean 'delay'"),
    ],
    ids=["shapes", "metric", "scans", "context", "spec"],
)
def test_invalid_argument_errors(call, message):
    with pytest.raises(RestabenchError, match=message):
        call()


def test_public_signatures_are_inspectable():
    influence = restabench.influence
    for namespace in (restabench, influence, influence.RatingModel, influence.Explanation):
        members = inspect.getmembers(namespace, inspect.isfunction)
        public_functions = [function for name, function in members if not name.startswith("_")]
        assert public_functions
        for function in public_functions:
            assert inspect.signature(function).return_annotation is not inspect.Signature.empty
