"""Argument types that several commands share."""

import argparse
from pathlib import Path

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def parse_path(text: str) -> Path:
    """Convert `text` to a path, expanding `~`."""
    return Path(text).expanduser()
