import errno
import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from support.reports import make_headline_result, make_stored_table, write_results

from restabench.cli import main
from restabench.errors import RestabenchError
from restabench.reports.site import build_site
from restabench.reports.site_directory import MANIFEST, SiteDirectory


def write_headlines(directory, *models):
    results = [make_headline_result(model, make_stored_table(0.1)) for model in models]
    return write_results(directory, *results)


def test_site_is_rebuilt_only_when_outdated(tmp_path):
    results_directory, site = write_headlines(tmp_path / "out", "a"), tmp_path / "site"
    modified_ns = build_site(results_directory, site).stat().st_mtime_ns
    assert build_site(results_directory, site).stat().st_mtime_ns == modified_ns
    (site / "model-a.html").unlink()
    build_site(results_directory, site)
    assert (site / "model-a.html").exists()
    build_site(write_headlines(results_directory, "b"), site)
    assert (site / "model-b.html").exists()


def test_rebuild_deletes_only_generated_files(tmp_path):
    results_directory, site = write_headlines(tmp_path / "out", "a", "b"), tmp_path / "site"
    build_site(results_directory, site)
    user_download, outside_file = site / "files/model-b--user.csv", tmp_path / "outside.txt"
    user_files = [site / "notes.html", user_download, outside_file]
    for path in user_files:
        path.write_text("user content")
    manifest = json.loads((site / MANIFEST).read_text())
    manifest["files"] += ["../outside.txt", str(outside_file)]
    (site / MANIFEST).write_text(json.dumps(manifest))
    shutil.rmtree(results_directory / "study/b")
    build_site(results_directory, site)
    assert list(site.rglob("model-b*")) == [user_download]
    assert {path.read_text() for path in user_files} == {"user content"}


@pytest.mark.parametrize("content", ["", "{}", '{"stamp": null, "files": []}', "\0\0"])
def test_empty_manifest_is_recovered_from_pages(content, tmp_path):
    results_directory, site = write_headlines(tmp_path / "out", "a", "b"), tmp_path / "site"
    build_site(results_directory, site)
    user_copy = Path(shutil.copy(site / "model-b.html", site / "copy.html"))
    (site / MANIFEST).write_text(content)
    (site / "compare.html").write_text("")
    shutil.rmtree(results_directory / "study/b")
    build_site(write_headlines(results_directory, "c"), site)
    assert (site / "model-c.html").exists()
    assert (site / "compare.html").stat().st_size > 0
    assert list(site.rglob("model-b*")) == []
    assert user_copy.exists()


def test_user_index_is_not_overwritten(tmp_path):
    results_directory, index = write_headlines(tmp_path / "out", "a"), tmp_path / "index.html"
    index.write_text("my home page")
    with pytest.raises(RestabenchError, match=r"index\.html: the report would overwrite"):
        build_site(results_directory, tmp_path)
    assert index.read_text() == "my home page"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.html", "out"]


def test_report_command_rejects_directory_without_results(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 1
    assert "no results" in capsys.readouterr().err


def test_report_command_rejects_site_that_is_file(tmp_path, capsys):
    (tmp_path / "site").touch()
    assert main(["report", str(write_headlines(tmp_path, "a"))]) == 1
    assert f"{os.strerror(errno.EEXIST)}. Choose a writable directory." in capsys.readouterr().err


def test_full_disk_error_keeps_cause_without_hint(tmp_path):
    cause = OSError(errno.ENOSPC, "No space left on device")
    with (
        patch.object(Path, "write_bytes", side_effect=cause),
        pytest.raises(RestabenchError, match=r"No space left on device\.$") as raised,
    ):
        SiteDirectory(tmp_path).write({"index.html": b""}, "fingerprint")
    assert raised.value.__cause__ is cause
