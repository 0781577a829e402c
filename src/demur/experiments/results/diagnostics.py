"""Compare what a failing command prints on the two sides: its diagnostics one by one, and its coverage."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache

from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import FAILURE_COUNT, INCIDENTAL, failure_lines, precedes_assertions

_Diagnostic = tuple[str, str, str]
"""Its file on the base, its words, and its line of output."""

_FILE = r"(?<![\w./@+-])(?:[\w.@+/-]+\.\w+|[\w.@+-]*/[\w.@+/-]+)"
_UNDER_FILE = r"\s+\d+:\d+:?\s"
_ERROR = r"(?i)\W*(\w*error|\w*exception|fatal)\b(\[\w+\])?:(?! (could not compile|aborting|command failed))"
# Quoted source, an echoed command, an explanation or progress.
_BESIDE = r"""(?ix) \s*\d*\s*[|│] | \s*[>$]\s | \s*(?:at|=|help:|note:)\s | \s*File\ " | .*:\ note:
    | \s*(?:checking|compiling|listing|linting|analy[sz]ing)\b | .*\b(?:ok|passed|unchanged)\W*$"""
_COUNT = r"(?i)\b(\d{1,9}) (error|problem|failure|failed|failing|offense|issue|violation)"
_NUMBERING = r"(?<=not\ ok)\ \d+(?=\ +\S)"  # a new test moves those after it
_SHORTFALL = r"(?i)(?=.*\bcover(age|ed)\b)(?=.*(not me[et]|not reached|less than|below|fail.under|expected minimum))"


def new_diagnostics(old: str, new: str, base: Locator, head: Locator, old_paths: Mapping[str, str]) -> list[str]:
    """The lines of the head's output that the base's has no match for. Their positions may have moved."""
    before, after = list(_located(old, base, {})), list(_located(new, head, old_paths))
    if not any(path for path, _, _ in after):  # it names no file, so every line counts
        before, after = ([("", _plain(line), line) for line in text.splitlines()] for text in (old, new))
    spare = Counter((path, words) for path, words, _ in before)
    found = []
    for path, words, line in after:
        spare[path, words] -= 1
        if words and spare[path, words] < 0:
            found.append(" ".join(line.split()))
    found = found or list(_swapped(before, after, base, head, old_paths))
    counts = _counts(old)
    return found or [f"{n} {what}s, from {counts[what]}" for what, n in _counts(new).items() if n > counts.get(what, n)]


def new_failure_lines(old: str, new: str, old_again: Callable[[], str]) -> list[str]:
    """The failures that only the head prints, leaving aside what differs between two runs of the base."""
    before, after = list(failure_lines(old)), list(failure_lines(new))
    if _total(after) > _total(before):
        return [line for line in after if re.search(FAILURE_COUNT, line)]
    before, after = ([line for line in side if not re.search(FAILURE_COUNT, line)] for side in (before, after))
    for key in (lambda line: re.sub(f"{INCIDENTAL}|{_NUMBERING}", "", line), _plain, lambda line: ""):
        known = Counter(map(key, before))
        found = Counter(map(key, after)) - known
        if not found or not known - Counter(map(key, failure_lines(old_again()))):
            break
    return [line for line in after if found[key(line)]]


def _total(lines: list[str]) -> int:
    return sum(int("".join(numbers)) for line in lines for numbers in re.findall(FAILURE_COUNT, line))


def has_positions(output: str) -> bool:
    """Whether it gives lines and columns as a linter or a compiler does, and tells of no assertion."""
    is_linted = re.search(r"(?m)^ *(\S+[:(])?\d+[:,]\d+\)?:? +\S|^ *--> ", output)
    return bool(is_linted) and not re.search(r"(?i)assertion|panicked|\bnot ok\b|\bfail(ed|ing)?:", output)


def is_crash(output: str, tree: Locator) -> bool:
    """Whether the tool itself raised an exception, and so found nothing in any file."""
    return precedes_assertions(output) and not names_a_file(output, tree)


def names_a_file(output: str, tree: Locator) -> bool:
    return any(path for path, _, _ in _located(output, tree, {}))


def shortfalls(output: str) -> dict[str, tuple[float, str]]:
    """For each coverage threshold that is not met, what was reached and the line that says so."""
    lines = (line.strip() for line in output.splitlines() if re.match(_SHORTFALL, line))
    figures = ((re.findall(r"(?<![\w.])\d{1,9}(?:\.\d+)?", line), line) for line in lines)
    return {_plain(line): (min(map(float, numbers)), line) for numbers, line in figures if numbers}


def new_shortfalls(old: str, new: str) -> list[str]:
    before = shortfalls(old)
    return [line for key, (reached, line) in shortfalls(new).items() if key not in before or reached < before[key][0]]


def _swapped(
    before: list[_Diagnostic], after: list[_Diagnostic], base: Locator, head: Locator, old_paths: Mapping[str, str]
) -> Iterator[str]:
    """Diagnostics at new source that take the place of one with the same words, whose source is gone."""
    new_paths, lines = {old: new for new, old in old_paths.items()}, cache(_lines)

    def sources(
        found: list[_Diagnostic], tree: Locator, names: Mapping[str, str]
    ) -> Iterator[tuple[str, str, str, str]]:
        for path, words, line in found:
            source = lines(tree, names.get(path, path))
            if (place := re.search(r"(?:\w[:(]|^\S+ +)(\d{1,9})\b", line)) and 0 < int(place[1]) <= len(source):
                yield path, words, line, source[int(place[1]) - 1]

    gone = defaultdict(list)
    for path, words, _, source in sources([each for each in before if each[0] in new_paths], base, {}):
        if source not in lines(head, new_paths[path]):
            gone[path, words].append(source)
    for path, words, line, source in sources([each for each in after if each[:2] in gone], head, new_paths):
        if source not in lines(base, path) and not get_close_matches(source, gone[path, words], 1):
            yield " ".join(line.split())


def _lines(tree: Locator, path: str) -> list[str]:
    return [line.strip() for line in tree.text(path).splitlines()]


def _located(output: str, tree: Locator, old_paths: Mapping[str, str]) -> Iterator[_Diagnostic]:
    heading = previous = ""
    for line in output.splitlines():
        paths = [path for word in re.findall(_FILE, line) if (path := tree.file(word.removeprefix("./")))]
        if re.match(_UNDER_FILE, line) and heading:
            yield old_paths.get(heading, heading), _plain(line), f"{heading} {line}"
        elif re.match(_BESIDE, line) or (len(set(paths)) > 1 and not re.search(r"\w[:(]\d", line)):
            pass
        elif paths:
            heading, whole = paths[0], f"{previous} {line}" if line.lstrip().startswith("-->") else line
            yield old_paths.get(heading, heading), _plain(re.sub(_FILE, "", whole)) or "named", whole
        elif re.match(_ERROR, line):
            yield "", _plain(line), line
        previous = line


def _plain(line: str) -> str:
    """Without figures, plurals and temporary paths."""
    return " ".join(re.sub(r"(?<![\w.])/\S+|(?<![A-Za-z\d])\d[\d.]*|s\b", "", line).split())


def _counts(output: str) -> dict[str, int]:
    return {what.lower(): int(number) for number, what in re.findall(_COUNT, output)}
