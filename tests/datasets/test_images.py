"""NIfTI and GIFTI, with masks, atlases and confounds, compared with nilearn."""

import gzip
import io

import nibabel as nib
import numpy as np
import pytest
from nilearn import signal
from nilearn.maskers import NiftiMasker
from support import lab

from restabench.errors import RestabenchError

CLEANING = {"detrend": True, "high_pass": 0.005, "t_r": 2.0, "standardize": "zscore_sample"}
VOLUMES = {"responses": "{subject}.nii.gz"}
SURFACES = {"responses": "{subject}_hemi-{hemi}.func.gii"}
LABELS = np.arange(60, dtype=np.int16).reshape(5, 4, 3) % 7 % 3


@pytest.fixture
def volumes(study):
    bold = 900 + 20 * np.random.default_rng(0).normal(size=(*LABELS.shape, 104))
    lab.write_nifti("s1.nii.gz", bold, dtype=np.int16)  # stored with a slope and an intercept
    lab.write_nifti("mask.nii", LABELS.clip(0, 1))
    lab.write_nifti("atlas.nii", LABELS)
    return study


@pytest.fixture
def surfaces(study):
    lab.write_responses("s1", np.load("s1.npy"), "gii")
    return study


def load_cleaned(dataset, method="cosine"):
    return dataset.load_responses(dataset.subjects[0], dataset.runs[0], method)


@pytest.mark.parametrize("method", ["cosine", "butterworth"])
@pytest.mark.parametrize("columns", [None, ["TRANS_*", "a_comp_cor_0[0-2]"]])
def test_masked_volume_with_confounds_matches_nilearn(volumes, method, columns):
    table = lab.write_confounds("s1.tsv", 104).bfill()
    confounds = (
        table.filter(regex="^trans_|a_comp_cor_0[0-2]")
        if columns
        else table[lab.FMRIPREP_CONFOUNDS]
    )
    run = VOLUMES | {"confounds": "{subject}.tsv"}
    dataset = lab.write_and_load_dataset(volumes, run, mask="mask.nii", confound_columns=columns)
    raw = NiftiMasker("mask.nii", standardize=None).fit().transform("s1.nii.gz")
    expected = signal.clean(raw, confounds=confounds.to_numpy(), filter=method, **CLEANING)
    np.testing.assert_allclose(load_cleaned(dataset, method), expected, atol=2e-4)


def test_plain_confounds_are_all_used_and_change_the_hash(study):
    motion = np.load("s1.npy")[:, :2]
    np.savetxt("rp.txt", np.column_stack([motion, motion[:, 0], np.ones(104)]))
    dataset = lab.write_and_load_dataset(study, {"confounds": "rp.txt"})
    assert load_cleaned(dataset).any(0).tolist() == [False, False, True, True, True, True]
    assert dataset.content_hash != lab.write_and_load_dataset(study).content_hash


@pytest.mark.parametrize(
    ("row_count", "columns", "message"),
    [
        (100, None, "100 rows, but s1.npy has 104 scans"),
        (104, ["trans_q"], "no column 'trans_q'. Did you mean"),
        (104, ["*"], "70 confounds are too many for 104 scans"),
    ],
)
def test_invalid_confounds_errors(study, row_count, columns, message):
    lab.write_confounds("c.tsv", row_count)
    with pytest.raises(RestabenchError, match=message):
        lab.write_and_load_dataset(study, {"confounds": "c.tsv"}, confound_columns=columns)


def test_resampled_atlas_gives_region_names_and_positions(volumes):
    fine_affine = lab.AFFINE @ nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    lab.write_nifti("fine.nii", np.kron(LABELS, np.ones((3, 3, 3), np.int16)), fine_affine)
    (volumes / "names.tsv").write_text("index\tname\n0\tBackground\n1\tIFG\n2\tSTG\n")
    (volumes / "s1.nii.gz").rename("s1_MNI.nii.gz")
    run = {"responses": "{subject}_MNI.nii.gz"}
    dataset = lab.write_and_load_dataset(volumes, run, regions="fine.nii", region_names="names.tsv")
    assert dataset.subjects[0].regions.tolist() == [
        ["", "IFG", "STG"][label] for label in LABELS[LABELS > 0]
    ]
    centroid = nib.affines.apply_affine(lab.AFFINE, np.argwhere(LABELS == 2)).mean(0)
    assert dataset.positions_mm["STG"] == pytest.approx(centroid, abs=0.05)
    inline_dataset = lab.write_and_load_dataset(
        volumes, run, regions="atlas.nii", region_names={1: "IFG", 2: "STG"}
    )
    assert inline_dataset.content_hash == dataset.content_hash


def test_masks_are_intersected_and_voxel_map_is_restored(volumes):
    subject_mask = (np.indices(LABELS.shape)[0] < 2).astype(np.uint8)
    lab.write_nifti("s1_mask.nii", subject_mask)
    dataset = lab.write_and_load_dataset(
        volumes, VOLUMES | {"mask": "{subject}_mask.nii"}, mask="mask.nii"
    )
    is_selected = (LABELS > 0) & (subject_mask > 0)
    values = load_cleaned(dataset, "mean")[0]
    content = dataset.build_voxel_map_files(dataset.subjects[0], values)[".nii.gz"]
    image = nib.Nifti1Image.from_bytes(gzip.decompress(content))
    bold = nib.load("s1.nii.gz").get_fdata()
    expected = np.where(is_selected, bold[..., 0] - bold.mean(-1), np.nan)
    np.testing.assert_allclose(image.get_fdata(), expected, atol=1e-3)
    np.testing.assert_array_equal(image.affine, lab.AFFINE)


def test_missing_mask_adds_a_note(volumes):
    assert "With no mask" in lab.write_and_load_dataset(volumes, VOLUMES).response_notes[0]


@pytest.mark.parametrize(
    ("time_step", "unit", "is_rejected"),
    [(1.9, "sec", True), (1.9, "unknown", True), (2000, "msec", False), (1, "unknown", False)],
)
def test_tr_must_match_header_or_sidecar(volumes, time_step, unit, is_rejected):
    lab.write_nifti("s1.nii.gz", nib.load("s1.nii.gz").get_fdata(), tr_s=time_step, unit=unit)
    if is_rejected:
        with pytest.raises(RestabenchError, match=r"its header gives a TR of 1\.9 s"):
            lab.write_and_load_dataset(volumes, VOLUMES)
        (volumes / "s1.json").write_text('{"RepetitionTime": 2}')
    assert lab.write_and_load_dataset(volumes, VOLUMES).subjects
    (volumes / "s1.json").write_text('{"RepetitionTime": 2.1}')
    with pytest.raises(RestabenchError, match=r"s1\.json gives a TR of 2\.1 s"):
        lab.write_and_load_dataset(volumes, VOLUMES)


@pytest.mark.parametrize(
    ("values", "shift_mm", "message"),
    [
        (LABELS / 3, 0, "threshold them"),
        (LABELS, 500, "selects no voxel"),
        (LABELS, -500, "selects no voxel"),
        (np.ones((5, 4, 3, 2)), 0, "a 3D file"),
    ],
)
def test_invalid_mask_errors(volumes, values, shift_mm, message):
    lab.write_nifti("mask.nii", values, nib.affines.from_matvec(3 * np.eye(3), [shift_mm] * 3))
    with pytest.raises(RestabenchError, match=f"mask.nii: .*{message}"):
        lab.write_and_load_dataset(volumes, VOLUMES, mask="mask.nii")


def test_runs_must_share_a_grid(volumes):
    lab.write_nifti("s1_b.nii", nib.load("s1.nii.gz").get_fdata(), np.eye(4))
    runs = [{"name": "a", **VOLUMES}, {"name": "b", "responses": "{subject}_b.nii"}]
    with pytest.raises(RestabenchError, match="its grid differs"):
        lab.write_and_load_dataset(volumes, runs=[run | {"words": "words.tsv"} for run in runs])


@pytest.mark.parametrize("atlas", ["{hemi}.label.gii", "{hemi}.aparc.annot"])
def test_surface_atlas_distinguishes_hemispheres(surfaces, atlas):
    names = ["unknown", "STG", "IFG"]
    for hemisphere, labels in (("lh", [0, 1, 2]), ("rh", [1, 1, 0])):
        lab.write_gifti(f"{hemisphere}.label.gii", [labels], dict(enumerate(names)))
        colors = np.arange(1, 13).reshape(3, 4)
        nib.freesurfer.write_annot(f"{hemisphere}.aparc.annot", np.array(labels), colors, names)
    dataset = lab.write_and_load_dataset(surfaces, SURFACES, regions=atlas)
    assert dataset.subjects[0].regions.tolist() == ["STG_L", "IFG", "STG_R", "STG_R"]
    maps = dataset.build_voxel_map_files(dataset.subjects[0], np.arange(4))
    left, right = (
        nib.GiftiImage.from_bytes(maps[f"_hemi-{hemisphere}.func.gii"]).agg_data()
        for hemisphere in "LR"
    )
    np.testing.assert_array_equal([left, right], [[np.nan, 0, 1], [2, 3, np.nan]])


def test_invalid_surface_errors(surfaces):
    with pytest.raises(RestabenchError, match="a TR of 2 s"):
        lab.write_and_load_dataset(surfaces, SURFACES, tr_s=2.05)
    lab.write_gifti("mask.gii", np.ones((1, 5)))
    with pytest.raises(RestabenchError, match=r"it has 5 vertices, but .* has 3 L \+ 3 R"):
        lab.write_and_load_dataset(surfaces, SURFACES, mask="mask.gii")
    (surfaces / "s1_hemi-R.func.gii").unlink()
    with pytest.raises(RestabenchError, match="the other hemisphere has no file"):
        lab.write_and_load_dataset(surfaces, SURFACES)


def test_voxel_map_of_plain_array_is_npy(study):
    dataset = lab.write_and_load_dataset(study)
    content = dataset.build_voxel_map_files(dataset.subjects[0], np.arange(6))[".npy"]
    assert np.load(io.BytesIO(content)).tolist() == list(range(6))


@pytest.mark.parametrize(
    ("filename", "cause"),
    [
        ("s1.nii.gz", "ImageFileError: .* is not a gzip file"),
        ("s1.json", "JSONDecodeError: Expect"),
    ],
)
def test_image_read_error_keeps_its_cause(volumes, filename, cause):
    (volumes / filename).write_text("plain text")
    with pytest.raises(RestabenchError, match=f"{filename}: .*{cause}"):
        lab.write_and_load_dataset(volumes, VOLUMES)
