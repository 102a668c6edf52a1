from restabench.extraction import grouping
from restabench.extraction.grouping import Extraction, group_extractions
from restabench.specs.model_choice import find_model
from restabench.stimuli.run import build_trial_run


def test_runs_with_same_words_share_group_within_limit(monkeypatch):
    monkeypatch.setattr(grouping, "_MAX_GROUP_INPUTS", 4)
    texts = {"other": ["e", "f"], "first": ["a", "b"], "unrelated": ["c", "d"]}
    texts |= {"reordered": ["b", "a"], "repeated": ["a", "b"]}
    runs = [build_trial_run(name, trials) for name, trials in texts.items()]
    groups = group_extractions(Extraction(find_model("gpt2"), run, 3) for run in runs)
    names = [[extraction.run.name for extraction in group] for group in groups]
    assert names == [["other"], ["first", "reordered"], ["repeated", "unrelated"]]
