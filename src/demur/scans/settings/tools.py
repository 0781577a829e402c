"""The facts about particular runners, linters and CI services. tools.toml explains each key."""

import tomllib
from pathlib import Path

TOOLS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
