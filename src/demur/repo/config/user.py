"""The user's own settings folder: their saved answers, and the policy files that they have trusted."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from demur.repo.files import close_to_others, make_private_folder, read_file, writing


def user_folder() -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "demur")
    close_to_others(folder)
    return folder


def is_trusted(root: Path, content: bytes) -> bool:
    return _mark(root, content).exists()


def trust(root: Path, content: bytes) -> None:
    """Remember that this person wrote or approved exactly this content for this repository."""
    mark = _mark(root, content)
    with writing(mark.parent, "XDG_CONFIG_HOME"):
        make_private_folder(mark.parent)
        mark.touch()


def save_answers(author: str, same_family: bool) -> Path | None:
    """None when the file holds something that a person wrote, and is left as it is."""
    path = user_folder() / "answers.toml"
    if path.exists() and read_file(path).strip():  # with its own answers in place, demur does not ask
        return None
    answers = to_toml({"review": {"author": author, "same_family": same_family}})
    with writing(path.parent, "XDG_CONFIG_HOME"):
        make_private_folder(path.parent)
        path.write_text(f"# Your answers to demur's questions. Delete this file to be asked again.\n{answers}")
    return path


def _mark(root: Path, content: bytes) -> Path:
    return user_folder() / "trusted" / hashlib.sha256(bytes(root) + b"\0" + content).hexdigest()


def to_toml(document: Mapping[str, object]) -> str:
    import tomlkit

    return tomlkit.dumps(document)


def inline_toml(value: object) -> str:
    """A value as it stands after `=`, on one line."""
    import tomlkit

    array = tomlkit.array()  # within an array, tables are written inline
    array.append(value)
    return array.as_string()[1:-1]
