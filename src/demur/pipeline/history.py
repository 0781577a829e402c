"""What `check` would have said of past commits, under today's policy. Nothing is recorded but the job cache."""

from contextlib import nullcontext
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.options import Options
from demur.core.outcome import HistoryCheck, PastCommit
from demur.core.rules.verdict import settle
from demur.pipeline.facts import first_facts
from demur.pipeline.running import run_tests
from demur.pipeline.settings import Settings, policy_for, settings_of, under
from demur.pipeline.stages import read_tests, run_scans
from demur.pipeline.submission import Submission
from demur.repo.commits import log
from demur.repo.git import Repository
from demur.repo.pin import Change, pin_change
from demur.repo.store.case import Case
from demur.repo.store.state import state_folder
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner, start_up


def check_history(options: Options, count: int, progress: Progress) -> HistoryCheck:
    for flag in ("base", "case", "contract", "probe", "quick", "refactor"):
        if getattr(options, flag):
            remedy = f"Leave out --{flag}. To choose the newest commit, use `--head REV`."
            raise UsageError(f"--{flag} does not go with --history, which checks each commit by itself.", remedy)
    with Repository(Path(options.cwd)) as repository:
        if not (tip := repository.commit(options.head or "HEAD")):
            remedy = "Name a commit with `--head REV`, or make one."
            raise UsageError(f"{options.head or 'HEAD'} is not a commit in this repository.", remedy)
        today = repository.commit(repository.default_branch() or "HEAD") or tip
        policy = policy_for(repository, today, options, progress)
        settings = settings_of(policy, options)
        listed, commits = log(repository, tip, count, merges=False), list[PastCommit]()
        checkable = [commit for commit in listed if commit.parents]
        for number, commit in enumerate(checkable, 1):
            with progress.step(f"commit {number} of {len(checkable)}, {commit.hash[:8]}"):
                change = pin_change(repository, commit.parents[0], commit.hash)
                commits.append(_check(under(policy, change), commit.subject, settings))
    return HistoryCheck(
        commits=tuple(commits),
        stopped=sum(commit.is_stopped for commit in commits),
        incomplete=sum(commit.status == "incomplete" for commit in commits),
        skipped=len(listed) - len(checkable),
    )


def _check(change: Change, subject: str, settings: Settings) -> PastCommit:
    state, policy = state_folder(change.repository), settings.policy
    if not settings.may_run:
        start_up(change, policy, state)
    with open_runner(change, policy, state, Progress()) if settings.may_run else nullcontext() as runner:
        facts = first_facts("check", Submission(change, Case(change.pin.head, state / "no-case")), settings)
        if facts.files:
            facts = run_scans(facts, change, policy)
            facts = run_tests(facts, change, runner)[0] if runner else facts.adding(read_tests(change))
    outcome = settle(facts, ())
    return PastCommit(change.pin.head, subject, outcome.status, outcome.objections)
