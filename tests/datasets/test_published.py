"""The readers of published datasets, on generated files with the published layouts."""

import re

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from support import published
from support.published import load_validated_dataset
from support.server import serve

from restabench.cli import main
from restabench.datasets.readers import narratives
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.specs.catalog import find_dataset, list_bundled_files


@pytest.fixture
def data_directory(tmp_path, monkeypatch, empty_cache):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(narratives, "VERTEX_COUNT", 20)
    return tmp_path / "data"


def assert_responses(dataset, subject_name, run_name, values):
    (subject,) = (subject for subject in dataset.subjects if subject.name == subject_name)
    (run,) = (run for run in dataset.runs if run.name == run_name)
    expected = np.nan_to_num(values - values.mean(axis=0))
    np.testing.assert_allclose(dataset.load_responses(subject, run, "mean"), expected, atol=1e-5)


def get_unit_texts(run):
    return [" ".join(run.words[unit.start : unit.stop]) for unit in run.units]


def get_row_counts(dataset):
    return [subject.row_counts for subject in dataset.subjects]


def write_local_card(directory, name, url):
    """Copy the shipped card `name`, with each of its URLs replaced by `url`."""
    path = directory / "local.yaml"
    path.write_text(re.sub(r"https?://\S+", url, list_bundled_files("brain")[name].read_text()))
    return str(path)


@pytest.mark.parametrize("name", list_bundled_files("brain"))
def test_shipped_card_has_license_and_citation(name):
    card = find_dataset(name).card
    assert card.name == name
    assert all([card.description, card.license, card.citation])


def test_tuckute_table_matches_assembly(real_data, tmp_path, monkeypatch):
    table = pd.read_csv(real_data("tuckute2024/bold_response_LH.csv"))
    from_table = load_validated_dataset("tuckute2024")
    values = table[["lang_LH_netw"]].to_numpy()
    published.write_tuckute(tmp_path, table["sentence"].tolist(), values)
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    assert load_validated_dataset("tuckute2024").content_hash == from_table.content_hash
    assert from_table.runs[0].sampling.passages == list(range(1000))
    assert_responses(from_table, "mean-of-five", "sentences", values)


def test_pereira_splits_experiments_and_checks_sum(data_directory):
    assembly = published.write_pereira(data_directory)
    for name, rows, voxel_count, subject_count, passage_count in [
        ("pereira2018-243", slice(243), 8031, 6, 72),
        ("pereira2018-384", slice(243, None), 12155, 9, 96),
    ]:
        dataset = load_validated_dataset(name)
        (run,) = dataset.runs
        assert get_unit_texts(run) == assembly["stimulus"][rows].tolist()
        assert len(dataset.subjects) == subject_count
        assert run.sampling.passages[-1] + 1 == passage_count
        assert sum(len(subject.regions) for subject in dataset.subjects) == voxel_count
        assert dataset.fold_groups[run.name] == assembly["story"][rows].tolist()
        values = assembly["values"][rows, assembly["subject"] == "019"]
        assert_responses(dataset, "019", run.name, values)
    with h5py.File(assembly["path"], "r+") as file:
        file["data"][0, 0] += 100
    with pytest.raises(RestabenchError, match=r"sum to 1935595\.263"):
        load_validated_dataset("pereira2018-243")


def test_blank_aligns_fragments_with_rows_at_applied_delay(data_directory):
    assembly = published.write_blank(data_directory)
    dataset = load_validated_dataset("blank2014")
    assert [run.name for run in dataset.runs] == published.BLANK_STORIES
    run = dataset.runs[0]
    assert get_unit_texts(run) == [text.strip() for text in assembly["stimulus"][:165]]
    assert [unit.row + 4 / run.sampling.tr_s for unit in run.units] == list(range(165))
    assert_responses(dataset, "061", "Aqua", assembly["values"][:165, :12])
    assert dataset.response_notes == ["Subject 061 has 1 voxels that are NaN, which are left out."]


def test_fedorenko_groups_words_by_sentence_in_either_axis_order(data_directory):
    assembly = published.write_fedorenko(data_directory)
    dataset = load_validated_dataset("fedorenko2016")
    assert get_unit_texts(dataset.runs[0]) == assembly["stimulus"].tolist()
    assert dataset.runs[0].sentence_starts == list(range(0, 416, 8))
    assert [len(subject.regions) for subject in dataset.subjects] == [47, 8, 9, 15, 18]
    assert_responses(dataset, "2", "sentences", assembly["values"][:, 47:55])
    with h5py.File(assembly["path"], "r+") as file:
        file["data"] = file.pop("data")[()].T
    assert load_validated_dataset("fedorenko2016").content_hash == dataset.content_hash


@pytest.mark.parametrize(
    ("write_assembly", "variable", "value", "message"),
    [
        (published.write_fedorenko, "data", np.ones((416, 96)), r"'data' of shape \(416, 97\)"),
        (published.write_fedorenko, "word_num", np.zeros(416), "52 sentences of 8 words"),
        (published.write_fedorenko, "subject_UID", np.ones(97), "electrodes"),
        (published.write_blank, "subject_id", np.ones(60), "8 stories and 5 subjects"),
        (published.write_tuckute, "data", np.ones((1000, 1)), "maximum response"),
    ],
)
def test_unexpected_assembly_is_rejected(data_directory, write_assembly, variable, value, message):
    path = write_assembly(data_directory)["path"]
    with h5py.File(path, "r+") as file:
        del file[variable]
        file[variable] = value
    with pytest.raises(RestabenchError, match=message):
        load_validated_dataset(path.parent.name)


def test_truncated_assembly_is_rejected_with_cause(data_directory):
    path = published.write_blank(data_directory)["path"]
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(RestabenchError, match=r"a complete netCDF-4 file \(OSError: .*truncated"):
        load_validated_dataset("blank2014")


def test_lebel_uses_word_midpoints_and_starts_at_ten_seconds(data_directory):
    responses = published.write_lebel(data_directory)
    dataset = load_validated_dataset("lebel2023")
    assert get_row_counts(dataset) == [{"avatar": 40, "souls": 50}, {"souls": 50}]
    for run in dataset.runs:
        assert run.sampling.first_scan_s == 10
        assert run.sampling.onsets_s[19:21] == pytest.approx([9.7, 11.7])
        assert run.sentence_starts[:2] == [0, 20]  # the only pause
        assert "".join(run.words).islower()
    assert_responses(dataset, "UTS04", "avatar", responses["UTS04", "avatar"])


def test_lebel_checks_shapes(data_directory):
    published.write_lebel(data_directory)
    subjects_directory = data_directory / "lebel2023/preprocessed_data"
    (subjects_directory / "UTS05").rename(subjects_directory / "UTS01")
    with pytest.raises(RestabenchError, match="81,126 voxels"):
        load_validated_dataset("lebel2023")
    (data_directory / "lebel2023/respdict.json").write_text('{"souls": 71}')
    with pytest.raises(RestabenchError, match="51 scans"):
        load_validated_dataset("lebel2023")


def test_invalid_json_is_rejected_with_cause(data_directory):
    published.write_lebel(data_directory)
    (data_directory / "lebel2023/respdict.json").write_text('{"souls": ')
    with pytest.raises(RestabenchError, match=r"a JSON object \(JSONDecodeError: Expecting value"):
        load_validated_dataset("lebel2023")


def test_narratives_uses_audio_clock_and_skips_excluded_acquisitions(data_directory):
    responses = published.write_narratives(data_directory)
    dataset = load_validated_dataset("narratives")
    assert {subject.name: list(subject.row_counts) for subject in dataset.subjects} == {
        "sub-001": ["pieman"],
        "sub-002": ["milkywayvodka", "pieman", "piemanpni"],
        "sub-004": ["milkywayoriginal"],
    }
    assert {run.sampling.first_scan_s for run in dataset.runs} == {30 + 6 * 1.5 - 4.5}
    assert_responses(dataset, "sub-001", "pieman", responses["sub-001_task-pieman_run-2"][26:70])
    files = dataset.build_voxel_map_files(dataset.subjects[0], np.arange(40))
    assert nib.GiftiImage.from_bytes(files["_hemi-R.func.gii"]).agg_data()[0] == 20


def test_narratives_checks_vertex_count(data_directory, monkeypatch):
    published.write_narratives(data_directory)
    monkeypatch.setattr(narratives, "VERTEX_COUNT", 40_962)
    with pytest.raises(RestabenchError, match="40,962 vertices"):
        load_validated_dataset("narratives")


@pytest.mark.parametrize("name", ["lebel2023", "narratives"])
def test_large_dataset_is_not_downloaded_implicitly(data_directory, name):
    with pytest.raises(DatasetUnavailableError, match=f"restabench fetch {name} --stories"):
        load_validated_dataset(name)


def test_user_card_selects_from_files_of_shipped_card(data_directory, tmp_path):
    published.write_lebel(data_directory)
    card = tmp_path / "card.yaml"
    common_keys = "name: subset\nkind: timecourse\nreader: lebel2023\ntr_s: 2\nsubjects: [UTS05]\n"
    card.write_text(common_keys + "stories: [souls]")
    assert get_row_counts(load_validated_dataset(card)) == [{"souls": 50}]
    card.write_text(common_keys + "stories: [avatar]")
    with pytest.raises(DatasetUnavailableError, match=r"restabench fetch .*card\.yaml"):
        load_validated_dataset(card)


def test_fetch_lebel_prints_size_and_downloads_only_selection(data_directory, tmp_path, capsys):
    published.write_lebel(tmp_path / "web")
    expected_files = ["TextGrids/souls.TextGrid", "preprocessed_data/UTS05/souls.hf5"]
    size_bytes = sum((tmp_path / "web/lebel2023" / file).stat().st_size for file in expected_files)
    with serve(tmp_path / "web/lebel2023") as server:
        card = write_local_card(tmp_path, "lebel2023", server.url)
        assert main(["fetch", card]) == 1
        assert "Stories: avatar souls" in capsys.readouterr().err
        command = ["fetch", card, "--subjects", "UTS05", "--stories"]
        assert main([*command, "souls", "--dry-run"]) == 0
        assert f"{size_bytes / 1000:.1f} kB to download" in capsys.readouterr().out
        assert main([*command, "avatar"]) == 1
        assert "has no preprocessed_data/UTS05/avatar.hf5" in capsys.readouterr().out
        assert server.downloaded == ["respdict.json"]
        assert main([*command, "souls"]) == 0
        assert server.downloaded[1:] == expected_files
        assert main([*command, "all"]) == 0
    assert get_row_counts(load_validated_dataset(card)) == [{"souls": 50}]


def test_fetch_narratives_lists_subjects_of_stories(data_directory, tmp_path, capsys):
    published.write_narratives(tmp_path / "web")
    with serve(tmp_path / "web/narratives") as server:
        card = write_local_card(tmp_path, "narratives", server.url)
        command = ["fetch", card, "--stories", "pieman", "milkywayoriginal"]
        assert main(command) == 1
        assert "Subjects: sub-001 sub-002 sub-004" in capsys.readouterr().err
        assert main([*command, "--subjects", "sub-001", "sub-004"]) == 0
    assert len([file for file in server.downloaded if file.endswith(".gii")]) == 4
    subjects = load_validated_dataset(card).subjects
    assert [subject.name for subject in subjects] == ["sub-001", "sub-004"]
