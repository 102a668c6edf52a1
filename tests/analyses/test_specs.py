"""Specs that cannot run on a dataset, and the addition of a kind."""

import sys

import numpy as np
import pytest
from support.reports import write_yaml
from support.simulated import get_score

import restabench
from restabench.errors import NotApplicableError, RestabenchError
from restabench.registries.kinds import KINDS, Kind

NEW_KIND_MODULE = """
from typing import Literal

from restabench.analyses.output import AnalysisOutput
from restabench.analyses.specs import ModelSpec
from restabench.results.scores import build_scores


class Norm(ModelSpec):
    kind: Literal["norm"]
    order: int = 2

    @property
    def reported_metrics(self):
        return ["norm"]


def analyse(spec, dataset, features):
    scores = []
    for run in dataset.runs:
        for request in spec.get_feature_requests():
            layers = features.load_layers(request, run)
            norms = [vectors.norm(spec.order, dim=1).mean().item() for vectors in layers.values()]
            columns = {"metric": "norm", "run": run.name, "context": request.context}
            scores.append(build_scores(norms, {"layer": list(layers)}, **columns))
    return AnalysisOutput(scores)
"""


@pytest.fixture
def norm_kind(tmp_path, monkeypatch):
    (tmp_path / "norm_kind.py").write_text(NEW_KIND_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "norm", Kind("norm_kind:Norm", "norm_kind:analyse"))
    yield
    sys.modules.pop("norm_kind", None)


@pytest.mark.usefixtures("norm_kind")
def test_new_kind_takes_one_module_and_one_registry_entry(tiny_model, tmp_path):
    settings = {"order": 1, "context": [0, "all"], "layers": ["emb", "last"]}
    spec = write_yaml(tmp_path / "l1-norm.resta.yaml", kind="norm", **settings)
    table = restabench.score(tiny_model, "demo", spec)
    assert set(table["layer"]) == {"emb", "L1"}
    assert set(table["context"]) == {0, "all"}
    vectors = restabench.represent(tiny_model, "demo", context=0)["part2"]["L1"]
    actual = get_score(table, spec="l1-norm", metric="norm", run="part2", context=0, layer="L1")
    assert actual == pytest.approx(np.abs(vectors).sum(1).mean(), rel=1e-5)


@pytest.mark.usefixtures("norm_kind")
def test_new_kind_validates_its_keys(score):
    with pytest.raises(RestabenchError, match="Did you mean 'order'"):
        score("position", "demo", "norm", oder=1)


@pytest.mark.parametrize(
    ("kind", "settings", "error_type", "message"),
    [
        ("alignment", {"regions": ["Aa"]}, RestabenchError, "no region 'Aa'.*'A'"),
        ("alignment", {"regions": ["top-16"]}, NotApplicableError, "too few regions"),
        ("alignment", {"segments": ["character"]}, NotApplicableError, "lists no characters"),
        ("probe", {"segments": ["sentence_end"]}, RestabenchError, "'sentence-end'"),
        ("alignment", {"layers": ["L9"]}, RestabenchError, "no layer 'L9': its last is 'L1'"),
        ("stability", {"layers": ["L0"], "context": 0}, NotApplicableError, "only one layer"),
        ("brainscore", {}, NotApplicableError, "has no delay"),
    ],
)
def test_unusable_spec_errors(score, noise_study, tiny_model, kind, settings, error_type, message):
    with pytest.raises(error_type, match=message) as raised:
        score(tiny_model, noise_study, kind, **settings)
    # A `NotApplicableError` is a skip, so an invalid setting must not raise that subclass.
    assert raised.type is error_type
