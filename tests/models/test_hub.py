"""The hub client, against a mock hub on the loopback address."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from numpy.testing import assert_allclose
from support.checkpoints import INPUTS, compute_model_error
from support.models import encode_layers, load_on_cpu, write_card
from support.tiny import build_network, save_model
from transformers import AutoTokenizer

from restabench.errors import RestabenchError
from restabench.models.huggingface import hub
from restabench.models.loading import identify_model
from restabench.specs.model_choice import find_model

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
BRANCHES = {"main": NEW_COMMIT, "step1": OLD_COMMIT}
HUGE_TIMEOUT_S = 1_500_000_000


class HubHandler(BaseHTTPRequestHandler):
    """Serves the repository `lab/model`, and denies access to `lab/gated`."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if "/lab/" not in self.path:
            return self.send_content(404)
        self.server.requests.append(self.path)
        path = self.path.partition("?")[0].removeprefix("/api/models")
        _, _, name, action, revision, *filenames = path.split("/")
        commit = BRANCHES.get(revision, revision)
        if name != "model":
            return self.send_content(401, error="GatedRepo" if name == "gated" else "RepoNotFound")
        if commit not in self.server.commits:
            return self.send_content(404, error="RevisionNotFound")
        files = {file.name: file.read_bytes() for file in self.server.commits[commit].iterdir()}
        if action == "resolve":
            if filenames[0] not in files:
                return self.send_content(404, commit=commit, error="EntryNotFound")
            return self.send_content(200, files[filenames[0]], commit)
        if action == "tree":
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": hash_content(data)}
                for name, data in files.items()
            ]
        else:
            siblings = [{"rfilename": name} for name in files]
            listing = {"id": "lab/model", "sha": commit, "siblings": siblings}
        self.send_content(200, json.dumps(listing).encode())

    def do_HEAD(self):
        self.do_GET()

    def send_content(self, status, content=b"", commit="", error=""):
        self.send_response(status)
        self.send_header("Connection", "close")
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hash_content(content))
        self.send_header("X-Repo-Commit", commit)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def hash_content(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    """The directory of each commit's files."""
    return {
        commit: save_model(build_network("gpt2", seed=seed), tmp_path_factory.mktemp("commit"))
        for seed, commit in enumerate([OLD_COMMIT, NEW_COMMIT])
    }


@pytest.fixture
def server(commits, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.commits, server.requests = dict(commits), []
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hub, "_lookups", {})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def huge_timeouts(monkeypatch):
    """The client's settings in a shell that has set both timeout variables to 47 years."""
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", HUGE_TIMEOUT_S)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", HUGE_TIMEOUT_S)


@pytest.mark.parametrize(("revision", "commit"), [*BRANCHES.items(), (OLD_COMMIT, OLD_COMMIT)])
def test_revision_is_loaded_silently_and_recorded(server, tmp_path, capfd, revision, commit):
    card = write_card(tmp_path, source="lab/model", revision=revision)
    expected = encode_layers(load_on_cpu(server.commits[commit]), INPUTS)["L1"]
    capfd.readouterr()
    assert_allclose(encode_layers(load_on_cpu(card), INPUTS)["L1"], expected)
    assert identify_model(find_model(card)).revision == commit
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("with_config", [False, True])
def test_hub_adapter_is_applied(server, tmp_path, with_config):
    peft = pytest.importorskip("peft")
    base = build_network("llama")
    base.name_or_path = str(save_model(base, tmp_path / "base"))
    config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    network = peft.get_peft_model(base, config).eval()
    network.save_pretrained(tmp_path / "adapter")
    if with_config:
        base.config.save_pretrained(tmp_path / "adapter")
    server.commits[NEW_COMMIT] = tmp_path / "adapter"
    assert compute_model_error(load_on_cpu("lab/model"), network) < 1e-4


def test_model_and_twin_share_one_lookup(server):
    load_on_cpu("lab/model")
    hub._lookups.clear()
    server.requests.clear()
    names = ("lab/model", "lab/model-untrained", "lab/model")
    assert len({identify_model(find_model(name)) for name in names}) == 2
    assert server.requests == ["/lab/model/resolve/main/config.json"]


def test_twin_downloads_no_weights(server):
    load_on_cpu("lab/model-untrained")
    assert {path.rpartition(".")[2] for path in server.requests if "/resolve/" in path} == {"json"}


def test_offline_uses_cache_or_reports_connection_error(server, caplog, capfd, monkeypatch):
    expected = encode_layers(load_on_cpu("lab/model"), INPUTS)["L1"]
    server.shutdown()
    server.server_close()
    hub._lookups.clear()
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    capfd.readouterr()
    assert_allclose(encode_layers(load_on_cpu("lab/model"), INPUTS)["L1"], expected)
    with pytest.raises(hub.HubUnavailableError, match=r"ConnectError.*the id and the network"):
        load_on_cpu("lab/other")
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "lab/distilgtp2"}, "is not on the hub. Check the id.*mean 'distilgpt2'.*401"),
        ({"source": "lab/gated"}, "is gated. Accept its terms .* `hf auth login`.*401"),
        ({"source": "lab/model", "revision": "step2"}, "has no revision 'step2'.*404"),
    ],
)
def test_hub_error_is_explained(server, tmp_path, keys, message):
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(write_card(tmp_path, **keys))


@pytest.mark.parametrize("function_name", ["hf_hub_download", "snapshot_download"])
def test_unexpected_client_error_is_reported_without_advice(server, monkeypatch, function_name):
    error = OverflowError("timeout is too large")

    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(f"huggingface_hub.{function_name}", fail)
    with pytest.raises(RestabenchError) as raised:
        load_on_cpu("lab/model")
    expected = "'lab/model' could not be downloaded. (OverflowError: timeout is too large)"
    assert str(raised.value) == expected
    assert raised.value.__cause__ is error
    assert not isinstance(raised.value, hub.HubUnavailableError)


def test_download_succeeds_with_huge_timeouts(server, huge_timeouts):
    assert compute_model_error(load_on_cpu("lab/model"), build_network("gpt2", seed=1)) < 1e-4
    assert constants.HF_HUB_ETAG_TIMEOUT == constants.HF_HUB_DOWNLOAD_TIMEOUT == HUGE_TIMEOUT_S


def test_timeouts_are_capped_inside_transformers_loaders(commits, huge_timeouts, monkeypatch):
    load_tokenizer, timeouts_s = AutoTokenizer.from_pretrained, []

    def record_timeouts(*arguments, **options):
        timeouts_s.extend([constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT])
        return load_tokenizer(*arguments, **options)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", record_timeouts)
    load_on_cpu(commits[NEW_COMMIT])
    assert timeouts_s == [hub.MAX_TIMEOUT_S] * 2
