"""The pictures that a reviewer is shown."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

from demur.core.calls import Failure
from demur.panel.backends import Call
from demur.repo.files import read_file

_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


@dataclass(frozen=True)
class Picture:
    path: str
    format: str
    content: bytes

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.content).decode()


def pictures_of(call: Call) -> list[Picture] | Failure:
    """Fails on a file that is no picture: a CLI would drop it silently, and the reviewer would seem to have seen it."""
    pictures, root = [], call.snapshot.resolve()
    for path in call.request.images:
        file = (root / path).resolve()
        content = read_file(file) if file.is_relative_to(root) and file.is_file() else b""
        kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)
        if not kind:
            return Failure("crash", f"{path!r} cannot be shown as a picture", "Save it as PNG, JPEG, GIF or WebP.")
        pictures.append(Picture(path, kind, content))
    return pictures


def saved(pictures: list[Picture], folder: Path) -> list[Path]:
    """Copies with plain names, since a CLI gives meaning to commas and braces in a path."""
    files = [folder / f"picture-{number}.{picture.format}" for number, picture in enumerate(pictures, 1)]
    for file, picture in zip(files, pictures, strict=True):
        file.write_bytes(picture.content)
    return files
