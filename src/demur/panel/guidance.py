"""Collect what the repository asks of its reviewers. It is read from the base, so that a change cannot alter it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from demur.contracts.formats.markdown import plain, sections
from demur.core.errors import UsageError
from demur.core.policy import Guidance
from demur.repo.pin import Change

_WHOLE_FILE = "REVIEW.md"
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_HEADING = re.compile(r"(code )?review(er)? (guidelines|guidance)|(review )?methodology", re.IGNORECASE)


@dataclass(frozen=True)
class Guide:
    source: str
    text: str
    paths: frozenset[str]
    """The changed files that it is about."""


def guides_for(change: Change, listed: Sequence[Guidance]) -> list[Guide]:
    guides = [*(_listed(change, entry) for entry in listed), *_conventional(change)]
    return list({guide.text: guide for guide in guides if guide.paths}.values())


def _listed(change: Change, entry: Guidance) -> Guide:
    text = change.repository.text(change.base, entry.file)
    if text is not None and entry.heading:
        text = next((section.text for section in sections(text) if section.name == plain(entry.heading)), None)
    if text is None:
        what = f"the heading {entry.heading!r} in {entry.file}" if entry.heading else entry.file
        raise UsageError(
            f"The policy's guidance names {what}, which the base does not have.", "Correct `[[guidance]]`."
        )
    paths = [file.path for file in change.files]
    if entry.paths:
        paths = list(filter(GitIgnoreSpec.from_lines(entry.paths).match_file, paths))
    return Guide(entry.file, text, frozenset(paths))


def _conventional(change: Change) -> Iterator[Guide]:
    """A folder's REVIEW.md, and the review sections of its agent instructions, apply to the files below it."""
    below: dict[str, set[str]] = {}
    for file in change.files:
        folder = file.path
        while folder:
            folder = posixpath.dirname(folder)
            below.setdefault(folder, set()).add(file.path)
    for folder, paths in sorted(below.items()):
        for name in (_WHOLE_FILE, *_INSTRUCTIONS):
            source = posixpath.join(folder, name)
            text = change.repository.text(change.base, source) or ""
            if name == _WHOLE_FILE and text:
                yield Guide(source, text, frozenset(paths))
            elif _HEADING.search(text):
                wanted = (section for section in sections(text) if _HEADING.fullmatch(section.name))
                yield from (Guide(source, section.text, frozenset(paths)) for section in wanted)
