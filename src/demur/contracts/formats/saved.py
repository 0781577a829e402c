"""However a file was saved, it has the same name and the same text."""

import re
from pathlib import Path


def entry(folder: Path, name: str) -> Path:
    """A path in the folder, in any letter case. Of several, the one that is spelt as asked."""
    path = folder
    for part in name.split("/"):
        alike = sorted(each.name for each in path.glob("*") if each.name.lower() == part.lower())
        path /= alike[0] if alike and part not in alike else part
    return path


def unix_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
