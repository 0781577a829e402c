"""What `check` would have said of past commits, under today's policy. Nothing is recorded but the job cache."""

import time
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.history import HistoryCheck, PastCommit
from demur.core.options import Options
from demur.core.policy import Policy
from demur.core.rules.verdict import settle
from demur.pipeline.gates import run_gates, run_tests
from demur.pipeline.policy import flagged, policy_for, under
from demur.pipeline.sitting import Sitting
from demur.pipeline.stages import first_facts
from demur.repo.commits import log
from demur.repo.git import Repository
from demur.repo.pin import Change, pin_change
from demur.repo.store.case import Case
from demur.repo.store.state import state_folder
from demur.sandbox.bench import open_bench
from demur.sandbox.progress import Progress


def check_history(options: Options, count: int, progress: Progress) -> HistoryCheck:
    for flag in ("base", "case", "probe"):
        if getattr(options, flag):
            remedy = f"Leave out --{flag}. To choose the newest commit, use `--head REV`."
            raise UsageError(f"--{flag} does not go with --history, which checks each commit by itself.", remedy)
    with Repository(Path(options.cwd)) as repository:
        if not (tip := repository.commit(options.head or "HEAD")):
            remedy = "Name a commit with `--head REV`, or make one."
            raise UsageError(f"{options.head or 'HEAD'} is not a commit in this repository.", remedy)
        today = repository.commit(repository.default_branch() or "HEAD") or tip
        policy = policy_for(repository, today, options, progress)
        listed, commits = log(repository, tip, count, merges=False), list[PastCommit]()
        checkable = [commit for commit in listed if commit.parents]
        for number, commit in enumerate(checkable, 1):
            with progress.step(f"commit {number} of {len(checkable)}, {commit.hash[:8]}"):
                change = pin_change(repository, commit.parents[0], commit.hash)
                commits.append(_check(change, commit.subject, policy, options))
    return HistoryCheck(
        commits=tuple(commits),
        stopped=sum(commit.is_stopped for commit in commits),
        incomplete=sum(commit.status == "incomplete" for commit in commits),
        skipped=len(listed) - len(checkable),
    )


def _check(change: Change, subject: str, policy: Policy, options: Options) -> PastCommit:
    state = state_folder(change.repository)
    with open_bench(under(policy, change), flagged(policy, options), state, Progress(), not options.no_run) as bench:
        sitting = Sitting(options, bench, Case(change.pin.head, bench.scratch / "no-case"), "", time.monotonic())
        facts = first_facts(sitting, "check")
        if facts.files:
            facts, _ = run_tests(sitting, run_gates(sitting, facts))
        outcome = settle(facts, sitting.case.history)
        return PastCommit(change.pin.head, subject, outcome.status, outcome.objections)
