"""Print a pin for the oldest allowed release of everything that the tests need."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
untested = "dev", "docs", "rivals"
extras = [needs for name, needs in project["optional-dependencies"].items() if name not in untested]
for needs in (project["dependencies"], *extras):
    print(*(need.replace(">=", "==") for need in needs if ">=" in need))
