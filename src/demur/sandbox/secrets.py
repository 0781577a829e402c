"""Learn the secrets that a run could print, so that masking also knows a part of one, which no pattern matches."""

import re
from pathlib import Path

from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.rules.paths import is_private
from demur.repo.git import Repository
from demur.repo.masking.formats import RULES
from demur.repo.secrets import learn_tree
from demur.repo.store.cache import Cache
from demur.repo.store.grants import note_grants
from demur.sandbox.carrying import carried_files
from demur.sandbox.variables import granted_paths


def learn_for_runs(repository: Repository, tree: str, policy: Policy, state: Path) -> None:
    granted = list(carried_files(repository, policy.tests.carry).values())
    granted += granted_paths(policy.sandbox, repository.root)
    note_grants(state, policy.sandbox.env, (path for path in granted if _holds_settings(path)))
    cache, key = Cache(state), digest("files with secrets", tree, RULES)
    known = cache.get(key, list[str])
    paths = learn_tree(repository, tree, known)
    if known is None:
        cache.put(key, paths)


def _holds_settings(path: Path) -> bool:
    is_named = re.search(r"(?i)settings|config|secret|credential|local|database|env|npmrc", path.name)
    return is_private(path.name) or bool(is_named or path.parent.name == "config")
