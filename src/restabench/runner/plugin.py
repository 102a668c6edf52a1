"""The pytest plugin. Every pytest run in the environment loads it, so its imports must be fast."""

from collections.abc import Generator, Iterable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from restabench.paths import SPEC_SUFFIX
from restabench.runner.options import OPTIONS
from restabench.runner.terminal_summary import SummaryPlugin
from restabench.specs.checkpoints import is_model_directory

if TYPE_CHECKING:
    from restabench.runner.items import BenchmarkPlugin

_MODEL_OPTION = "--model"
_BENCHMARK_KEY = pytest.StashKey["BenchmarkPlugin"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the `--resta-*` options to `parser`."""
    group = parser.getgroup("restabench")
    for name, settings in OPTIONS.items():
        help_text = settings["help"]
        if name == "model":
            help_text += f" Alias: {_MODEL_OPTION}, unless the project defines that option."
        group.addoption(f"--resta-{name}", dest=f"resta_{name}", **settings | {"help": help_text})


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Add `--model` to `parser` if it is in `args` and no conftest or other plugin defines it."""
    # While --model is undefined, pytest takes its value for a test directory, and would execute a
    # conftest.py inside a downloaded model.
    test_paths = early_config.known_args_namespace.file_or_dir
    for option, value in pairwise(args):
        if option == _MODEL_OPTION and value in test_paths and is_model_directory(Path(value)):
            test_paths.remove(value)
    yield
    if _has_model_option(args):
        _, unknown_arguments = parser.parse_known_and_unknown_args(args)
        if _has_model_option(unknown_arguments):
            group = parser.getgroup("restabench")
            group.addoption(_MODEL_OPTION, dest="resta_model", **OPTIONS["model"])


def pytest_sessionstart(session: pytest.Session) -> None:
    """Resolve the models and datasets of `session`, and register the terminal summary."""
    config = session.config
    # Resolving them now makes an invalid one a usage error instead of a collection traceback.
    if config.option.resta_model or config.option.resta_dataset:
        _get_benchmark_plugin(config)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(SummaryPlugin(config))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    """Collect `file_path` if it is a spec or a suite."""
    if not file_path.name.endswith(SPEC_SUFFIX):
        return None
    return _get_benchmark_plugin(parent.config).create_collector(file_path, parent)


def _has_model_option(arguments: Iterable[str]) -> bool:
    return any(str(argument).partition("=")[0] == _MODEL_OPTION for argument in arguments)


def _get_benchmark_plugin(config: pytest.Config) -> BenchmarkPlugin:
    if _BENCHMARK_KEY not in config.stash:
        from restabench.runner.items import BenchmarkPlugin

        config.stash[_BENCHMARK_KEY] = BenchmarkPlugin(config)
        config.pluginmanager.register(config.stash[_BENCHMARK_KEY])
    return config.stash[_BENCHMARK_KEY]
