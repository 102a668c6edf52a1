from dataclasses import replace

import pytest
from support.reports import make_headline_result

from restabench.influence.views import brain_page
from restabench.results.blocks import encode_block
from restabench.results.scores import build_scores


@pytest.fixture
def result():
    axes = {"subject": ["s1", "s2"], "region": ["B", "A"], "metric": ["r", "r_nuisance", "gain"]}
    scores = [
        build_scores([[[5, 1, 4], [1, 1, 0]], [[7, 1, 6], [3, 3, 0]]], axes),
        build_scores([0.01, 0.5], {"region": ["B", "A"]}, metric="p"),
    ]
    return replace(
        make_headline_result("m", None),
        details={"layer": "L0", "above_chance": ["B"]},
        scores=list(map(encode_block, scores)),
    )


def test_accuracy_table_averages_subjects(result):
    context = brain_page.build_brain_context(result, None)
    assert context["accuracy_table"].rows == [
        ["B", 6, 1, 5, 0.01, "yes"],
        ["A", 2, 2, 0, 0.5, "no: its words are not shown"],
    ]
    assert context["regions"] == []


def test_highlighted_runs_stop_at_word_limit(result, monkeypatch):
    monkeypatch.setattr(brain_page, "MAX_HIGHLIGHTED_WORDS", 5)
    runs = ["first", "second", "third"]
    views = {
        "least_count": 2,
        "words": dict.fromkeys(runs, ("a", "b", "c")),
        "breaks": dict.fromkeys(runs, (0, 2)),
        "regions": {
            "B": {"lists": {"down": [], "up": []}, "runs": dict.fromkeys(runs, (1, 0, -1))}
        },
    }
    (section,) = brain_page.build_brain_context(result, views)["regions"]
    texts = ["".join(span.text for span in run.spans) for run in section.highlighted_runs]
    assert texts == ["a b\nc", "a b"]
    assert section.highlighted_runs[1].caption.endswith("The page ends after 5 of 9 words.")
