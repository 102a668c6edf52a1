import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and "slow" not in item.config.option.markexpr:
        pytest.skip("slow: select it with -m slow")


@pytest.fixture(autouse=True)
def cuda_device(request):
    """Run a test marked `gpu` on the simulated device, unless the machine has a real one."""
    with ExitStack() as stack:
        if request.node.get_closest_marker("gpu"):
            import torch
            from support.simulated_device import simulate_cuda

            if not torch.cuda.is_available():
                stack.enter_context(simulate_cuda())
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """The cache directory of all tests. It starts empty, and replaces the user's."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESTABENCH_CACHE", str(directory))
        yield directory


@pytest.fixture(scope="session", autouse=True)
def separate_pytest_caches():
    """Unset TOX_ENV_DIR, with which all nested pytest runs would share one cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TOX_ENV_DIR", raising=False)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache directory for this test only."""
    monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    """A function that resolves a path under RESTABENCH_DATA, and skips the test if it is missing.

    With RESTABENCH_REQUIRE_DATA set, a missing path fails the test instead.
    """

    def resolve_path(relative_path):
        if not (directory := os.environ.get("RESTABENCH_DATA")):
            pytest.skip(f"requires {relative_path} under RESTABENCH_DATA, which is not set")
        path = Path(os.path.normpath(Path(directory).absolute() / relative_path))
        if not path.exists():
            stop_test = pytest.fail if os.environ.get("RESTABENCH_REQUIRE_DATA") else pytest.skip
            stop_test(f"{path} is missing")
        return path

    return resolve_path


@pytest.fixture(scope="module")
def reference_alice(real_data, tmp_path_factory):
    """The card of Alice with the words that the reference values were computed from."""
    from support.alice import write_alice_card

    from restabench.registries.readers import READERS

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(READERS, "files", READERS["files"]._replace(read="support.alice:read_files"))
        yield write_alice_card(tmp_path_factory.mktemp("alice"), real_data)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The directory of a two-layer GPT-2 with random weights. Copy it before modifying it."""
    from support.tiny import save_tiny_gpt2

    return save_tiny_gpt2(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def loaded_models(monkeypatch):
    """A list that receives the name of each model, except controls, that a feature store loads."""
    from restabench.extraction import feature_store

    names, load_model = [], feature_store.load_model

    def record_load(model, *arguments):
        if model.card.role != "control":
            names.append(model.name)
        return load_model(model, *arguments)

    monkeypatch.setattr(feature_store, "load_model", record_load)
    return names
