"""The policy that governs one command: whose it is, what flags change in it, and what it leaves out of the change."""

import dataclasses
import math
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.options import Options
from demur.core.policy import Policy
from demur.core.record import digest
from demur.repo.config.policy import POLICY_FILE, load_policy
from demur.repo.git import Repository
from demur.repo.pin import Change
from demur.sandbox.progress import Progress

# A stored review names its policy by hash, so a list that a later release added counts only once it is set.
_LATER_KEYS = (b"ports", b"never_run", b"prepare")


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
    for key in _LATER_KEYS:
        text = text.replace(b',"%b":[]' % key, b"")
    return digest(msgspec.Raw(text))


def under(policy: Policy, change: Change) -> Change:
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


def flagged(policy: Policy, options: Options, budget: float = math.inf) -> Policy:
    caps = {tier: min(cap, budget) for tier, cap in policy.review.max_cost.items()}
    author, same_family = options.author or policy.review.author, options.same_family or policy.review.same_family
    tests = replace(policy.tests, command=options.test_command or policy.tests.command)
    return replace(
        policy, tests=tests, review=replace(policy.review, author=author, same_family=same_family, max_cost=caps)
    )
