"""The datasets of the overall and reading boards, and the Podcast."""

import hashlib
import pickle
import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import zscore
from support.server import serve

from restabench.cli import main
from restabench.datasets.loading import load_dataset
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.specs.catalog import find_dataset


def load_matrix(dataset, column=0):
    """Return one column of the first run, as (subject_count, row_count)."""
    run = dataset.runs[0]
    return np.array([dataset.load_responses(s, run, "cosine")[:, column] for s in dataset.subjects])


def write_mirror_card(name, url, **download_keys):
    """Copy the shipped card `name` to card.yaml, with its downloads from `url`."""
    card = yaml.safe_load(find_dataset(name).path.read_text())
    card["downloads"] |= {"url": url, **download_keys}
    card["downloads"]["other_urls"] = dict.fromkeys(card["downloads"].get("other_urls", {}), url)
    Path("card.yaml").write_text(yaml.safe_dump(card))


def compute_sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("name", "directory", "subject_count", "sentence_count", "row_count", "response_count"),
    [
        ("naturalstories-fmri", "naturalstories-fmri", 1, None, 1552, 1552),
        ("pereira2018-mean", "pereira2018-mean", 1, 627, 627, 627),
        ("frank2015-n400", "frank2015", 24, 205, 1931, 32_033),
        ("frank2015-gaze", "frank2015", 35, 205, 1931, 32_793),
        ("tuckute2024-participants", "tuckute2024", 10, 1000, 1000, 9988),
    ],
)
def test_checked_download_gives_published_counts(
    real_data,
    tmp_path,
    monkeypatch,
    name,
    directory,
    subject_count,
    sentence_count,
    row_count,
    response_count,
):
    with serve(real_data(directory)) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("RESTABENCH_DATA")
        write_mirror_card(name, server.url)
        dataset = load_dataset(find_dataset("card.yaml"))
    assert sorted(server.downloaded) == sorted(find_dataset(name).card.downloads.files)
    assert len(dataset.subjects) == subject_count
    assert sum(map(dataset.get_row_count, dataset.runs)) == row_count
    masks = [dataset.get_present_rows(s, run) for s in dataset.subjects for run in dataset.runs]
    assert sum(mask.sum() for mask in masks) == response_count
    assert sentence_count in (None, len(dataset.runs[0].sentence_starts))


def test_tuckute_participants_average_to_published_mean(real_data):
    path = real_data("tuckute2024/bold_response_LH.csv")
    dataset = load_dataset(find_dataset("tuckute2024-participants"))
    column = dataset.regions.index(dataset.settings.headline.region)
    sources = dataset.response_store.sources
    raw = [
        sources[s].read().runs["sentences"]().values for s in ("848", "853", "865", "875", "876")
    ]
    expected = pd.read_csv(path)["lang_LH_netw"]
    np.testing.assert_allclose(np.nanmean(raw, axis=0)[:, column], expected, atol=1e-5)
    assert dataset.text_hash == load_dataset(find_dataset("tuckute2024")).text_hash


def test_pereira_is_in_reading_order(real_data):
    directory = real_data("pereira2018-mean")
    dataset = load_dataset(find_dataset("pereira2018-mean"))
    (run,) = dataset.runs
    texts = [" ".join(run.words[unit.start : unit.stop]) for unit in run.units]
    lines = [
        " ".join(line.split())
        for count in (384, 243)
        for line in (directory / f"stimuli_{count}sentences.txt").read_text().splitlines()
    ]
    assert np.sum(np.array(texts) == lines) >= 336 + 239
    assert len(set(run.passage_starts)) == 96 + 72
    assert dataset.get_covariates(run).sum(axis=0).tolist() == [384, 243]
    table = pd.read_csv(directory / "pereira_averaged_with_passage.csv")
    effects = table.set_index(table["Sentence"].str.split().str.join(" "))["EffectSize"]
    np.testing.assert_allclose(load_matrix(dataset)[0], zscore(effects[texts], ddof=1), atol=1e-4)


def test_futrell_is_aligned_and_anonymous(real_data, empty_cache):
    real_data("futrell2018")
    dataset = load_dataset(find_dataset("futrell2018"))
    times = load_matrix(dataset)
    assert times.shape == (180, 10_256)
    assert np.isfinite(times).sum() == 848_875
    assert dataset.subjects[0].name == "001"
    assert not any(b'"W001"' in path.read_bytes() for path in empty_cache.rglob("*.npz"))
    # A reader cannot see the next word, so its length must not predict the reading time.
    means, lengths = np.nanmean(times, axis=0), np.array([len(w) for w in dataset.runs[0].words])
    assert np.corrcoef(means, lengths)[0, 1] > 0.15
    assert abs(np.corrcoef(means[:-1], lengths[1:])[0, 1]) < 0.06


def test_pickle_requires_checksum_and_allowed_globals(real_data, tmp_path, monkeypatch):
    directory = shutil.copytree(real_data("naturalstories-fmri"), tmp_path / "naturalstories-fmri")
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = directory / "response/d_shift_0"
    path.chmod(0o644)
    path.write_bytes(pickle.dumps({"boar": Path("series.npy")}))
    with pytest.raises(RestabenchError, match="d_shift_0: expected the SHA-256 f4891ad7"):
        assert load_dataset(find_dataset("naturalstories-fmri")).subjects
    files = find_dataset("naturalstories-fmri").card.downloads.files
    files["response/d_shift_0"] = compute_sha256(path)
    with serve(directory) as server:
        write_mirror_card("naturalstories-fmri", server.url, files=files)
        with pytest.raises(RestabenchError, match=r"pathlib.* is not allowed"):
            assert load_dataset(find_dataset("card.yaml")).subjects


def test_podcast_is_fetched_by_subject_and_cut_at_onsets(real_data, tmp_path, monkeypatch):
    """The transcript is real. The recording is simulated, and shorter in channels and rate."""
    remote = shutil.copytree(
        real_data("podcast"), tmp_path / "remote", copy_function=shutil.copyfile
    )
    remote.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RESTABENCH_DATA")
    files = find_dataset("podcast").card.downloads.files
    transcript_file, _, subject_file, *_ = files
    info = mne.create_info(["G1", "G2"], 32.0, "ecog")
    info["chs"][0]["loc"][:3] = -0.06, -0.02, 0.01
    values = np.random.default_rng(0).normal(size=(2, 1800 * 32))
    (remote / subject_file).parent.mkdir(parents=True)
    mne.io.RawArray(values, info, verbose="error").save(remote / subject_file, verbose="error")
    files[subject_file] = compute_sha256(remote / subject_file)
    with serve(remote) as server:
        write_mirror_card("podcast", server.url, files=files)
        with pytest.raises(DatasetUnavailableError, match=r"fetch card\.yaml --subjects NAME"):
            load_dataset(find_dataset("card.yaml"))
        assert main(["fetch", "card.yaml"]) != 0
        assert main(["fetch", "card.yaml", "--subjects", "sub-02"]) == 0
    assert sorted(server.downloaded) == [subject_file, transcript_file]

    dataset = load_dataset(find_dataset("card.yaml"))
    (subject,), (run,) = dataset.subjects, dataset.runs
    assert (subject.name, subject.epoch_axes.space) == ("sub-02", "mni")
    assert subject.epoch_axes.positions_mm == {"G1": [-60, -20, 10]}
    is_present = dataset.get_present_rows(subject, run)
    assert is_present.tolist() == [True] * 5130 + [False] * 6
    onsets_s = pd.read_csv(remote / transcript_file, sep="\t").groupby("word_idx")["start"].first()
    expected = values[:, np.round(onsets_s[is_present] * 32).astype(int)].T
    actual = dataset.load_epochs(subject, run)[is_present, :, dataset.times_s.index(0)]
    np.testing.assert_allclose(actual, zscore(expected, ddof=1), atol=1e-4)
