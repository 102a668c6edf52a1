import errno
import hashlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pooch
import pytest
import requests
from support import lab
from support.server import serve

from restabench.cli import main
from restabench.downloads import RemoteFileSet, format_size
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.specs.downloads import Downloads

CONTENT = b"word\tonset_s\n" + b"".join(b"a.\t%d\n" % onset_s for onset_s in range(999))
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def retry_delays_s(monkeypatch):
    """Record pooch's delays between attempts, without waiting."""
    delays_s = []
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=delays_s.append))
    return delays_s


@pytest.fixture
def server(tmp_path, monkeypatch, empty_cache, retry_delays_s):
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path / "data"))
    (tmp_path / "web/in").mkdir(parents=True)
    (tmp_path / "web/in/a.tsv").write_bytes(CONTENT)
    with serve(tmp_path / "web") as server:
        yield server


def make_remote(server, checksum=SHA256, **overrides):
    keys = {"url": server.url, "files": {"in/a.tsv": checksum}, **overrides}
    return RemoteFileSet("set", Downloads(**keys))


@pytest.mark.parametrize(
    ("size_bytes", "expected"), [(0, "0.0 kB"), (1e6, "1.0 MB"), (3.24e9, "3.2 GB")]
)
def test_format_size(size_bytes, expected):
    assert format_size(size_bytes) == expected


@pytest.mark.parametrize("checksum", [SHA256, "sha1:" + hashlib.sha1(CONTENT).hexdigest(), None])
def test_fetch_prints_size_and_downloads_once(server, checksum, capsys):
    for _ in range(2):
        paths = make_remote(server, checksum, size="6 kB").fetch()
        assert paths["in/a.tsv"].read_bytes() == CONTENT
    assert server.downloaded == ["in/a.tsv"]
    assert capsys.readouterr().err.count("Downloading set (6 kB)") == 1


def test_concurrent_fetches_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(make_remote(server).fetch) for _ in range(4)]
    assert {future.result()["in/a.tsv"].read_bytes() for future in futures} == {CONTENT}
    assert server.downloaded == ["in/a.tsv"]


def test_fetch_prefers_data_directory(server, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "web").rename(tmp_path / "data/set")
    assert make_remote(server).fetch() == {"in/a.tsv": tmp_path / "data/set/in/a.tsv"}


def test_fetch_uses_remote_paths_and_other_urls(server):
    keys = {"remote_paths": {"b": "a.tsv"}, "other_urls": {"b*": f"{server.url}/in"}}
    assert make_remote(server, files={"b": SHA256}, **keys).fetch()["b"].read_bytes() == CONTENT


@pytest.mark.parametrize("fault", [503, 429, "truncate", "corrupt"])
def test_fetch_retries_transient_faults(server, retry_delays_s, fault):
    server.faults += [fault, fault]
    assert make_remote(server).fetch()["in/a.tsv"].read_bytes() == CONTENT
    assert len(retry_delays_s) == 2


@pytest.mark.parametrize(
    ("fault", "checksum", "cause", "attempt_count"),
    [
        ("truncate", None, "IncompleteRead", 3),
        ("corrupt", SHA256, "does not match the known hash", 3),
        (404, None, "404 Client Error", 1),
    ],
)
def test_failed_download_leaves_no_file(server, fault, checksum, cause, attempt_count):
    server.faults += [fault] * 3
    remote = make_remote(server, checksum)
    with pytest.raises(DatasetUnavailableError, match=f"in/a.tsv .*{cause}.*RESTABENCH_DATA/set"):
        remote.fetch()
    assert len(server.downloaded) == attempt_count
    assert remote.list_missing_files() == ["in/a.tsv"]
    assert not list((remote.download_directory / "in").iterdir())


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        (requests.ConnectionError("NameResolutionError('no DNS')"), "Retry the download"),
        (requests.ConnectionError("ProxyError('no proxy')"), "Retry the download"),
        (OSError(errno.ENOSPC, "No space left on device"), "Set RESTABENCH_CACHE"),
    ],
)
def test_permanent_error_keeps_cause_and_is_not_retried(
    server, retry_delays_s, monkeypatch, error, hint
):
    def raise_error(*args, **kwargs):
        raise error

    monkeypatch.setattr(requests, "get", raise_error)
    with pytest.raises(DatasetUnavailableError, match=hint) as raised:
        make_remote(server).fetch()
    assert str(error) in str(raised.value)
    assert raised.value.__cause__ is error
    assert retry_delays_s == []


def test_changed_checksum_invalidates_download(server):
    make_remote(server).fetch()
    assert make_remote(server, "0" * 64).list_missing_files() == ["in/a.tsv"]


@pytest.mark.parametrize("path", ["../a", "/a", "a/../../b", "C:a", "a\\b"])
def test_path_outside_directory_is_rejected(server, path):
    with pytest.raises(ValueError, match="plain relative path"):
        make_remote(server, files={path: None})
    with pytest.raises(RestabenchError, match="plain relative path"):
        make_remote(server).fetch([path])


def test_check_disk_space_rejects_oversized_download(server):
    with pytest.raises(DatasetUnavailableError, match=r"has only .* free"):
        make_remote(server).check_disk_space(10**18)


def test_user_card_with_downloads(server, tmp_path, capsys):
    downloads = make_remote(server, on_request=True).downloads.model_dump(mode="json")
    card = lab.write_card(tmp_path, {"words": "in/a.tsv", "responses": None}, downloads=downloads)
    assert main(["validate", str(card)]) == 1
    assert "restabench fetch" in capsys.readouterr().err
    assert main(["fetch", str(card)]) == 0
    assert main(["validate", str(card)]) == 0
    assert "999 words" in capsys.readouterr().out
