import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.reports import make_headline_result, make_stored_table

from restabench.reports.terminal import format_score_tables
from restabench.reports.terminal_grid import strip_control_characters
from restabench.results.blocks import encode_block
from restabench.results.scores import build_scores
from restabench.results.serialization import read_results
from restabench.results.table import build_score_table


@pytest.fixture(scope="module")
def format_spec(full_results):
    """A function from a spec to the caption and the rows of its table, and the stored scores."""
    all_results = read_results(full_results)

    def format_table(spec):
        results = [
            result
            for result in all_results
            if result.spec == spec and result.model in ("tiny", None)
        ]
        caption, header, *lines = format_score_tables(results)[0].splitlines()
        prefix = f"{spec} on <b>my & study</b> (simulated): "
        assert caption.startswith(prefix)
        rows = [dict(zip(header.split(), line.split(), strict=True)) for line in lines]
        return caption.removeprefix(prefix), rows, build_score_table(results)

    return format_table


def make_result(model, *scores):
    result = make_headline_result(model, None, spec="custom")
    provenance = result.provenance | {"spec": {"kind": "novel"}}
    return replace(result, provenance=provenance, scores=list(map(encode_block, scores)))


@pytest.mark.parametrize(
    ("spec", "caption", "column", "query"),
    [
        ("describe", "scores", "n_units", "metric == 'n_units'"),
        ("brain-brain", "between subjects", "rsa_lag_ceiling", "metric == 'rsa_lag_ceiling'"),
        (
            "brain-brain",
            "between subjects",
            "rsa_lag",
            "metric == 'rsa_lag' and subject != other_subject",
        ),
        (
            "stability",
            "rsa of context c with c + 1",
            "2",
            "metric == 'context_sensitivity' and context == 2",
        ),
        (
            "stability-rowwise",
            "rsa_rowwise of context c with c + 1",
            "0",
            "metric == 'context_sensitivity' and context == 0",
        ),
        (
            "perturbation",
            "rsa by variant, context 3, against original",
            "shuffle-context",
            "metric == 'rsa' and variant == 'shuffle-context' and other_variant == 'original' "
            "and layer == other_layer",
        ),
        ("delay", "rsa_lag by delay_s, context 3", "4", "metric == 'rsa_lag' and delay_s == 4"),
        (
            "segments",
            "rsa_lag by segment",
            "random:sentence-end",
            "metric == 'rsa_lag' and segment == 'random:sentence-end'",
        ),
        ("regions", "rsa_lag by region", "a_b&c", "metric == 'rsa_lag' and region == 'a_b&c'"),
        (
            "probe",
            "explained_variance by delay_s",
            "4",
            "metric == 'explained_variance' and delay_s == 4",
        ),
        (
            "encoding-regions",
            "context",
            "r_nuisance",
            "metric == 'r_nuisance'",
        ),
    ],
)
def test_table_shows_means_of_stored_scores(spec, caption, column, query, format_spec):
    actual_caption, rows, scores = format_spec(spec)
    assert actual_caption.startswith(caption)
    assert rows
    for row in rows:
        selected = scores.query(query)
        for name in row.keys() & {"layer", "region", "run"}:
            selected = selected[selected[name] == row[name]]
        value = float(row[column].partition("±")[0])
        assert value == pytest.approx(selected["value"].mean(), abs=5.1e-5)


def test_cross_model_table_shows_closest_layers(format_spec):
    caption, (row,), scores = format_spec("cross-model")
    assert caption == "rsa of the closest layers"
    expected = scores.query("metric == 'rsa' and other_model == 'white-noise'")["value"].max()
    assert float(row["white-noise"]) == pytest.approx(expected, abs=5.1e-5)


def test_ranking_shows_intervals_and_ranks():
    results = [
        make_headline_result("strong", make_stored_table(0.25, noise=1e-9)),
        make_headline_result("weak", make_stored_table(-0.125, noise=1e-9, p_value=0.5)),
    ]
    ranking, verdicts = format_score_tables(results)
    assert ranking.splitlines() == [
        "headline on study: rsa_lag, with the layer chosen on held-out data",
        "  rank  range   model   rsa_lag  95% interval        beats baselines  role",
        "  1     1 to 1  strong   0.2500  0.2500 to 0.2500                     your model",
        "  2     2 to 2  weak    -0.1250  -0.1250 to -0.1250                   your model",
    ]
    assert verdicts.endswith("rank 2 of 2 (range 2 to 2). Not significantly above zero.")


@pytest.mark.parametrize("region_count", [2, 12])
@pytest.mark.parametrize("delays_s", [[4.0], [0.0, 4.0]])
@pytest.mark.parametrize("kind", ["alignment", "novel"])
def test_table_shows_every_region(kind, delays_s, region_count):
    regions = [f"region{index}" for index in range(region_count)]
    values = np.linspace(0.1, 0.9, region_count)
    axes = {"region": regions, "delay_s": delays_s}
    result = make_result("m", build_scores(values.repeat(len(delays_s)), axes, metric="r"))
    result.provenance["spec"] = {"kind": kind, "metrics": ["r"]}
    (table,) = format_score_tables([result])
    assert {*regions, *(f"{value:.4f}" for value in values)} <= set(table.split())


def test_unknown_kind_shows_best_layer_with_subjects_weighted_equally():
    axes = {"subject": ["s1", "s2"], "run": ["a", "b"], "layer": ["L0", "L1"]}
    values = [[[0, 0.1], [0, 0.3]], [[0, 0.8], [0, np.nan]]]
    accuracy = build_scores(values, axes, "missing", metric="accuracy")
    undefined = build_scores(np.full((2, 2, 2), np.nan), axes, "constant", metric="r")
    (table,) = format_score_tables([make_result("m", accuracy, undefined)])
    assert table.splitlines() == [
        "custom on study: best layer (chosen on these scores)",
        "  model  layer  accuracy  r",
        "  m      L1       0.5000  -",
    ]


@pytest.mark.parametrize("name", ["[red]a[/bold] :smile:", "long name " * 50 + "end"])
def test_names_are_not_interpreted_or_wrapped(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    scores = build_scores([0.5], {"layer": ["L0"]}, metric="r")
    (table,) = format_score_tables([make_result(name, scores)])
    assert table.splitlines()[2:] == [f"  {name}  L0     0.5000"]


def test_control_characters_are_replaced():
    assert strip_control_characters("a\x1b[2Jb\r\nc") == "a?[2Jb?\nc"


def test_scores_command_imports_no_matplotlib(full_results):
    code = "import sys; from restabench.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "scores", full_results]
    *tables, module_names = subprocess.check_output(command, text=True).splitlines()
    assert any("95% interval" in line for line in tables)
    assert not {"matplotlib", "torch"} & set(module_names.split())
