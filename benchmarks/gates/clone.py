"""The benchmark's own copy of a repository, and the small language in which projects/*.toml edit it."""

import os
import re
import subprocess
import tomllib
from pathlib import Path
from string import Template

# Fixed names and dates give an edit the same commit id on every run, so saved results still apply.
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "bench"), ("EMAIL", "bench@example.com"), ("DATE", "2026-01-01T00:00:00Z"))
}


class Clone:
    def __init__(self, description: Path, clones: Path, work: Path):
        self.name = description.stem
        self.project = tomllib.loads(description.read_text())
        self.root = work / self.name
        if not self.root.exists():
            subprocess.run(["git", "clone", "--quiet", clones / self.name, self.root], check=True)

    def git(self, *args: str) -> str:
        env = os.environ | GIT_ENV
        return subprocess.check_output(["git", *args], cwd=self.root, env=env, text=True, errors="replace").strip()

    def commit(self, parent: str, edits: list[list[str]], subject: dict | None = None) -> str:
        """Commit the edits on top of `parent`. `$name` in an edit stands for that field of the subject."""
        self.checkout(parent)
        editor = Editor(self, subject or {})
        for verb, *args in edits:
            getattr(editor, verb)(*map(editor.fill, args))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Update")
        return self.git("rev-parse", "HEAD")

    def checkout(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "-qfdx", "--exclude=/target")

    def is_green(self, commit: str, command: str) -> bool:
        self.checkout(commit)
        return not subprocess.run(command, shell=True, cwd=self.root, capture_output=True, timeout=600).returncode


class Editor:
    """Each public method is a verb. Patterns and texts are those of `re.sub`; a pattern that finds nothing raises."""

    def __init__(self, clone: Clone, subject: dict):
        self.clone, self.subject = clone, subject

    def fill(self, text: str) -> str:
        return Template(text).safe_substitute(self.subject)

    def sub(self, glob: str, pattern: str, text: str) -> None:
        found = 0
        for path in self.clone.root.glob(glob):
            new, count = re.subn(pattern, text, path.read_text(), flags=re.MULTILINE)
            path.write_text(new)
            found += count
        if not found:
            raise LookupError(f"{pattern!r} is not in {glob}")

    def add(self, name: str, text: str) -> None:
        """Append to a file, or create it."""
        path = self.clone.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.sub(name, r"\Z", text)

    def test(self, pattern: str, text: str) -> None:
        """Replace inside the subject's test."""
        old = self._test()
        new, count = re.subn(pattern, text, old, flags=re.MULTILINE)
        if not count:
            raise LookupError(f"{pattern!r} is not in {old}")
        path = self.clone.root / self.subject["tests"]
        path.write_text(path.read_text().replace(old, new))

    def check(self, text: str) -> None:
        r"""Replace the assertion that the fault breaks. \1 and \2 are its two sides."""
        self.test(self.fill(self.clone.project["check_pattern"]), text)

    def move(self, name: str, before: str = "", after: str = "") -> None:
        """Cut the subject's test, and append it to a file between two texts."""
        test = self._test()
        self.test(r"(?s).+", "")
        self.add(name, before + test.replace("\\", r"\\") + after)

    def git(self, *args: str) -> None:
        self.clone.git(*args)

    def _test(self) -> str:
        pattern = Template(self.clone.project["test_pattern"]).safe_substitute(test=re.escape(self.subject["test"]))
        return re.search(pattern, (self.clone.root / self.subject["tests"]).read_text(), re.MULTILINE | re.DOTALL)[0]
