import gzip
from operator import setitem

import nibabel as nib
import numpy as np
import pytest
from scipy.io import savemat
from support import wehbe
from support.published import load_validated_dataset

from restabench.errors import DatasetUnavailableError, RestabenchError

BLOCKS = wehbe.generate_blocks((30, 34))


@pytest.fixture
def directory(tmp_path, monkeypatch, empty_cache):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    return wehbe.write_wehbe(tmp_path, 2, blocks=BLOCKS) / "wehbe2014"


def load_wehbe():
    return load_validated_dataset("wehbe2014")


def test_reads_words_scans_and_regions(directory):
    dataset = load_wehbe()
    expected_words = [[word.lstrip("@") for word in block] for block in BLOCKS]
    assert [run.words for run in dataset.runs] == expected_words
    assert [run.sampling.first_scan_s for run in dataset.runs] == [0, 60]
    assert [run.units[0].row for run in dataset.runs] == [10, 10]
    subject = dataset.subjects[0]
    assert subject.regions[:9].tolist() == [*wehbe.REGIONS[:8], ""]
    values = wehbe.build_subject_variables(1, BLOCKS)["data"][30:]
    actual = dataset.load_responses(subject, dataset.runs[1], "mean")
    np.testing.assert_allclose(actual, values - values.mean(axis=0), atol=1e-4)
    assert [len(subject.regions) for subject in dataset.subjects] == [90, 89]
    assert "No file for subject_3" in dataset.text_notes[0]


def test_voxel_map_matches_region_position(directory):
    dataset = load_wehbe()
    subject = dataset.subjects[0]
    files = dataset.build_voxel_map_files(subject, subject.regions == "Precentral_R")
    image = nib.Nifti1Image.from_bytes(gzip.decompress(files[".nii.gz"]))
    voxels_mm = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() == 1))
    assert voxels_mm.mean(axis=0) == pytest.approx(subject.positions_mm["Precentral_R"])


def test_hash_ignores_typography_compression_and_unlabeled_number(directory):
    expected = load_wehbe().content_hash
    blocks = [[word + "…" for word in block] for block in BLOCKS]
    variables = wehbe.build_subject_variables(2, blocks, voxel_count=89)
    labels = variables["meta"]["colToROInum"]
    labels[labels == 0] = 117
    savemat(directory / "subject_2.mat", variables, do_compression=True)
    assert load_wehbe().content_hash == expected


@pytest.mark.parametrize(
    ("expected", "corrupt"),
    [
        ("the variables time, words", lambda mat: mat.pop("words")),
        ("the variables data, time, meta", lambda mat: mat.pop("data")),
        ("each scan's start and block", lambda mat: mat.update(time=mat["time"].T)),
        ("a text and a start", lambda mat: mat.update(words=np.arange(9))),
        ("words in order", lambda mat: setitem(mat["words"]["start"], (0, 5), 0.0)),
        ("a scan every 2 s", lambda mat: setitem(mat["time"], (5, 0), 11)),
        ("words in block 2", lambda mat: mat.update(words=mat["words"][:, :40])),
        ("each word in exactly one", lambda mat: setitem(mat["words"]["start"], (0, -1), 900.0)),
        ("the same word onsets", lambda mat: setitem(mat["words"]["start"], (0, 0), 19.0)),
        ("blocks in increasing order", lambda mat: mat.update(time=np.roll(mat["time"], 34, 0))),
        ("a row for each scan", lambda mat: mat.update(data=mat["data"].T)),
        ("the fields .* in 'meta'", lambda mat: mat["meta"].pop("matrix")),
        ("a position and a region", lambda mat: mat.update(data=mat["data"][:, 1:])),
        (
            "coordToCol to invert colToCoord",
            lambda mat: mat["meta"].update(colToCoord=mat["meta"]["colToCoord"] - 1),
        ),
        ("Not_labelled as the", lambda mat: setitem(mat["meta"]["ROInumToName"], (0, -1), "x")),
        ("a name for each region", lambda mat: setitem(mat["meta"]["colToROInum"], (0, 0), 118)),
        (
            r"\w+ at x [<>] 0",
            lambda mat: mat["meta"].update(colToROInum=mat["meta"]["colToROInum"] + 1),
        ),
    ],
)
def test_unexpected_layout_is_rejected(directory, expected, corrupt):
    variables = wehbe.build_subject_variables(2, BLOCKS)
    corrupt(variables)
    savemat(directory / "subject_2.mat", variables)
    with pytest.raises(RestabenchError, match=f"subject_2.mat: expected {expected}"):
        load_wehbe()


@pytest.mark.parametrize("size_bytes", [0, 100, 30_000])
def test_truncated_file_is_rejected(directory, size_bytes):
    path = directory / "subject_1.mat"
    path.write_bytes(path.read_bytes()[:size_bytes])
    with pytest.raises(RestabenchError, match="Download the file again"):
        load_wehbe()


def test_unreadable_file_error_keeps_cause(directory):
    (directory / "subject_1.mat").write_bytes(b"")
    with pytest.raises(RestabenchError, match="MatReadError: ") as raised:
        load_wehbe()
    assert str(raised.value.__cause__) in str(raised.value)


def test_missing_files_suggest_fetch(tmp_path, monkeypatch, empty_cache):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    with pytest.raises(DatasetUnavailableError, match="restabench fetch wehbe2014"):
        load_wehbe()


def test_units_match_paper_from_words_file_and_subject_file(real_data, tmp_path, monkeypatch):
    words = np.load(real_data("wehbe2014/stimuli_words.npy"))
    words_only = load_wehbe()
    assert [len(run.units) for run in words_only.runs] == [326, 338, 265, 366]
    sentence_counts = [len(run.sentence_starts) for run in words_only.runs]
    assert sentence_counts == pytest.approx([115, 163, 134, 177], abs=1)
    blocks = [block.tolist() for block in np.split(words, [1303, 2654, 3713])]
    monkeypatch.setenv("RESTABENCH_DATA", str(wehbe.write_wehbe(tmp_path, 1, blocks=blocks)))
    with_responses = load_wehbe()
    assert with_responses.text_hash == words_only.text_hash
    assert tuple(with_responses.subjects[0].row_counts.values()) == wehbe.PAPER_SCAN_COUNTS
