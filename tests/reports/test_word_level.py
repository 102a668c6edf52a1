"""The figures and tables of `latency`, and the reading board, on simulated data."""

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.figure import Figure
from support.latency import draw_epochs, draw_words
from support.reports import make_headline_result, make_stored_table, write_results
from support.simulated import Scorer

import restabench
from restabench import plot
from restabench.evaluate.plan import Planner
from restabench.ranking import references
from restabench.ranking.indices import load_index_suite
from restabench.reports.figures.sensor_map import project_sensors
from restabench.reports.site import build_site
from restabench.reports.terminal import format_score_tables
from restabench.results.serialization import compress_result, list_result_paths, read_results

CHANNELS = ["Fz", "C3", "Cz", "C4", "Pz"]


@pytest.fixture(scope="module")
def latency_results(tiny_model, tmp_path_factory):
    """Results on `eeg` and `ecog`, which follow the model's L1 at 0.2 and 0.3 s, most at Pz."""
    directory, rng = tmp_path_factory.mktemp("latency"), np.random.default_rng(0)
    table = pd.DataFrame({"word": draw_words(rng, 300), "sentence": np.arange(300) // 6})
    table.to_csv(directory / "words.tsv", sep="\t", index=False)
    layout = {"start_s": -0.1, "rate_hz": 10, "channels": CHANNELS}
    run = {"name": "run", "words": "words.tsv", "responses": "{subject}.npy"}
    base = {"kind": "epochs", "simulated": True, "epochs": layout, "runs": [run]}
    cards = {
        "eeg": {"epochs": layout | {"montage": "biosemi32"}},
        "ecog": {"positions_mm": {name: [-55, -15 * i, 10] for i, name in enumerate(CHANNELS)}},
    }
    for name, keys in cards.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump({"name": name, **base, **keys}))
    epochs = {subject: draw_epochs(rng, 300, len(CHANNELS), 7) for subject in ("s1", "s2")}
    np.save(directory / "s1.npy", epochs["s1"])
    signal = restabench.represent(tiny_model, directory / "eeg.yaml")["run"]["L1"]
    for subject, values in epochs.items():
        values[:, 2:, 3:5] += (signal / signal.std(0))[:, :3, None] * [[1], [1], [5]]
        np.save(directory / f"{subject}.npy", values)
    for name in cards:
        card = directory / f"{name}.yaml"
        Scorer(directory).compute_result(tiny_model, card, "latency", directory / "out")
    return directory / "out"


def test_terminal_table_names_peak_and_significant_times(latency_results):
    lines = "\n".join(format_score_tables(read_results(latency_results))).splitlines()
    rows = [line.split() for line in lines if line.split()[:2] == ["tiny", "r_partial"]]
    assert len(rows) == 2
    for row in rows:
        assert row[4] == "L1"
        assert row[5] in ("0.2", "0.3")
        assert row[-3:] == ["0.2", "to", "0.3"]


def test_curve_and_heatmap_mark_significant_times(latency_results):
    ax = plot.latency_curve(latency_results, dataset="eeg", ax=Figure().add_subplot())
    (bar,) = ax.collections[-1].get_segments()
    np.testing.assert_allclose(bar[:, 0], [0.15, 0.35])
    ax = plot.latency_heatmap(latency_results, dataset="eeg", ax=Figure().add_subplot())
    assert ax.images[0].get_array().shape == (3, 7)
    np.testing.assert_allclose(ax.collections[-1].get_segments(), [[[2.5, 2], [4.5, 2]]])


def test_maps_show_planted_channel(latency_results):
    ax = plot.sensor_map(latency_results, ax=Figure().add_subplot())
    (markers,) = ax.collections
    assert len(markers.get_array()) == len(CHANNELS)
    x, y = markers.get_offsets()[markers.get_array().argmax()]
    assert abs(x) < 0.05
    assert y < -0.3
    ax = plot.electrode_map(latency_results, ax=Figure().add_subplot())
    assert len(ax.collections[-1].get_array()) == 2 * 2 * len(CHANNELS)  # subjects and views
    ax = plot.channel_scores(latency_results, dataset="ecog", ax=Figure().add_subplot())
    assert {label.get_text() for label in ax.get_yticklabels()[:2]} == {"s1 Pz", "s2 Pz"}


def test_sensors_are_projected_with_nose_up():
    positions_mm = np.array([[0, 0, 90], [0, 90, 0], [-60, 0, 60]])
    np.testing.assert_allclose(
        project_sensors(positions_mm), [[0, 0], [0, 1], [-0.5, 0]], atol=1e-9
    )


def write_reading_results(directory, index_by_model):
    for dataset, scale in load_index_suite("reading").index.scales.items():
        for model, index in index_by_model.items():
            table = make_stored_table(scale * index / 100, scale / 1000, index, 1, p_value=None)
            result = make_headline_result(
                model, table | {"layers": []}, dataset=dataset, spec="surprisal", metric="r_partial"
            )
            result.provenance["spec"] = {"kind": "surprisal"}
            write_results(directory, result)


def test_reading_board_is_separate_and_has_references(tmp_path, monkeypatch):
    write_reading_results(tmp_path / "published", {"reference": 100})
    for path in list_result_paths(tmp_path / "published"):
        compress_result(path)
    monkeypatch.setattr(references, "get_reference_directory", lambda: tmp_path / "published")
    write_reading_results(tmp_path / "out", {"better": 120, "worse": 80})
    table = restabench.leaderboard(tmp_path / "out", reference=True)
    assert "overall" not in set(table["dataset"])
    board = table[table["dataset"] == "reading"]
    assert list(board["model"]) == ["better", "reference", "worse"]
    np.testing.assert_allclose(board["value"], [120, 100, 80])

    text = "\n".join(format_score_tables(read_results(tmp_path / "out"), reference=True))
    assert "better on reading: 120 (" in text
    assert "layer chosen" not in text
    build_site(tmp_path / "out", tmp_path / "site")
    page = (tmp_path / "site/index.html").read_text(encoding="utf-8")
    assert 'id="board--reading--reading"' in page


def test_only_leaderboard_suite_includes_reading():
    def list_surprisal_scopes(suite):
        jobs = Planner.from_references(["gpt2"], []).plan(suite)
        return [job.scope[1:3] for job in jobs if job.scope[0] == "surprisal"]

    expected = [(name, "gpt2") for name in load_index_suite("reading").index.scales]
    assert list_surprisal_scopes("leaderboard") == expected
    assert list_surprisal_scopes("default") == []
