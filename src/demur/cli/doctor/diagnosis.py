"""Try everything that a review needs, spending nothing, and say what mends each fault."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

from msgspec.structs import replace

from demur.cli.doctor.needs import try_needs
from demur.core.errors import UsageError
from demur.core.policy import Check, EnginePolicy, Policy, Reviewer, SandboxPolicy
from demur.core.record import Record
from demur.core.rules.seating import Roster, eligible
from demur.core.runs import JUNIT, Run, RunJob, SuiteRun
from demur.experiments.checks import all_checks, causes, is_suite
from demur.experiments.checks.suite import ended, failures, passes
from demur.experiments.compare import Tests
from demur.panel.authors import author_families
from demur.panel.backends import backend_of
from demur.panel.backends.models import catalogue, resolve
from demur.panel.roster import detect
from demur.repo import unconfined
from demur.repo.config.grants import grants_file, saved_grants
from demur.repo.config.policy import POLICY_FILE, load_policy
from demur.repo.config.user import is_trusted
from demur.repo.files import read_file
from demur.repo.git import Repository, git_version
from demur.repo.pin import Change, pin_change
from demur.repo.remote import JobRemote
from demur.repo.scratch import scratch_folder
from demur.repo.store.state import require_writable_state, state_folder
from demur.sandbox.isolation import NoSandbox, choose_sandbox, diagnose
from demur.sandbox.packages import Chosen
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner
from demur.views.text import count

CHECK_SECONDS = 60

_ADD_A_REVIEWER = f"Log in to claude, codex or gemini, set a vendor's API key, or list one in {POLICY_FILE}."
_SANDBOXES = {
    "landlock": "a run writes only to its own folder and reaches no server of yours. Tests cannot use /tmp or UDP",
    "bubblewrap": "a run has its own processes, /tmp and loopback, and writes only to its own folder",
    "sandbox-exec": "a run writes only to its own folder, and shares your loopback. Tests cannot use /tmp",
    "wrapper": "a run is as confined as `sandbox.wrapper` makes it",
}


class Diagnosis(Record, frozen=True):
    subject: str
    status: Literal["ok", "note", "fail"]
    message: str
    remedy: str = ""


def examine(folder: Path, base: str | None, config: Path | None, progress: Progress) -> list[Diagnosis]:
    """What depends on something broken is left out."""
    found: list[Diagnosis] = []
    try:
        with Repository(folder) as repository:
            change = pin_change(repository, base)
            version = f"version {git_version(repository.root)}"
            found = [Diagnosis("git", "ok", f"{version}; the base is {change.pin.base[:8]}")]
            found += _in_repository(change, config, progress)
    except UsageError as error:
        found += [_fault("git", error), *_sandbox(SandboxPolicy(), folder.resolve())]
    return found


def _in_repository(change: Change, config: Path | None, progress: Progress) -> Iterator[Diagnosis]:
    try:
        policy = load_policy(change.repository, change.pin.base, config)
    except UsageError as error:
        yield _fault("policy", error)
        return
    yield Diagnosis("policy", "ok", str(config)) if config else _policy_source(change)
    if saved := saved_grants(change.repository):
        yield Diagnosis("grants", "ok", f"{', '.join(map(str, saved))}; saved in {grants_file(change.repository)}")
    yield from _state(change.repository)
    yield from _sandbox(policy.sandbox, change.repository.root)
    try:
        yield from _checks(change, policy, progress)
    except NoSandbox:
        yield Diagnosis("check", "fail", "none can start without the chosen sandbox", "Mend the sandbox first.")
    except UsageError as error:
        yield _fault("check", error)
    if policy.engine.address:
        with progress.step("the fleet"):
            yield from _fleet(policy.engine, change.repository)
    with progress.step("reviewers"):
        lines, roster = _listed(policy) if policy.reviewers else _detected()
    yield from lines
    yield _author(change, policy, roster)


def _fault(subject: str, error: UsageError) -> Diagnosis:
    return Diagnosis(subject, "fail", error.cause, error.remedy)


def _policy_source(change: Change) -> Diagnosis:
    repository = change.repository
    try_it = f"It applies once it is in the base. Until then, pass `--config {POLICY_FILE}`."
    if repository.read(change.base, POLICY_FILE) is not None:
        if any(POLICY_FILE in (file.path, file.old_path) for file in change.files):
            return Diagnosis("policy", "note", f"the base's {POLICY_FILE}, and not the edited one", try_it)
        return Diagnosis("policy", "ok", f"the base's {POLICY_FILE}")
    working = repository.root / POLICY_FILE
    if not working.is_file():
        return Diagnosis("policy", "ok", f"no {POLICY_FILE}, so the defaults; `demur init` writes one")
    if is_trusted(repository.common_dir, read_file(working)):
        return Diagnosis("policy", "ok", f"the working tree's {POLICY_FILE}, which you trusted")
    return Diagnosis("policy", "note", f"{POLICY_FILE} is ignored: you have not trusted this content", try_it)


def _state(repository: Repository) -> Iterator[Diagnosis]:
    """Says nothing if all is well, and makes no folder."""
    try:
        require_writable_state(state_folder(repository))
    except UsageError as error:
        yield _fault("records", error)


def _sandbox(settings: SandboxPolicy, root: Path) -> Iterator[Diagnosis]:
    try:
        kind = choose_sandbox(settings)
    except UsageError as error:
        yield _fault("sandbox", error)
        return
    if kind == "none":
        yield Diagnosis("sandbox", "note", "none: tests and reviewers' code run unconfined", "Remove `sandbox.kind`.")
        return
    faults = dict(try_needs(kind, settings, root))
    message = f"{kind}, with the network {'open' if settings.network else 'closed'}: {_SANDBOXES[kind]}"
    if working := [need for need, fault in faults.items() if not fault]:
        message += f". Tried and working: {', '.join(working)}"
    if kind == "landlock" and (trouble := diagnose("bubblewrap", settings)):
        yield Diagnosis("sandbox", "note", message, f"For what it lacks, use bubblewrap. {trouble}")
    else:
        yield Diagnosis("sandbox", "ok", message)
    remedy = "Tests that need it cannot run. Add a path that it names to `sandbox.read`, or use another `sandbox.kind`."
    for need, fault in faults.items():
        if fault:
            yield Diagnosis(need.removeprefix("a "), "note", f"does not work in the sandbox: {fault}", remedy)


def _checks(change: Change, policy: Policy, progress: Progress) -> Iterator[Diagnosis]:
    # With records of its own, so that every check really runs.
    with scratch_folder("doctor") as state, open_runner(change, policy, state, progress) as runner:
        checks, seconds = all_checks(change, policy), min(CHECK_SECONDS, policy.tests.timeout)
        if not any(map(is_suite, checks)):
            yield Diagnosis("check", "note", "no tests were found", f"Set `tests.command` in {POLICY_FILE}.")
        used: dict[str, None] = {}
        for check in checks:
            # Making an environment is bounded by `tests.timeout`, and not by these seconds.
            found = _judge(check, suite := Tests(runner, check).within(seconds).on(change.head), seconds)
            yield replace(found, remedy=found.remedy and causes.toolchain_first(suite.run, found.remedy))
            chosen = runner.environments(RunJob(change.head, check.command, seconds, check.cwd))
            used |= dict.fromkeys(_described(each) for each in ([] if isinstance(chosen, Run) else chosen))
        if described := "; ".join(filter(None, used)):
            yield Diagnosis("environment", "ok", described)


def _described(chosen: Chosen) -> str:
    """Empty for one that the check does not need, or that holds no packages."""
    environment, folder = chosen.environment, chosen.project.folder
    places = [*(each.source for each in environment.folders), *environment.watched]
    if not chosen.is_needed or not (chosen.built or places):
        return ""
    how = f"made in {chosen.built.folder}" if chosen.built else f"found in {places[0]}"
    return f"{chosen.stack.name}, {how}" if folder == "." else f"{chosen.stack.name} for {folder}, {how}"


def _judge(check: Check, suite: SuiteRun, seconds: float) -> Diagnosis:
    subject, run, failed = f"check {check.name}", suite.run, list(failures(suite).values())
    if run.timed_out:
        remedy = "If it should be done by then, look for a hang. `tests.timeout` is a review's limit."
        return Diagnosis(subject, "note", f"starts, and was still running after {seconds:g} s", remedy)
    if not ended(suite) or (not suite.tests and causes.never_started(run)):
        why = causes.headline(run.problem) if run.problem else causes.last_words(run)
        remedy = run.remedy or causes.remedy(f"{run.problem}\n{run.output}", "Correct the command, or its `cwd`.")
        return Diagnosis(subject, "fail", f"cannot start: {why}", remedy)
    if failed:
        first = next((test for test in failed if test.status != "failed"), failed[0])
        message = f"{len(passes(suite))} passed, {len(failed)} failed; {first.id}: {causes.headline(first.message)}"
        # A review tells old failures from new ones, provided that the suite loads and some of it passes.
        is_usable = first.status == "failed" and passes(suite)
        remedy = causes.remedy(first.message, causes.DOCTOR)
        return Diagnosis(subject, "note" if is_usable else "fail", message, remedy)
    if suite.tests is not None and not passes(suite):
        remedy = causes.remedy(run.output, f"Make the command run the tests and write JUnit XML to {JUNIT}.")
        return Diagnosis(subject, "fail", f"ran no test: {causes.last_words(run)}", remedy)
    if run.exit_code:
        message = f"exits with {run.exit_code}: {causes.last_words(run)}"
        remedy = causes.remedy(run.output, causes.DOCTOR)
        return Diagnosis(subject, "fail" if is_suite(check) else "note", message, remedy)
    result = f"{count(len(passes(suite)), 'test')} passed" if suite.tests else "exits with 0"
    if is_suite(check) and not suite.tests:
        result = f"is judged by its exit code alone, and {result}"
    return Diagnosis(subject, "ok", f"{result} in {run.seconds:.1f} s: {check.command}")


def _fleet(engine: EnginePolicy, repository: Repository) -> Iterator[Diagnosis]:
    try:
        from demur.sandbox.fleet.protocol import Kind, count_workers

        JobRemote(repository, engine.remote).check()
        for kind in get_args(Kind):
            if workers := asyncio.run(count_workers(engine, kind)):
                yield Diagnosis("fleet", "ok", f"{count(workers, 'worker')} for {kind}, at {engine.address}")
            else:
                yield Diagnosis("fleet", "fail", f"no worker takes {kind}", f"Start `demur worker {kind}`.")
    except UsageError as error:
        yield _fault("fleet", error)


def _listed(policy: Policy) -> tuple[list[Diagnosis], Roster]:
    lines, roster = [], {}
    for name, listed in policy.reviewers.items():
        try:
            reviewer = roster[name] = resolve(listed)
        except UsageError as error:
            lines.append(_fault(f"reviewer {name}", error))
            continue
        if failure := backend_of(reviewer).diagnose(reviewer):
            lines.append(Diagnosis(f"reviewer {name}", "fail", failure.message, failure.remedy))
        else:
            lines.append(_ready(name, reviewer, "listed"))
    return lines, roster


def _detected() -> tuple[list[Diagnosis], Roster]:
    if os.environ.get("DEMUR_DETECT") == "0":
        remedy = f"List one in {POLICY_FILE}, or unset DEMUR_DETECT."
        return [Diagnosis("reviewer", "fail", "none is listed, and detection is off", remedy)], {}
    roster = detect()
    lines = [_ready(name, reviewer, "detected") for name, reviewer in roster.items()]
    for vendor in catalogue().vendors.values():
        if vendor.cli and vendor.cli not in roster and unconfined.which(vendor.cli):
            reviewer = resolve(Reviewer(vendor.cli))
            if failure := backend_of(reviewer).diagnose(reviewer):
                lines.append(Diagnosis(f"reviewer {vendor.cli}", "note", failure.message, failure.remedy))
    if not roster:
        lines.append(Diagnosis("reviewer", "fail", "none is listed or detected", _ADD_A_REVIEWER))
    return lines, roster


def _ready(name: str, reviewer: Reviewer, how: str) -> Diagnosis:
    facts = (how, reviewer.backend, reviewer.model, f"family {reviewer.family}")
    return Diagnosis(f"reviewer {name}", "ok", ", ".join(filter(None, facts)))


def _author(change: Change, policy: Policy, roster: Roster) -> Diagnosis:
    review = policy.review
    if not review.author:
        remedy = f"Set `review.author` in {POLICY_FILE}, or pass `--author`. Otherwise a review at a terminal asks."
        return Diagnosis("author", "note", "not set, so no family can be excluded", remedy)
    try:
        families = author_families(change, review.author, roster)
    except UsageError as error:
        return _fault("author", error)
    named = ", ".join(families)
    if not roster or eligible(roster, families, same_family=False):
        return Diagnosis("author", "ok", named)
    if review.same_family:
        return Diagnosis("author", "ok", f"{named}, which also reviews; each verdict says so")
    remedy = "Add a reviewer of another family, or set `review.same_family = true`."
    return Diagnosis("author", "fail", f"{named}, which excludes every reviewer", remedy)
