from typing import NamedTuple

import pytest


class PytestResult(NamedTuple):
    status: int
    output: str


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty pytest project, which is the current directory."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pytest.ini").touch()
    return tmp_path


@pytest.fixture
def run_pytest(working_directory, capsys):
    """Run pytest in this process, so that torch is imported once. Pytester would unload it."""

    def run(*arguments):
        capsys.readouterr()
        status = pytest.main(["--capture=sys", *map(str, arguments)])
        return PytestResult(status, "".join(capsys.readouterr()))

    return run
