import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import lab
from support.published import get_demo_words

import restabench
from restabench.cli import main
from restabench.paths import get_bundled_directory

WORDS = get_demo_words(400)
ONSETS_S = (np.arange(400) / 2).tolist()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(*arguments):
    """Run `restabench init`, and return the card that it wrote."""
    assert main(["init", *arguments]) == 0
    return yaml.safe_load(Path("card.yaml").read_text())


def generate_noise(seed):
    return np.random.default_rng(seed).normal(size=(104, 6))


def test_tutorial_builds_report_from_nifti_and_textgrids(tiny_model):
    page = (get_bundled_directory("docs") / "your-data.md").read_text()
    tutorial, _, _ = page.partition("\n## Paths")
    code_blocks = re.findall(r"```(\w+)\n(.*?)```", tutorial, re.DOTALL)
    assert {language for language, _ in code_blocks} == {"text", "yaml", "sh"}
    lab.write_fmriprep_study("study")
    for language, code in code_blocks:
        if language == "text":
            assert all(Path("study", name).exists() for name in code.split()[1:-1])
        elif language == "yaml":
            card = Path("study/card.yaml").read_text()
            assert re.sub(r"(?<=study-)\w{4}", "3f9a", card).startswith(code)
        else:
            for command in code.splitlines():
                _, *arguments = shlex.split(command)
                assert main([str(tiny_model) if a == "distilgpt2" else a for a in arguments]) == 0
    assert "study" in Path("results/site/index.html").read_text()
    scores = restabench.load_scores("results").query("model == 'tiny' and metric == 'rsa_lag'")
    means = scores.groupby(["spec", "delay_s", "region"])["value"].mean()
    assert means["delay"].idxmax() == (4, "all")
    assert means["regions"].idxmax()[1] in ("all", "LATL")


def test_validate_prints_summary(capsys):
    lab.write_words("words.tsv", WORDS, ONSETS_S, odd=np.arange(400) == 7)
    np.save("ann.npy", generate_noise(0))
    assert main(["validate", str(lab.write_card(".", {"first_scan_s": 10}))]) == 0
    output = capsys.readouterr().out
    for expected in (
        "1 subject: ann",
        "6 voxels",
        "400 words in",
        "from 0.0 s to 199.5 s",
        "104 scans, from 10.0 s to 218.0 s",
        "95.0% of the words",
        "odd (1)",
        " ".join(WORDS[:5]),
    ):
        assert expected in output
    assert main(["validate", str(lab.write_card(".", text_restricted=True))]) == 0
    assert WORDS[1] not in capsys.readouterr().out


def test_validate_fails_if_all_subjects_are_constant(capsys):
    lab.write_words("words.tsv", WORDS, ONSETS_S)
    np.save("ann.npy", np.ones((104, 6)))
    assert main(["validate", str(lab.write_card("."))]) == 1
    assert "no subject is left" in capsys.readouterr().err


@pytest.mark.parametrize("subjects", [("ann", "bob"), ("sub-01", "sub-02"), ("P1", "P10")])
@pytest.mark.parametrize("file_format", ["npy", "csv", "mat", "nii.gz", "gii"])
def test_init_finds_subjects(subjects, file_format, capsys):
    lab.write_words("words.csv", WORDS, ONSETS_S)
    Path("README.txt").write_text("Notes.")
    for seed, subject in enumerate(subjects):
        lab.write_responses(subject, generate_noise(seed), file_format)
    has_tr_in_header = file_format in ("nii.gz", "gii")
    arguments = [] if has_tr_in_header else ["--tr", "2"]
    run_init(*arguments)
    assert main(["validate", "card.yaml"]) == 0
    assert f"2 subjects: {', '.join(subjects)}" in capsys.readouterr().out


def test_init_pairs_runs_with_words_and_leaves_unknown_keys_empty(capsys):
    for seed, story in enumerate(["fox", "owl"]):
        lab.write_whisper(f"{story}.json", WORDS, ONSETS_S)
        np.save(f"s1_{story}.npy", generate_noise(seed))
    np.save("s1_other.npy", generate_noise(3))
    card = run_init()
    words_by_run = {run["name"]: run["words"] for run in card["runs"]}
    assert words_by_run == {"fox": "fox.json", "other": None, "owl": "owl.json"}
    assert card["tr_s"] is None
    assert main(["validate", "card.yaml"]) == 1
    assert "card.yaml:" in capsys.readouterr().err


def test_init_detects_trials(capsys):
    Path("items.csv").write_text("sentence\n" + "A short sentence.\n" * 104)
    np.save("s1.npy", generate_noise(0))
    assert run_init()["kind"] == "trials"
    assert main(["validate", "card.yaml"]) == 0
    assert "104 trials in 104 passages" in capsys.readouterr().out


def test_init_reports_invalid_input(capsys):
    assert main(["init"]) == 1
    assert "found no words" in capsys.readouterr().err
    lab.write_words("words.csv", ["a", "b"], [200, 1])
    assert main(["init"]) == 1
    assert "words.csv:3" in capsys.readouterr().err


def test_init_does_not_overwrite_card(capsys):
    lab.write_words("words.csv", WORDS, ONSETS_S)
    np.save("s1.npy", generate_noise(0))
    Path("card.yaml").write_text("existing")
    assert main(["init"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert Path("card.yaml").read_text() == "existing"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo"], "nothing to download"),
        (["alice2016", "--subjects", "s18"], "cannot be downloaded in parts"),
        (["wehbe2014", "--subjects", "subject1"], "Did you mean 'subject_1'"),
    ],
)
def test_fetch_rejects_invalid_arguments(arguments, message, capsys):
    assert main(["fetch", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "template",
    [
        "kind: cross-model\nreferences: [{}]",
        "kind: alignment\nmetrics: [rsa_partial]\ncontrol_for: [{}]",
    ],
)
def test_validate_rejects_spec_that_names_missing_model(template, tiny_model, capsys):
    Path("missing.yaml").write_text("name: missing\nfamily: static\nsource: missing.vec\n")
    for model, exit_status in ((tiny_model, 0), ("missing.yaml", 1), ("/no/directory", 1)):
        Path("a.resta.yaml").write_text(template.format(model))
        assert main(["validate", "a.resta.yaml"]) == exit_status
    assert "missing.vec" in capsys.readouterr().err
