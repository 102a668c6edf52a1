"""Mistakes that would give a plausible, wrong score, and input that exceeds the limits."""

import shutil
import subprocess
import sys

import h5py
import nibabel as nib
import numpy as np
import pytest
from support.lab import write_and_load_dataset, write_card, write_words
from support.published import get_demo_words

import restabench
from restabench.cli import main
from restabench.errors import RestabenchError

WORDS = get_demo_words(400)
ONSETS_S = np.arange(400) / 2


def edit_responses(transform):
    np.save("s2.npy", transform(np.load("s2.npy")))


def insert_nan(values):
    values[7, 3] = np.nan
    return values


def assert_rejected(directory, message, capsys):
    """Assert that scoring and `restabench validate` fail with the same error."""
    card = write_card(directory)
    with pytest.raises(RestabenchError, match=message) as raised:
        restabench.score("word-rate", card, "delay")
    assert main(["validate", str(card)]) == 1
    assert capsys.readouterr().err.strip() == str(raised.value)


@pytest.mark.parametrize(
    ("onsets_s", "message"),
    [
        (ONSETS_S * 1000, "seem to be in milliseconds"),
        (ONSETS_S / 60, "Check tr_s and the unit of the onsets"),
        (np.linspace(150, 199, 400), "first word starts at 150.0 s"),
        ([*ONSETS_S[:9], "soon", *ONSETS_S[10:]], "words.tsv:11: onset_s is 'soon'"),
        ([*ONSETS_S[:9], 1, *ONSETS_S[10:]], "words.tsv:11: 1 s follows 4 s. Sort"),
    ],
)
def test_invalid_onsets_are_rejected(study, onsets_s, message, capsys):
    write_words("words.tsv", WORDS, onsets_s)
    assert_rejected(study, message, capsys)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (np.transpose, "transpose: true"),
        (
            lambda values: values[:60],
            r"starts at 199.5 s, but s2.npy ends at 120.0 s \(60 scans x 2",
        ),
        (insert_nan, "s2.npy: row 7, column 3 .* is nan"),
        (lambda values: values * 1e300, "missing or infinite"),
        (lambda values: values.reshape(104, 2, 3), r"shape \(104, 2, 3\)"),
        (lambda values: values.astype(object), "not a valid .npy file of numbers"),
    ],
)
def test_invalid_responses_are_rejected(study, transform, message, capsys):
    edit_responses(transform)
    assert_rejected(study, message, capsys)


def test_duplicate_subject_is_rejected(study, capsys):
    shutil.copy("s1.npy", "s2.npy")
    assert_rejected(study, "'s1' .* and subject 's2' .* the same responses", capsys)


@pytest.mark.parametrize("tr_s", [1.0, 1.5, 3.0, 4.0])
def test_wrong_tr_is_detected_from_scan_count(study, tr_s):
    with pytest.raises(RestabenchError, match="Check tr_s"):
        write_and_load_dataset(study, tr_s=tr_s)


def test_keys_suggested_by_errors_restore_dataset(study):
    expected = write_and_load_dataset(study).content_hash
    for name in ("s1.npy", "s2.npy"):
        np.save(name, np.pad(np.load(name), [(60, 90), (0, 0)]).T)
    write_words("words.tsv", WORDS, ONSETS_S + 120)
    run_keys = {"transpose": True, "skip_scans": 60, "max_scans": 104}
    assert write_and_load_dataset(study, run_keys).content_hash == expected


def test_all_nan_column_is_excluded_with_note(study):
    edit_responses(lambda values: np.where(np.arange(6) == 2, np.nan, values))
    dataset = write_and_load_dataset(study)
    responses = dataset.load_responses(dataset.subjects[1], dataset.runs[0], "cosine")
    assert responses.any(axis=0).tolist() == [True, True, False, True, True, True]
    assert "s2 has 1 voxels that are NaN" in dataset.response_notes[0]


def test_subjects_may_miss_runs_and_differ_in_voxels(study):
    (study / "b").mkdir()
    edit_responses(lambda values: values[:-2, :4])
    np.save("b/s2.npy", np.load("s2.npy") ** 2)
    runs = [
        {"name": "a", "words": "words.tsv", "responses": "{subject}.npy"},
        {"name": "b", "words": "words.tsv", "responses": "b/{subject}.npy"},
    ]
    assert write_and_load_dataset(study, runs=runs).response_notes == [
        "Run 'a' is cut to its shortest: 102 scans.",
        "Run 'b' is missing or constant for s1.",
    ]
    scores = restabench.score("word-rate", "card.yaml", "delay").dropna(subset=["value", "subject"])
    scored_runs = set(zip(scores["subject"], scores["run"], strict=True))
    assert scored_runs == {("s1", "a"), ("s2", "a"), ("s2", "b")}
    with pytest.raises(RestabenchError, match="remove 'columns_correspond'"):
        write_and_load_dataset(study, runs=runs, columns_correspond=True)
    np.save("b/s1.npy", np.load("s1.npy")[:, 1:])
    with pytest.raises(RestabenchError, match=r"6 voxels in s1\.npy, but 5 in"):
        write_and_load_dataset(study, runs=runs)


@pytest.mark.parametrize(
    ("run_keys", "card_keys", "message"),
    [
        ({}, {"tr_s": None}, "requires 'tr_s'"),
        ({}, {"kind": "trials"}, "'tr_s' is for time courses"),
        ({"skip_scans": 2}, {"kind": "trials", "tr_s": None}, "'skip_scans' is for time courses"),
        ({}, {"subjects": ["s11"]}, "no file for subject 's11'. Did you mean 's1'"),
        ({}, {"regions": ["a", "b"]}, "2 names, but s1.npy has 6 columns"),
        ({}, {"regions": ["all"] * 6}, "the region name 'all' is reserved"),
        ({}, {"mask": "s1.npy"}, "needs responses that are NIfTI or GIFTI"),
        ({}, {"reader": "lebel2023"}, "takes no 'runs'"),
        ({"responses": "{subject}.npz"}, {}, "no file matches '{subject}.npz'"),
        ({"responses": "*.npy"}, {}, "both this file and s1.npy match"),
        ({"words": "{subject}.tsv"}, {}, "must be one file for all"),
    ],
)
def test_invalid_card_is_rejected(study, run_keys, card_keys, message):
    with pytest.raises(RestabenchError, match=message):
        write_and_load_dataset(study, run_keys, **card_keys)


def write_oversized_datasets(directory):
    """Write files that are small on disk but exceed a limit, and return a card for each."""
    shape = (104, 40_000_000)
    with open(directory / "huge.npy", "wb") as file:
        npy_header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, npy_header)
        file.truncate(file.tell() + 4 * shape[0] * shape[1])
    with h5py.File(directory / "huge.h5", "w") as file:
        file.create_dataset("data", shape, "f4", chunks=(1, 1000))
    nifti_header = nib.Nifti1Header()
    nifti_header.set_data_shape((400, 400, 400, 30_000))
    (directory / "huge.nii").write_bytes(nifti_header.binaryblock + bytes(4))
    (directory / "huge.gii").write_text(
        '<GIFTI NumberOfDataArrays="30000"><DataArray Dim0="163842">'
    )
    (directory / "many.tsv").write_text("word\tonset_s\n" + "a\t1\n" * 3_000_000)
    write_words(directory / "long.tsv", ["a"] * 6000, np.arange(6000) * 2)
    runs = [{"responses": f"huge.{suffix}"} for suffix in ("npy", "h5", "nii", "gii")]
    runs += [{"words": "many.tsv"}, {"words": "long.tsv"}]
    return [
        write_card(directory, run).rename(directory / f"card{index}.yaml")
        for index, run in enumerate(runs)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA is enforced only on Linux")
def test_oversized_run_is_rejected_under_memory_limit(study):
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30));"
        "from restabench.cli import main; sys.exit(main(['validate', *sys.argv[1:]]))"
    )
    command = [sys.executable, "-c", script, *write_oversized_datasets(study)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    errors = process.stderr.splitlines()
    assert len(errors) == 6, process.stderr
    assert all("limit" in error for error in errors), process.stderr
