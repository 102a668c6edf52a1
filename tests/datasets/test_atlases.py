"""The tables of atlases, and CIFTI."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from support import lab

from restabench.datasets.formats.label_tables import read_label_table
from restabench.errors import RestabenchError

LABELS = np.array([0, 1, 1, 2, 3, 3], np.int16).reshape(6, 1, 1)
TABLE = "index,name\n1,Alpha\n2,Beta\n3,Gamma\n"
VERTICES = cifti2.BrainModelAxis.from_surface([0, 2, 3, 5], 6, "CortexLeft")
VOXELS = cifti2.BrainModelAxis.from_mask(np.ones((2, 1, 1)), "ThalamusLeft", lab.AFFINE)


@pytest.fixture
def load_with_names(study):
    lab.write_nifti("s1.nii", np.load("s1.npy").T.reshape(6, 1, 1, 104))
    lab.write_nifti("atlas.nii", LABELS)

    def load(names, **keys):
        if isinstance(names, str):
            Path("names.csv").write_text(names)
        keys |= {"regions": "atlas.nii", "region_names": "names.csv" if "," in names else names}
        return lab.write_and_load_dataset(study, {"responses": "s1.nii"}, **keys)

    return load


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("txt", "#No. Label Name: R G B A\n\n1  Alpha 70 130 180 0\n2\tBeta   1 2 3 0\n"),
        ("txt", "1\tAlpha\t120\t18\t131\t0\n2\tBeta\t120\t18\t132\t0\n"),
        ("csv", "ROI Label,ROI Name,R,A,S\n1,Alpha,-26,-34,-18\n2,Beta,-26,-78,-14\n"),
        ("csv", "Atlas v2\nname;label\nBeta;2\nAlpha;1\n"),
        ("tsv", "index\tlabel\tnetwork\n1.0\tAlpha\tVis\n2.0\tBeta\tVis\n"),
        ("txt", "1 Alpha 2001\n2 Beta 2002\n"),
        ("txt", "FAG\tAlpha\t1\nFAD\tBeta\t2\n"),
        ("label", '# ITK-SnAP\n 1 255 0 0 1 1 1 "Alpha"\n 2 0 255 0 1 1 1 "Beta"\n'),
        ("txt", "Alpha\n1 120 18 134 255\nBeta\n2 120 18 135 255\n"),
        ("txt", "Alpha\nBeta\n"),
        ("json", '{"1": "Alpha", "2": "Beta"}'),
        (
            "xml",
            "<atlas><header><type>Probabilistic</type></header><data>"
            '<label index="0">Alpha</label><label index="1">Beta</label></data></atlas>',
        ),
        (
            "xml",
            "<atlas><data><label><index>1</index><name>Alpha</name></label>"
            "<label><index>2</index><name>Beta</name></label></data></atlas>",
        ),
    ],
)
def test_label_table_layouts(tmp_path, suffix, text):
    (path := tmp_path / f"labels.{suffix}").write_text(text)
    assert read_label_table(path).names == {1: "Alpha", 2: "Beta"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("index,name\n0,Alpha\n1,Beta\n2,Gamma\n", "label 0 is 'Alpha'.*0 to 2.*1 to 3.*add 1"),
        ({0: "Alpha", 1: "Beta"}, "label 0 is 'Alpha'"),
        ("index,name\n1,Alpha\n2,Beta\n", "no name for label 3"),
        (TABLE + "4,D\n5,E\n6,F\n", "an atlas with more regions"),
        (TABLE + "3,Delta\n", "label 3 is both 'Gamma' and 'Delta'"),
    ],
)
def test_names_that_contradict_the_atlas_are_rejected(load_with_names, names, message):
    with pytest.raises(RestabenchError, match=message):
        load_with_names(names)


def test_unused_names_and_labels_are_noted(load_with_names):
    assert load_with_names(TABLE + "0,Background\n").response_notes == []
    assert "no voxel of Delta" in load_with_names(TABLE + "17,Delta\n").response_notes[0]
    dataset = load_with_names({2: "Beta"})
    assert dataset.regions == ["Beta"]
    assert "omits label 1, 3" in dataset.response_notes[0]


def test_regions_lost_in_resampling_or_masking_are_noted(load_with_names):
    fine_labels = np.repeat(np.minimum(LABELS, 2), 3, axis=0)
    fine_labels[0] = 3  # between the centers of the responses' voxels
    affine = lab.AFFINE @ nib.affines.from_matvec(np.diag([1 / 3, 1, 1]), [-1 / 3, 0, 0])
    lab.write_nifti("atlas.nii", fine_labels, affine)
    lab.write_nifti("mask.nii", (LABELS < 2).astype(np.uint8))
    assert load_with_names(TABLE, mask="mask.nii").response_notes == [
        "atlas.nii: Gamma has no voxel after resampling.",
        "atlas.nii: Beta has no voxel inside a subject's mask.",
    ]


def write_series(path, axis):
    axes = (cifti2.SeriesAxis(0, 2.0, 104), axis)
    cifti2.Cifti2Image(np.load("s1.npy")[:, : len(axis)].astype("f4"), axes).to_filename(path)


def write_dense_labels(path, labels, axis):
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "IFG", "STG"])}
    axes = (cifti2.LabelAxis(["atlas"], [table]), axis)
    cifti2.Cifti2Image(np.array([labels], "f4"), axes).to_filename(path)


def test_dense_series_takes_regions_by_vertex_and_restores_maps(study):
    write_series("s1.dtseries.nii", VERTICES + VOXELS)
    all_vertices = cifti2.BrainModelAxis.from_surface(range(6), 6, "CortexLeft")
    write_dense_labels("atlas.dlabel.nii", [1, 2, 0, 2, 1, 1], all_vertices)
    run = {"responses": "{subject}.dtseries.nii"}
    dataset = lab.write_and_load_dataset(study, run, regions="atlas.dlabel.nii")
    (subject,) = dataset.subjects
    assert subject.regions.tolist() == ["IFG", "STG", "IFG"]
    expected = np.load("s1.npy")[:, [0, 2, 3]]
    actual = dataset.load_responses(subject, dataset.runs[0], "mean")
    np.testing.assert_allclose(actual, expected - expected.mean(0), atol=1e-5)
    content = dataset.build_voxel_map_files(subject, np.arange(3))[".dscalar.nii"]
    image = cifti2.Cifti2Image.from_bytes(content)
    np.testing.assert_array_equal(image.get_fdata(), [[0, np.nan, 1, 2, np.nan, np.nan]])
    assert image.header.get_axis(1) == VERTICES + VOXELS


def test_parcellated_series_names_its_regions(study):
    parcels = cifti2.ParcelsAxis.from_brain_models([("IFG", VERTICES), ("Thalamus", VOXELS)])
    write_series("s1.ptseries.nii", parcels)
    dataset = lab.write_and_load_dataset(study, {"responses": "s1.ptseries.nii"})
    assert dataset.regions == ["IFG", "Thalamus"]
    assert list(dataset.build_voxel_map_files(dataset.subjects[0], [1, 2])) == [".pscalar.nii"]


def test_invalid_cifti_errors(study):
    write_series("s1.dtseries.nii", VERTICES)
    run = {"responses": "s1.dtseries.nii"}
    with pytest.raises(RestabenchError, match="a TR of 2 s"):
        lab.write_and_load_dataset(study, run, tr_s=2.05)
    other_mesh = cifti2.BrainModelAxis.from_surface([0, 1], 10, "CortexLeft")
    write_dense_labels("atlas.dlabel.nii", [1, 2], other_mesh)
    with pytest.raises(RestabenchError, match="its mesh or grid differs"):
        lab.write_and_load_dataset(study, run, regions="atlas.dlabel.nii")
    Path("s1.dtseries.nii").write_bytes(Path("s1.dtseries.nii").read_bytes()[:-100])
    with pytest.raises(RestabenchError, match="not a valid image"):
        lab.write_and_load_dataset(study, run)
