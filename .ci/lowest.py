"""Usage: lowest.py OUTPUT_PATH. Write the dependencies, pinned to their lower bounds."""

import sys
import tomllib
from pathlib import Path

output_path = Path(sys.argv[1])
project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
requirements = [dependency.replace(">=", "==") for dependency in project["dependencies"]]
output_path.write_text("\n".join(requirements) + "\n", encoding="utf-8")
