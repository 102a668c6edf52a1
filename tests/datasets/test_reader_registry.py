"""A new reader requires one module and one registry entry."""

import sys

import pytest
import yaml
from support.published import load_validated_dataset
from support.server import serve

from restabench.cli import main
from restabench.errors import RestabenchError
from restabench.registries.lazy import import_object
from restabench.registries.readers import READERS, Reader
from restabench.specs.catalog import find_dataset
from restabench.specs.reference import build_json_schema

READER_MODULE = """
import numpy as np

from restabench.datasets.readers.published import get_remote_files
from restabench.datasets.source import DatasetSource, Recording, SubjectSource, make_array_loaders
from restabench.stimuli.run import build_trial_run


def select_files(file, subjects, stories):
    return [f"{subject}.txt" for subject in subjects]


def read_dataset(file):
    path = get_remote_files(file).fetch(["ann.txt"])["ann.txt"]
    run = build_trial_run("trials", [f"Sentence {index}." for index in range(10)])
    source = SubjectSource(
        [path], lambda: Recording(make_array_loaders({run.name: np.loadtxt(path)}, path))
    )
    return DatasetSource([run], {"ann": source})
"""


@pytest.fixture
def toy_reader(tmp_path, monkeypatch, empty_cache):
    (tmp_path / "toy_reader.py").write_text(READER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    reader = Reader("toy_reader:read_dataset", "trials", "toy_reader:select_files")
    monkeypatch.setitem(READERS, "toy", reader)
    yield
    sys.modules.pop("toy_reader", None)


def write_toy_card(directory, **overrides):
    path = directory / "card.yaml"
    keys = {"name": "toy", "kind": "trials", "reader": "toy", **overrides}
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    return str(path)


@pytest.mark.parametrize("name", list(READERS))
def test_registry_references_resolve(name):
    reader = READERS[name]
    assert callable(import_object(reader.read))
    assert reader.select_files is None or callable(import_object(reader.select_files))


def test_unregistered_reader_is_rejected_with_suggestion(tmp_path):
    with pytest.raises(RestabenchError, match=r"card\.yaml:3: .*'alice'.*Did you mean 'alice2016'"):
        find_dataset(write_toy_card(tmp_path, reader="alice"))


def test_registered_reader_is_in_json_schema(toy_reader):
    field = build_json_schema("dataset")["$defs"]["DatasetCard"]["properties"]["reader"]
    assert field["enum"] == list(READERS)
    assert "toy" in field["enum"]


def test_registered_reader_checks_kind(toy_reader, tmp_path):
    with pytest.raises(RestabenchError, match="the reader 'toy' requires 'kind: trials'"):
        find_dataset(write_toy_card(tmp_path, kind="timecourse", tr_s=2))


def test_registered_reader_fetches_and_reads(toy_reader, tmp_path):
    (tmp_path / "ann.txt").write_text("".join(f"{row} {row**2}\n" for row in range(10)))
    with serve(tmp_path) as server:
        card = write_toy_card(tmp_path, downloads={"url": server.url})
        assert main(["fetch", card, "--subjects", "ann"]) == 0
    assert server.downloaded == ["ann.txt"]
    (subject,) = load_validated_dataset(card).subjects
    assert subject.row_counts == {"trials": 10}


def test_fetch_reports_reader_without_downloads(toy_reader, tmp_path, capsys):
    assert main(["fetch", write_toy_card(tmp_path)]) == 1
    assert "toy has nothing to download" in capsys.readouterr().err
