"""Reference libraries that cannot be installed with restabench, each in a separate environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock


def ensure_peer_environment(name, version, *requirements):
    """Create the environment `name` once, and return its Python. It needs `python{version}`."""
    directory = Path(sys.prefix, "peers", name)
    python, marker_path = directory / "bin" / "python", directory / "installed"
    with FileLock(f"{directory}.lock"):
        if not marker_path.exists():
            command = [f"python{version}", "-m", "venv", directory]
            try:
                subprocess.run(command, check=True, env=os.environ | {"PYENV_VERSION": version})
            except FileNotFoundError, subprocess.CalledProcessError:
                pytest.skip(f"{name} has no build for this Python, and needs python{version}")
            command = [python, "-m", "pip", "install", "--quiet", *requirements]
            subprocess.run(command, check=True, stdout=sys.stderr)
            marker_path.touch()
    return python


def run_gensim(function_name, **arguments):
    """Call `function_name` of `gensim_peer.py` with `arguments`, and return its result."""
    python = ensure_peer_environment("gensim", "3.13", "gensim")
    command = [python, "-P", Path(__file__).with_name("gensim_peer.py"), function_name]
    return json.loads(subprocess.check_output(command, input=json.dumps(arguments), text=True))
