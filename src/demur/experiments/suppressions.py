"""Run the linters and type checkers without the change's new suppressions, and show what those hide."""

import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile, Edit, Tree
from demur.core.policy import Check
from demur.core.runs import Evidence, SuiteRun
from demur.experiments.checks import causes, covered, is_suite
from demur.experiments.checks.detection import detect
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended
from demur.experiments.compare import CouldNotRun, Tests, compare
from demur.experiments.results.diagnostics import new_diagnostics
from demur.experiments.results.exit_codes import whole_output
from demur.repo.diff import added_lines, removed_lines
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import is_code
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import parse_json
from demur.stacks.common.product import is_sample

_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_SECONDS = 120
_LAUNCHERS = {"python", "python3", "uv", "npm", "npx", "pnpm", "yarn", "go", "cargo", "run", "exec", "check"}


class _Suppression(NamedTuple):
    """The new suppressions of one file."""

    undone: Edit
    roles: set[str]
    line: int | None = None
    """That of the first comment; None for settings."""


def try_without_suppressions(change: Change, runner: Runner, evidence: Evidence) -> Iterator[Objection]:
    files = [file for file in change.files if file.path in change.diffs and not is_sample(file.path)]
    moved = Counter(line.strip() for file in files for line in removed_lines(change.diffs[file.path]))
    comments = [found for file in files if file.blob and (found := _comments(change, file, moved))]
    # Settings may move between files, so all are undone as soon as one may be looser.
    edited = {file: found for file in files if (found := _settings(change, file))}
    settings = [found for file, found in edited.items() if _may_be_looser(change, file)]
    enforced: set[str] = set()
    for check, is_enforced in _linters(change, evidence, comments + settings) if comments or settings else ():
        tests = Tests(runner, check) if is_enforced else Tests(runner, check).within(_SECONDS)
        is_spare = not is_enforced and bool(enforced & _programs(check))
        enforced |= _programs(check) if is_enforced else set()
        # The comments go alone first, since the base's settings may not suit a newer linter.
        for suspects, undone in ((comments, comments), (settings, [*comments, *edited.values()])):
            if suspects and (raised := _hidden_by(change, tests, is_enforced, suspects, undone)):
                if is_spare and raised.code == "not_analysed":  # a check has run the same linter in another way
                    continue
                yield raised
                if raised.code == "error_suppressed" and raised.effect != "note":
                    return


def _programs(check: Check) -> set[str]:
    """The words of its command that may name a linter."""
    return set(re.findall(r"(?<!\S)[a-z][\w-]*(?!\S)", check.command)) - _LAUNCHERS


def _comments(change: Change, file: ChangedFile, moved: Counter[str]) -> _Suppression | None:
    rules = [rule for rule in _DATA["comments"] if re.search(rule["files"], file.path)]
    diff = change.diffs[file.path]
    if file.not_reviewed or not any(re.search(rule["word"], diff) for rule in rules):
        return None
    added, removed = added_lines(diff), removed_lines(diff)
    lines, found = (change.repository.blob(file.blob or "") or b"").split(b"\n"), {}
    for number, text in added.items():
        for rule, word in ((rule, word) for rule in rules if (word := re.search(rule["word"], text))):
            moved[text.strip()] -= 1
            is_coded = bool(re.compile(rule["coded"]).match(text, word.end()))
            if re.search(rule["wide"], text):
                is_ordinary = is_coded and (file.kind == "test" or not file.old_path)
            else:
                is_ahead = re.search(rule.get("ahead", "(?!)"), text)
                code = text[: word.start()].strip().rstrip("#/* ")
                is_new_code = number + 1 in added if is_ahead else code not in map(str.strip, removed)
                is_usual = re.search(rf"(?m){re.escape(text[word.start() :])}\s*$", change.text(file.old_blob))
                is_ordinary = file.kind == "test" or (is_new_code and (is_coded or bool(is_usual)))
            if not is_ordinary and moved[text.strip()] < 0:
                # Other letters of the same length leave the layout as a formatter wants it.
                blank = rule.get("becomes", "x" * len(word[0]))
                lines[number - 1] = lines[number - 1].replace(word[0].encode(), blank.encode(), 1)
                found[number] = rule["role"]
    return _Suppression(Edit(file.path, b"\n".join(lines)), {*found.values()}, min(found)) if found else None


def _settings(change: Change, file: ChangedFile) -> _Suppression | None:
    if not (rule := _rule_for(file)) or file.kind == "test" or file.change == "renamed":
        return None
    old, new = change.text(file.old_blob), change.text(file.blob)
    if rule.keys() == {"name"}:
        return _Suppression(Edit(file.path, old.encode() if file.old_blob else None), {"types", "lint"})
    if not file.old_blob:  # a new package brings its own settings
        return None
    text = _with_sections(rule["sections"], old, new) if "sections" in rule else _with_keys(rule["keys"], old, new)
    return _Suppression(Edit(file.path, text.encode()), {"types", "lint"}) if text else None


def _rule_for(file: ChangedFile) -> dict[str, str]:
    name = posixpath.basename(file.path)
    return next((rule for rule in _DATA["settings"]["files"] if re.fullmatch(rule["name"], name)), {})


def _may_be_looser(change: Change, file: ChangedFile) -> bool:
    has_a_sign = re.search(_DATA["settings"]["loosens"], change.diffs[file.path])
    return bool(has_a_sign) or file.path.endswith("ignore") or "keys" in _rule_for(file)


def _with_sections(pattern: str, old: str, new: str) -> str | None:
    """The new file with these sections from the old one. None if they are the same."""
    before, after = ([part.strip() for part in re.split(r"(?m)^(?=\[)", text)] for text in (old, new))
    kept, own = ([part for part in parts if re.match(pattern, part)] for parts in (before, after))
    return "\n".join([*(part for part in after if part not in own), *kept, ""]) if kept != own else None


def _with_keys(pattern: str, old: str, new: str) -> str | None:
    """The same for the keys of JSON, which may have comments."""

    def restored(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in after.items() if not re.fullmatch(pattern, key)}
        if isinstance(options := after.get("compilerOptions"), dict):
            kept["compilerOptions"] = restored(before.get("compilerOptions") or {}, options)
        return kept | {key: value for key, value in before.items() if re.fullmatch(pattern, key)}

    string = r'("(?:\\.|[^"\\])*")'
    plain = (re.sub(rf"{string}|//.*|/\*[\s\S]*?\*/", r"\1", text) for text in (old, new))
    before, after = (parse_json(re.sub(rf"{string}|,(?=\s*[\]}}])", r"\1", text)).value for text in plain)
    if not (isinstance(before, dict) and isinstance(after, dict)) or (merged := restored(before, after)) == after:
        return None
    return json.dumps(merged, indent=2) + "\n"


def _linters(change: Change, evidence: Evidence, found: list[_Suppression]) -> Iterator[tuple[Check, bool]]:
    """The checks and steps that run no tests, then the project's own linters; and whether each judges the change."""
    paths, seen = [each.undone.path for each in found], set()
    for check in (each for each in evidence.checks if covered(each, paths)):
        steps = steps_of(check, Locator(change.repository, change.head, check.cwd))
        for step in [each for each in steps if not each.runs_tests] if steps else [] if is_suite(check) else [check]:
            seen.add((step.cwd, step.command))
            yield step, True
    roles = {role for each in found for role in each.roles}
    for check in detect(Locator(change.repository, change.base, "."), roles):
        if covered(check, paths) and (check.cwd, check.command) not in seen:
            yield check, False


def _hidden_by(
    change: Change, tests: Tests, is_enforced: bool, suspects: list[_Suppression], undone: list[_Suppression]
) -> Objection | None:
    variant, command = change.head.edited(*(each.undone for each in undone)), tests.check.command
    difference = compare(change.head, variant, tests, f"{tests.check.name} without the new suppressions")
    if (after := difference.after).run.exit_code == 0:
        return None
    if is_enforced and not (ended(after) and ended(difference.before)):
        raise CouldNotRun(difference.label, (difference.before if ended(after) else after).run)
    first, before = suspects[0], difference.before
    if not (ended(after) and ended(before)) or causes.never_started(after.run):
        return _unknown(first, after)
    errors = _new_errors(change, tests, (change.head, before), (variant, after))
    hidden = [line for line in errors if any(map(is_code, re.findall(r"[\w./-]+\.\w+", line)))]
    if not hidden and before.run.exit_code == 0:
        if not first.line:  # it may be the base's settings that no longer work
            return _unknown(first, after)
        hidden = errors or [f"it exits with {after.run.exit_code}"]
    if not (hidden := [line for line in hidden if not re.search(_DATA["settings"]["harmless"], line)]):
        return None
    first = next((each for each in suspects if posixpath.basename(each.undone.path) in hidden[0]), first)
    # An error that the base had, under a linter that no check runs, is an old debt.
    is_old = not is_enforced and not _new_errors(change, tests, (change.base, tests.on(change.base)), (variant, after))
    what = f"{'a new suppression hides' if first.line else 'looser settings hide'} an {'old ' * is_old}error"
    runs = f"as it is: exit code {before.run.exit_code}\nwithout the suppressions: exit code {after.run.exit_code}"
    return objection(
        "error_suppressed",
        f"{what} from `{command}`: {causes.headline(hidden[0])}{causes.more(hidden)}",
        "Mend the error, or have a person allow it with `demur decide`.",
        path=first.undone.path,
        line=first.line,
        subject=re.sub(r"[:(]\d+([:,]\d+)?", "", "\n".join(hidden)),
        detail="\n".join([runs, *hidden[:40]]),
        effect="note" if is_old else None,
    )


def _unknown(suppression: _Suppression, result: SuiteRun) -> Objection:
    why = result.run.problem or causes.last_words(result.run)
    message = f"`{result.command}` could not show what the new suppressions hide: {why}"
    action = "Make that command run, or have a person allow the suppressions with `demur decide`."
    path = suppression.undone.path
    return objection("not_analysed", message, action, path=path, subject=result.command, effect="pending")


def _new_errors(change: Change, tests: Tests, *sides: tuple[Tree, SuiteRun]) -> list[str]:
    old, new = (whole_output(tests, tree, run) for tree, run in sides)
    before, after = (Locator(change.repository, tree, tests.check.cwd) for tree, _ in sides)
    return new_diagnostics(old, new, before, after, {})
