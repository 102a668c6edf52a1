"""`summarize` and `compare` on stored tables, against intervals computed from the raw tables."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.reports import make_headline_result, make_stored_table, write_results

import restabench
from restabench.cli import main
from restabench.ranking.contrasts import adjust_holm
from restabench.results.blocks import encode_block
from restabench.results.cell_tables import CellTable
from restabench.results.intervals import BlockScores
from restabench.results.scores import build_scores
from restabench.results.serialization import get_result_path, write_result
from restabench.results.side_files import hash_side_files, remove_side_files, write_side_files
from restabench.results.table_storage import encode_tables

SUBJECTS = [f"s{index}" for index in range(7)]
BLOCKS = np.transpose(np.triu_indices(12))
WEIGHTS = np.where(BLOCKS[:, 0] == BLOCKS[:, 1], 0.5, 1)
AXES = {"layer": ["L0", "L1", "L2"], "delay_s": [2.0, 4.0], "region": ["all", "A"]}
CONTROL_AXES = AXES | {"layer": ["L0"]}


def draw_cells(axes, seed):
    """Draw (*axes, subject_count, cell_count), with errors that subjects and conditions share."""
    rng, shape = np.random.default_rng(seed), [len(labels) for labels in axes.values()]
    shared = np.random.default_rng(9).standard_normal(12)[BLOCKS].sum(1)
    by_block = rng.standard_normal((*shape, 1, 12))[..., BLOCKS].sum(-1)
    noise = rng.standard_normal((*shape, len(SUBJECTS), len(BLOCKS)))
    effects = np.arange(1, shape[0] + 1).reshape(-1, 1, 1, 1, 1)
    return (effects + shared + 0.3 * by_block + noise) / 1000


CELLS = {"net": draw_cells(AXES, 0), "word-rate": draw_cells(CONTROL_AXES, 1)}


def write_alignment(directory, model, axes, role):
    cells = CELLS[model]
    scores = build_scores(cells.sum(-1), axes | {"subject": SUBJECTS}, metric="rsa_lag", run="run")
    table = CellTable(cells, axes, {"metric": "rsa_lag"}, BLOCKS, WEIGHTS, SUBJECTS)
    details, side_files = encode_tables([table])
    result = make_headline_result(model, None, role=role)
    provenance = {"spec": {"kind": "alignment"}, "side_files": hash_side_files(side_files)}
    result = replace(
        result,
        spec="delay",
        provenance=result.provenance | provenance,
        details=details,
        scores=[encode_block(scores)],
    )
    path = get_result_path(directory, *result.scope)
    write_side_files(path, side_files)
    write_result(result, path)
    return path


@pytest.fixture
def paths(tmp_path):
    return [
        write_alignment(tmp_path, "net", AXES, "model"),
        write_alignment(tmp_path, "word-rate", CONTROL_AXES, "control"),
    ]


@pytest.fixture
def directory(paths, tmp_path):
    return tmp_path


def assert_matches(row, cells):
    """Assert that `row` has the mean and the interval of `cells`, (subject_count, cell_count)."""
    value, low, high = BlockScores(cells / len(cells), BLOCKS, WEIGHTS).estimate()
    assert row["value"] == pytest.approx(value, abs=2e-6)
    assert row["high"] - row["low"] == pytest.approx(high - low, rel=0.02)


def test_summarize_gives_interval_of_each_condition(directory):
    table = restabench.summarize(directory, by=["layer"], spec="delay", model="net", delay_s=4)
    assert list(table["layer"]) == AXES["layer"]
    for index, row in table.iterrows():
        assert_matches(row, CELLS["net"][index, 1, 0])


def test_summarize_averages_unnamed_columns_but_not_models(directory):
    table = restabench.summarize(directory, region="A").set_index("model")
    for model, cells in CELLS.items():
        assert_matches(table.loc[model], cells[:, :, 1].mean((0, 1)))


def test_summarize_gives_each_subject_an_interval_over_blocks(directory):
    table = restabench.summarize(directory, "subject", model="net", layer="L1", delay_s=2)
    assert list(table["subject"]) == SUBJECTS
    assert_matches(table.iloc[3], CELLS["net"][1, 0, 0, 3:4])


def test_compare_pairs_two_layers(directory):
    table = restabench.compare(directory, a={"layer": "L2"}, b={"layer": "L0"}, delay_s=4)
    (row,) = table.to_dict("records")
    assert_matches(row, CELLS["net"][2, 1, 0] - CELLS["net"][0, 1, 0])
    standard_error = (row["high"] - row["value"]) / stats.t.ppf(0.975, 6)
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(row["value"] / standard_error, 6))


def test_compare_pairs_each_layer_with_control_and_corrects(directory):
    sides = {"a": {"model": "net"}, "b": {"model": "word-rate"}}
    table = restabench.compare(directory, **sides, by="layer", delay_s=[2, 4])
    assert list(table["layer"]) == AXES["layer"]
    assert_matches(table.iloc[2], (CELLS["net"][2] - CELLS["word-rate"][0])[:, 0].mean(0))
    assert table["p_adjusted"].min() == pytest.approx(3 * table["p_value"].min())


def test_equal_sides_differ_by_exactly_zero(directory):
    table = restabench.compare(directory, {"layer": "L1"}, {"layer": "L1"})
    assert table[["value", "low", "high", "p_value"]].to_numpy().tolist() == [[0, 0, 0, 1]]


def test_without_side_file_conditions_stay_exact_and_contrasts_are_conservative(directory, paths):
    def compute_widths():
        tables = [
            restabench.summarize(directory, model="net", layer="L1", delay_s=2),
            restabench.summarize(directory, model="net"),
            restabench.compare(directory, {"layer": "L2"}, {"layer": "L1"}),
        ]
        return np.array([(t["high"] - t["low"]).item() for t in tables]), tables[2]["note"].item()

    exact, note = compute_widths()
    assert note is None
    remove_side_files(paths[0])
    bounds, note = compute_widths()
    assert "conservative" in note
    assert bounds[0] == exact[0]
    assert all(exact[1:] < bounds[1:])
    assert all(bounds[1:] < 2 * exact[1:])


def test_compare_uses_headline_tables(tmp_path):
    stored = [make_stored_table(0.1 * seed, 1e-3, seed, subject_count=1) for seed in (2, 1)]
    for name, table in zip("xy", stored, strict=True):
        scores = [encode_block(build_scores(np.sum(table["values"]), {}, metric="rsa_lag"))]
        write_results(tmp_path, replace(make_headline_result(name, table), scores=scores))
    (row,) = restabench.compare(tmp_path, {"model": "x"}, {"model": "y"}).to_dict("records")
    higher, lower = map(BlockScores.from_stored, stored)
    expected = higher.compute_difference(lower).estimate()
    assert (row["value"], row["low"], row["high"]) == pytest.approx(expected)


def test_holm_correction_is_monotonic_and_ignores_nan():
    adjusted = adjust_holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": {"layers": "L1"}}, "unknown column 'layers'. Did you mean 'layer'"),
        ({"a": {"layer": "L9"}}, "no selected score has layer 'L9'"),
        ({"a": {"layer": "L1"}, "model": "nett"}, "Did you mean 'net'"),
        ({"a": {"layer": "L1"}, "by": "layer"}, "in both 'by' and a side"),
    ],
)
def test_invalid_selection_is_rejected(directory, arguments, message):
    with pytest.raises(restabench.RestabenchError, match=message):
        restabench.compare(directory, **arguments)


def test_command_prints_contrast(directory, capsys):
    options = "--spec delay --where model=net,metric=rsa_lag,delay_s=4 --a layer=L2 --b layer=L0"
    assert main(["compare", str(directory), *options.split()]) == 0
    difference = (CELLS["net"][2, 1, 0] - CELLS["net"][0, 1, 0]).sum(1).mean()
    assert f"{difference:.4f}" in capsys.readouterr().out
