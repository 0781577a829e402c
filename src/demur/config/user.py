"""What belongs to the person and not to a repository: their reviewers, answers and trusted files."""

import hashlib
import os
from pathlib import Path


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "demur")


def is_trusted(root: Path, content: bytes) -> bool:
    return _mark(root, content).exists()


def trust(root: Path, content: bytes) -> None:
    """Remember that this person wrote or approved exactly this content for this repository."""
    mark = _mark(root, content)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def save_answers(author: str, same_family: bool) -> Path:
    path = user_folder() / "answers.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    answers = f'[review]\nauthor = "{author}"\nsame_family = {str(same_family).lower()}\n'
    path.write_text(f"# Your answers to demur's questions. Delete this file to be asked again.\n{answers}")
    return path


def _mark(root: Path, content: bytes) -> Path:
    return user_folder() / "trusted" / hashlib.sha256(bytes(root) + b"\0" + content).hexdigest()
