"""What the file-based families share: checksums, downloads, twins, and the paper's suite."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.models import encode_layers, load_on_cpu, write_card
from support.released_models import save_elmo, save_stand_ins
from support.server import serve
from support.stories import build_story, build_story_inputs
from support.tiny import build_network, save_model
from support.wehbe import Planted, write_wehbe

import restabench
from restabench.cli import main
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.extraction.conformance import check_model
from restabench.specs.catalog import list_bundled_files
from restabench.specs.model_choice import find_model

TORCH_FAMILIES = ["elmo", "googlelm", "use-lite"]
FILE_FAMILIES = ["static", *TORCH_FAMILIES]


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    words = [*build_story(2000).words, "water", "house", "money", "people"]
    return save_stand_ins(tmp_path_factory.mktemp("stand-ins"), words)


def encode_story(reference, context):
    return encode_layers(load_on_cpu(reference), build_story_inputs(12, context))["L0"]


@pytest.mark.parametrize("suffix", ["", "-untrained"])
@pytest.mark.parametrize("family", FILE_FAMILIES)
def test_model_and_twin_conform(family, suffix, cards):
    checks = check_model(load_on_cpu(f"{cards[family]}{suffix}"))
    pooling_outcome = None if family == "use-lite" else True
    assert [check.passed for check in checks] == [True] * 4 + [pooling_outcome]


@pytest.mark.parametrize("family", FILE_FAMILIES)
def test_twin_is_reproducible_and_differs_from_model(family, cards):
    twin_vectors = encode_story(f"{cards[family]}-untrained", 1)
    assert_allclose(encode_story(f"{cards[family]}-untrained", 1), twin_vectors)
    assert not np.allclose(encode_story(cards[family], 1), twin_vectors, atol=1e-3)


@pytest.mark.parametrize("family", TORCH_FAMILIES)
def test_bfloat16_approximates_float32(family, cards, tmp_path):
    source = cards[family].parent / family
    card = write_card(tmp_path, family=family, source=source, precision="bfloat16")
    expected = encode_story(cards[family], 0)
    assert 0 < np.linalg.norm(encode_story(card, 0) - expected) / np.linalg.norm(expected) < 0.1


@pytest.mark.gpu
@pytest.mark.parametrize("family", TORCH_FAMILIES)
def test_cuda_matches_cpu(family, cards):
    cuda_runs = restabench.represent(cards[family], "demo", device="cuda")
    cpu_runs = restabench.represent(cards[family], "demo", device="cpu")
    assert len(cpu_runs) == 2
    for run, layers in cpu_runs.items():
        for layer, expected in layers.items():
            assert_allclose(cuda_runs[run][layer], expected, atol=1e-4, rtol=1e-3)


def test_paper_suite_runs_with_five_families(cards, tmp_path, monkeypatch, capsys):
    data_directory = write_wehbe(
        tmp_path / "data", subject_count=2, scan_counts=(50, 50), voxel_count=30, signal=Planted()
    )
    monkeypatch.setenv("RESTABENCH_DATA", str(data_directory))
    bert_directory = save_model(build_network("bert"), tmp_path / "bert")
    bert_card = write_card(tmp_path, "tiny-bert", source=bert_directory)
    model_options = [f"--model={card}" for card in (bert_card, *cards.values())]
    status = main(["run", "paper", *model_options, "--out", str(tmp_path / "out")])
    assert status == 0, capsys.readouterr()
    scores = restabench.load_scores(tmp_path / "out").dropna(subset="value")
    for name in ["tiny-bert", *(f"tiny-{family}" for family in FILE_FAMILIES)]:
        specs = set(scores.spec[scores.model == name])
        assert specs >= {"stability", "cross-model", "delay", "context", "regions", "headline"}
        assert set(scores.spec[scores.model == f"{name}-untrained"]) == {"headline"}


def test_bundled_cards_match_file_names_and_can_verify_weights():
    names = list_bundled_files("models")
    assert "use-lite" in names
    for name in names:
        card = find_model(name).card
        assert card.name == name
        if card.family != "huggingface":
            assert card.n_parameters or all(card.downloads.files.values())


def test_wrong_parameter_count_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    directory = save_elmo(tmp_path / "elmo")
    for filename in find_model("elmo").card.downloads.files:
        (directory / filename.rpartition("_")[2]).rename(directory / filename)
    with pytest.raises(RestabenchError, match=r"about 93,600,000 parameters.*with another name"):
        load_on_cpu("elmo")


def test_wrong_checksum_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    (filename,) = find_model("use-lite").card.copies
    (tmp_path / "use-lite").mkdir()
    (tmp_path / "use-lite" / filename).write_bytes(b"other")
    with pytest.raises(RestabenchError, match="is not the released file of use-lite"):
        load_on_cpu("use-lite")


def test_weights_are_downloaded_once_and_failure_is_not_a_skip(cards, tmp_path, empty_cache):
    archive = shutil.make_archive(tmp_path / "web/elmo", "gztar", cards["elmo"].parent / "elmo")
    checksums = {"elmo.tar.gz": hashlib.sha256(Path(archive).read_bytes()).hexdigest()}
    with serve(tmp_path / "web") as server:
        downloads = {"url": server.url, "files": checksums}
        card = write_card(tmp_path, family="elmo", source="stand-in", downloads=downloads)
        server.faults.append(404)
        with pytest.raises(RestabenchError, match=r"404.*RESTABENCH_DATA/stand-in") as raised:
            load_on_cpu(card)
        assert not isinstance(raised.value, DatasetUnavailableError)
        for _ in range(2):
            assert load_on_cpu(card).metadata["architecture"] == "elmo"
        assert server.downloaded == ["elmo.tar.gz"] * 2
