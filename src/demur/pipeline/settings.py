"""Settle the policy and the flags of a command into one value."""

import dataclasses
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.options import Options
from demur.core.policy import BehaviourPolicy, Policy, ReviewPolicy
from demur.core.record import Record, Tier, digest
from demur.repo.config.policy import POLICY_FILE, load_policy
from demur.repo.git import Repository
from demur.repo.pin import Change
from demur.sandbox.progress import Progress

# A stored review names its policy by hash, so a list that a later release added counts only once it is set.
_LATER_KEYS = (b"ports", b"never_run", b"prepare")
_PROBE_SECONDS = 60


class Settings(Record, frozen=True):
    policy: Policy
    """With what the flags change in it."""
    may_run: bool = True
    """False under `--no-run`, when nothing may be executed."""
    least_tier: Tier | None = None
    max_effort: bool = False
    refactor: bool = False
    attended: bool = False
    checks_replaced: bool = False


def settings_of(policy: Policy, options: Options) -> Settings:
    review = replace(
        policy.review,
        author=options.author or policy.review.author,
        same_family=options.same_family or policy.review.same_family,
    )
    tests = replace(policy.tests, command=options.test_command or policy.tests.command)
    probe = replace(policy.probe, seconds=policy.probe.seconds or _PROBE_SECONDS * options.probe)
    return Settings(
        replace(policy, review=review, tests=tests, probe=probe),
        may_run=not options.no_run,
        least_tier=options.tier,
        max_effort=options.effort == "max",
        refactor=options.refactor,
        attended=options.attended,
        checks_replaced=bool(options.test_command),
    )


def policy_for(repository: Repository, base: str, options: Options, progress: Progress) -> Policy:
    def approves(text: str) -> bool:
        question = f"{text}\nThis {POLICY_FILE} is not in the base yet, and it can run commands. Trust it?"
        return progress.ask(question, ("no", "yes")) == "yes"

    config = Path(options.cwd, options.config) if options.config else None
    return load_policy(repository, options.policy_base or base, config, approves)


def policy_hash(policy: Policy) -> str:
    """Without the two settings that flags and saved answers give, and that the outcome itself discloses."""
    plain = replace(policy, review=replace(policy.review, author=None, same_family=False))
    text = msgspec.json.encode(plain, order="deterministic")
    text = text.replace(b',"coverage":"note"', b"")
    text = text.replace(b',"runs":%d' % ReviewPolicy().runs, b"")
    for key in _LATER_KEYS:
        text = text.replace(b',"%b":[]' % key, b"")
    return digest(msgspec.Raw(text.replace(b',"behaviour":%b' % msgspec.json.encode(BehaviourPolicy()), b"")))


def under(policy: Policy, change: Change) -> Change:
    """The change, pinned to the policy, with the files marked that the policy keeps from reviewers."""
    files = change.files
    if policy.review.leave_out:
        from pathspec import GitIgnoreSpec

        left_out = GitIgnoreSpec.from_lines(policy.review.leave_out).match_file
        files = tuple(
            replace(file, not_reviewed="left out by the policy")
            if left_out(file.path) and left_out(file.old_path or file.path)
            else file
            for file in files
        )
    return dataclasses.replace(change, files=files, pin=replace(change.pin, policy=policy_hash(policy)))
