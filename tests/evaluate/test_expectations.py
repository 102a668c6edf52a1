import numpy as np
import pytest
from support.scores import make_result

from restabench.evaluate.expectations import find_expectation_failures
from restabench.results.scores import build_scores
from restabench.specs.expectation import Expectation

DELAYS_S = [0.0, 4.0, 8.0]


def make_delay_curves(by_layer, **columns):
    axes = {"layer": list(by_layer), "delay_s": DELAYS_S}
    columns = {"metric": "rsa_lag", "region": "all", **columns}
    return build_scores(list(by_layer.values()), axes, "the RDM is constant", **columns)


MODEL_RESULT = make_result(
    make_delay_curves({"L0": [0.3, 0.2, 0.1], "L1": [0.1, 0.5, 0.2]}),
    make_delay_curves({"L0": [-1, -1, -1], "L1": [-1, -1, -1]}, region="V1"),
)
REFERENCES = {"slow-noise": make_result(make_delay_curves({"L0": [0.0, 0.4, 0.25]}))}


def find_failures(result=MODEL_RESULT, **entry):
    expectation = Expectation(**{"metric": "rsa_lag", **entry})
    references = {name: REFERENCES[name] for name in expectation.reference_models}
    return find_expectation_failures(expectation, result, references)


@pytest.mark.parametrize(
    "entry",
    [
        {"layer": "L1", "peak": "delay_s", "between": [4, 6]},
        {"layer": "best", "delay_s": 4, "above": "slow-noise"},
        {"delay_s": 4, "peak": "layer", "at": "L1"},
        {"above": 0},
        {"region": "V1", "below": 0},
    ],
)
def test_satisfied_expectation_has_no_failure(entry):
    assert find_failures(**entry) == []


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"layer": "L0", "peak": "delay_s", "between": [4, 6]}, "peaks at delay_s 0.0, but"),
        ({"layer": "best", "delay_s": 8, "above": "slow-noise"}, "above slow-noise (0.25)"),
        ({"below": 0.4}, "at layer L1, region all, delay_s 4.0 is 0.5, but was expected below 0.4"),
        ({"layer": "L9", "above": 0}, "no row has layer 'L9'"),
        ({"metric": "rsa", "above": 0}, "no row has metric 'rsa'"),
        ({"peak": "context", "at": 3}, "do not vary in context"),
    ],
)
def test_violated_expectation_is_described(entry, message):
    (failure,) = find_failures(**entry)
    assert message in failure


def test_runs_are_averaged_before_subjects():
    values = {("a", "1"): 0.0, ("a", "2"): 0.0, ("a", "3"): 0.0, ("b", "1"): 1.0}
    curves = [
        make_delay_curves({"L0": [value] * 3}, subject=subject, run=run)
        for (subject, run), value in values.items()
    ]
    assert find_failures(make_result(*curves), between=[0.5, 0.5]) == []
    assert len(find_failures(make_result(*curves), below=0.5)) == len(DELAYS_S)


def test_undefined_score_violates_every_bound():
    result = make_result(make_delay_curves({"L0": [np.nan] * 3}))
    (failure,) = find_failures(result, delay_s=4, below=1)
    assert "is undefined" in failure
