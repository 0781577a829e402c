"""How far each criterion is shown to hold, by evidence that demur checked itself."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from demur.contracts.evidence.named_tests import NamedTests
from demur.contracts.evidence.rules import check_rule
from demur.core.contract import AS_ASKED, Contract, Criterion, CriterionResult, CriterionStatus, Named, Shown
from demur.core.objection import Objection, objection
from demur.core.report import Assessment
from demur.core.rules.paths import is_within
from demur.core.runs import RunJob
from demur.repo.files import decode, read_given
from demur.repo.masking import MASK, restored
from demur.repo.pin import Change
from demur.sandbox.runner import Runner

_CANNOT_START = (126, 127)  # the shell's exit codes
_STATES = {"not_verified": "is not verified", "partial": "is met only in part", "fail": "is not met"}
_TO_MEND = {
    "test": "Make the test {} exist and pass.",
    "command": "Make `{}` exit with 0.",
    "rule": "Change the code so that `{}` holds.",
    "file": "Make {} meet the criterion.",
}
_TO_VERIFY = {
    "test": "Have the test {} run unskipped, in a check that reports each test.",
    "command": "Let `{}` run to its end in the sandbox; `demur doctor` shows what it has.",
    "rule": "Mend `{}` in the contract, or the file that cannot be parsed.",
    "file": "Run `demur review` with a reviewer, who has to cite {}.",
}


def assess(
    contract: Contract,
    change: Change,
    runner: Runner | None,
    tests: NamedTests,
    assessments: Sequence[Assessment],
    final: bool,
) -> tuple[tuple[CriterionResult, ...], list[Objection]]:
    """With no `runner`, no command is run. The citations in the reviewers' `assessments` have been checked.

    Until it is `final`, a criterion that is merely unverified is a note.
    """

    def check(named: Named, id: str, views: list[Assessment]) -> list[Shown]:
        match named.kind:
            case "test":
                return [tests.named(named.text, id)]
            case "command":
                return [_command(change, runner, _as_written(named.text, Path(contract.source)))]
            case "file":
                return _file(change, named.text, views)
            case "rule":
                return [check_rule(change, named.text)]

    results = []
    for criterion in contract.criteria:
        views = sorted({view for view in assessments if view.id.strip().lower() == criterion.id.lower()}, key=repr)
        shown = [each for named in criterion.evidence for each in check(named, criterion.id, views)]
        if shown and criterion.text == AS_ASKED.text:  # the tests are a build's own, so a reviewer can still fail it
            shown += [each for view in views if view.status != "pass" for each in _citations(view)]
        results.append(_result(criterion, shown or _unnamed(tests, criterion, views), views))
    unmet = (result for result in results if result.status != "pass")
    return tuple(results), [_objection(result, final and bool(runner)) for result in unmet]


def _as_written(command: str, source: Path) -> str:
    """The frozen contract is masked, so a secret in a command is read again from the contract's file."""
    if MASK not in command or not source.is_file():
        return command
    return restored(command, decode(read_given(source, "--contract")))[0]


def _command(change: Change, runner: Runner | None, command: str) -> Shown:
    if not runner:
        return Shown("command", command, None, detail="was not run")
    run = runner.run(RunJob(change.head, command, runner.policy.tests.timeout), f"Running {command}")
    last = run.output.strip().rpartition("\n")[2][-200:]
    if run.problem or run.exit_code is None or run.exit_code in _CANNOT_START:
        why = "timed out" if run.timed_out else f"could not be run: {run.problem or last}"
        return Shown("command", command, None, detail=why)
    detail = f"exited with {run.exit_code}" + (f": {last}" if last and run.exit_code else "")
    return Shown("command", command, run.exit_code == 0, detail=detail)


def _file(change: Change, named: str, views: list[Assessment]) -> list[Shown]:
    wanted = posixpath.normpath(re.sub(r"(:|#L)\d+(-L?\d+)?$", "", named))
    present = change.repository.modes(change.head)
    paths = {path for path in present if is_within(path, wanted) or fnmatchcase(path, wanted)}
    if not paths:
        return [Shown("file", named, False, detail="does not exist")]
    cited = [shown for view in views for shown in _citations(view, paths)]
    return cited or [Shown("file", named, None, detail="exists, but no reviewer has judged it")]


def _citations(view: Assessment, within: set[str] | None = None) -> list[Shown]:
    holds = view.status == "pass"
    verdict = "was judged to meet it" if holds else "was judged not to meet it"
    detail = f"{verdict}: {view.reason}" if view.reason else verdict
    return [
        Shown("file", f"{citation.path}:{citation.line}", holds, judged=True, detail=detail)
        for citation in view.citations or ()
        if view.status != "not_verified" and (within is None or citation.path in within)
    ]


def _unnamed(tests: NamedTests, criterion: Criterion, views: list[Assessment]) -> list[Shown]:
    """Tagged tests and what reviewers propose. A proposal that cannot be checked is dropped, if another can be."""
    offers = [tests.tagged(criterion.id), *(_proposed(tests, view) for view in views)]
    checked = [offer for offer in offers if offer and all(shown.holds is not None for shown in offer)]
    return list(dict.fromkeys(shown for offer in checked or offers for shown in offer))


def _proposed(tests: NamedTests, view: Assessment) -> list[Shown]:
    if view.status != "pass" or not view.test or tests.is_left_over(view.test, view.id):
        return _citations(view)
    return [replace(tests.proposed(view.test), judged=True), *_citations(view)]


def _result(criterion: Criterion, shown: list[Shown], views: list[Assessment]) -> CriterionResult:
    result = CriterionResult(criterion.id, _status(shown, views), criterion.level, criterion.text, tuple(shown))
    if result.status == "pass":
        return result
    lacking = sorted((each for each in shown if not each.holds), key=lambda each: each.holds is None)
    doubts = [f"a reviewer says, with no citation: {view.reason}" for view in views if view.reason and not shown]
    gap = "; ".join(f"{each.kind} {each.text} {each.detail}" for each in lacking) or "; ".join(["no evidence", *doubts])
    if not lacking or (lacking[0].judged and lacking[0].holds is None):
        tag = re.sub(r"\W", "_", criterion.id.lower())
        action = f"Add a test with the id in its name, such as test_{tag}, or name the evidence in the contract."
    else:
        action = (_TO_VERIFY if lacking[0].holds is None else _TO_MEND)[lacking[0].kind].format(lacking[0].text)
    return replace(result, gap=gap, action=action)


def _status(shown: list[Shown], views: list[Assessment]) -> CriterionStatus:
    held = {each.holds for each in shown}
    if False not in held:
        return "pass" if held == {True} else "not_verified"
    by_judgement = all(each.judged and each.kind == "file" for each in shown if each.holds is False)
    in_part = by_judgement and not any(view.status == "fail" and view.citations for view in views)
    return "partial" if in_part or True in held else "fail"


def _objection(result: CriterionResult, final: bool) -> Objection:
    unverified = result.status == "not_verified"
    code = "criterion_unverified" if unverified else "criterion_failed"
    # A ruling on one failure does not cover another, but a command's output or a moved line changes nothing.
    lacking = sorted({re.sub(r":\d+$", "", each.text) for each in result.evidence if not each.holds})
    return objection(
        code if result.level == "MUST" else "criterion_unmet",
        f"{result.id} {_STATES[result.status]}: {result.gap}",
        result.action,
        subject=" ".join([result.id, result.text, *lacking]),
        detail=result.text,
        effect="note" if unverified and not final else None,
        id=result.id,
    )
