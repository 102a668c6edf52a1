"""Following fMRIPrep's outputs, in a card and in `restabench init`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import savemat
from support import lab
from support.published import get_demo_words

from restabench.cli import main
from restabench.datasets.card_draft import draft_card
from restabench.datasets.formats.arrays import read_array
from restabench.datasets.formats.confounds import read_confounds
from restabench.errors import RestabenchError

PREPROCESSED = "desc-preproc_bold.nii.gz"


def test_start_time_shifts_the_scans(study):
    for subject in ("s1", "s2"):
        lab.write_responses(subject, np.load(f"{subject}.npy"), "nii")
    run = {"responses": "{subject}.nii", "first_scan_s": -4}
    Path("s1.json").write_text(json.dumps({"RepetitionTime": 2, "StartTime": 0.97}))
    with pytest.raises(RestabenchError, match=r"StartTime of 0\.97 s, but s2\.nii starts at 0 s"):
        lab.write_and_load_dataset(study, run)
    Path("s2.json").write_text(Path("s1.json").read_text())
    sampling = lab.write_and_load_dataset(study, run).runs[0].sampling
    assert sampling.first_scan_s == pytest.approx(-3.03)


@pytest.mark.parametrize("skip_scans", [0, 1])
def test_non_steady_scans_do_not_affect_the_others(study, skip_scans):
    table = lab.write_confounds("confounds.tsv", 104)
    for scan in range(3):
        table[f"non_steady_state_outlier0{scan}"] = (np.arange(104) == scan).astype(int)
    table.to_csv("confounds.tsv", sep="\t", index=False, na_rep="n/a")
    run = {"responses": "s1.npy", "confounds": "confounds.tsv", "skip_scans": skip_scans}
    cleaned = []
    for offset in (0, 50):
        np.save("s1.npy", np.load("s2.npy") + offset * (np.arange(104) < 3)[:, None])
        dataset = lab.write_and_load_dataset(study, run)
        cleaned.append(dataset.load_responses(dataset.subjects[0], dataset.runs[0], "cosine"))
    assert np.isnan(cleaned[0][:, 0]).nonzero()[0].tolist() == list(range(3 - skip_scans))
    np.testing.assert_array_equal(*cleaned)


def test_compcor_includes_the_cosines(tmp_path):
    names = ["a_comp_cor_00", "cosine00", "cosine01", "csf"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=names)
    table.to_csv(path := tmp_path / "confounds.tsv", sep="\t", index=False)
    for selected, expected in (("a_comp_cor_*", names[:3]), ("csf", names[3:])):
        np.testing.assert_allclose(
            read_confounds(path, [selected], 20, path).values, table[expected]
        )


@pytest.mark.parametrize("name", ["sub-mean", "group_average", "GrandMean", "all_subjects"])
def test_group_summary_is_not_a_subject(study, name):
    np.save(f"{name}.npy", (np.load("s1.npy") + np.load("s2.npy")) / 2)
    Path("s2.npy").rename("Allan.npy")
    dataset = lab.write_and_load_dataset(study)
    assert [subject.name for subject in dataset.subjects] == ["Allan", "s1"]
    assert any(f"{name!r} is named like a summary" in note for note in dataset.text_notes)
    assert lab.write_and_load_dataset(study, subjects=[name]).subjects[0].name == name


def test_field_of_matlab_struct(tmp_path):
    values, path = np.arange(12.0).reshape(4, 3), tmp_path / "a.mat"
    savemat(path, {"data": {"tr": 2.0, "note": "text", "func": {"bold": values}}})
    for variable in (None, "data.func.bold"):
        assert read_array(path, variable).values.tolist() == values.tolist()
    with pytest.raises(RestabenchError, match=r"Did you mean 'data\.func\.bold'"):
        read_array(path, "data.func.bolt")
    lab.write_responses(tmp_path / "a", values, "mat73")
    assert read_array(path, "func.bold").values.tolist() == values.tolist()


def draft_runs(directory, word_files, response_files):
    for name in [*word_files, *response_files]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    for name in word_files:
        lab.write_words(directory / name, get_demo_words(30), np.arange(30) / 2)
    text = draft_card(directory, 2.0)
    return yaml.safe_load(text)["runs"], text


@pytest.mark.parametrize(
    ("expected", "others"),
    [
        (f"space-T1w_{PREPROCESSED}", ["bold.nii.gz"]),
        ("space-MNI_desc-denoised_bold.nii.gz", ["bold.nii.gz"]),
        ("space-fsLR_den-91k_bold.dtseries.nii", ["bold.nii.gz"]),
        (f"space-MNI_{PREPROCESSED}", [f"space-MNI_res-2_{PREPROCESSED}"]),
        (PREPROCESSED, [f"echo-1_{PREPROCESSED}", f"echo-2_{PREPROCESSED}"]),
        (f"echo-1_{PREPROCESSED}", [f"echo-2_{PREPROCESSED}"]),
    ],
)
def test_init_picks_one_preprocessed_file_per_acquisition(tmp_path, expected, others):
    files = [f"sub-01/sub-01_task-story_{name}" for name in (expected, *others)]
    (run,), _ = draft_runs(tmp_path, ["story.xlsx"], files)
    assert run["words"] == "story.xlsx"
    assert run["responses"] == f"{{subject}}/{{subject}}_task-story_{expected}"


def test_init_gives_no_words_to_other_tasks(tmp_path):
    files = [f"sub-01_task-{task}_{PREPROCESSED}" for task in ("rest", "story", "motor")]
    runs, text = draft_runs(tmp_path, ["story.tsv"], files)
    assert {run["name"]: run["words"] for run in runs} == {"motor": None, "story": "story.tsv"}
    assert "# Left out, as a rest run" in text


@pytest.mark.parametrize(
    ("run_numbers", "sections", "has_check"),
    [([1, 2, 10], [1, 2, 10], False), ([2, 3, 4], [1, 2, 10], True), ([2, 10], [None] * 2, False)],
)
def test_init_pairs_numbered_runs_only_as_whole_series(tmp_path, run_numbers, sections, has_check):
    word_files = [f"tale_section{number}.tsv" for number in (1, 2, 10)]
    files = [f"sub-01_task-tale_run-{number:02}_bold.nii.gz" for number in run_numbers]
    runs, text = draft_runs(tmp_path, word_files, files)
    assert [run["words"] for run in runs] == [n and f"tale_section{n}.tsv" for n in sections]
    assert ("CHECK: paired by order" in text) == has_check
    assert "CHECK: named like raw scans" in text


def test_init_makes_a_run_for_each_version_of_the_events(tmp_path, capsys):
    for seed, delay_s in enumerate([0, 5, 0], 1):
        stem = tmp_path / f"sub-0{seed}_task-story"
        lab.write_events(f"{stem}_events.tsv", get_demo_words(400), np.arange(400) / 2 + delay_s)
        np.save(f"{stem}_bold.npy", np.random.default_rng(seed).normal(size=(104, 6)))
    assert main(["init", str(tmp_path), "--tr", "2"]) == 0
    runs = yaml.safe_load((tmp_path / "card.yaml").read_text())["runs"]
    assert {run["words"]: run["subjects"] for run in runs} == {
        "sub-01_task-story_events.tsv": ["sub-01", "sub-03"],
        "sub-02_task-story_events.tsv": ["sub-02"],
    }
    assert main(["validate", str(tmp_path / "card.yaml")]) == 0
    assert "Run 'story-2', with 1 subject\n" in capsys.readouterr().out


def test_init_gives_directories_with_one_name_different_names(tmp_path):
    texts = [draft_runs(tmp_path / parent / "study", ["a.tsv"], [])[1] for parent in ("en", "fr")]
    assert len({yaml.safe_load(text)["name"] for text in texts}) == 2
