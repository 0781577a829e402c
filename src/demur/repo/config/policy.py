"""Read the policy: built-in defaults, then the user's files, then the base commit's, then the user's grants."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Policy, Table
from demur.repo.config.grants import saved_grants, with_grants
from demur.repo.config.user import is_trusted, trust, user_folder
from demur.repo.files import decode, read_file, read_given, text_of
from demur.repo.git import Repository
from demur.repo.masking import learn_environment

POLICY_FILE = "demur.toml"


def load_policy(
    repository: Repository, base: str, config: Path | None = None, approves: Callable[[str], bool] = lambda text: False
) -> Policy:
    """`approves` asks the person about a working tree's policy that they have not trusted yet."""
    merged: dict[str, Any] = {}
    policy = Policy()
    for name, content in _layers(repository, base, config, approves):
        try:
            merged = _over(merged, tomllib.loads(text_of(content, name)))
            policy = _over_defaults(merged)
        except msgspec.ValidationError as error:
            raise UsageError(f"{name}: {_plain(error)}.", _remedy(error)) from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{name} is not valid TOML: {error}.", "Correct that line.") from None
    policy = with_grants(policy, saved_grants(repository))
    models = filter(None, (*policy.reviewers.values(), policy.writer))
    learn_environment(policy.sandbox.env, keys=[model.api_key_env for model in models if model.api_key_env])
    return policy


def _layers(
    repository: Repository, base: str, config: Path | None, approves: Callable[[str], bool]
) -> Iterator[tuple[str, bytes]]:
    for path in (user_folder() / "answers.toml", user_folder() / "config.toml"):
        if path.is_file():
            yield str(path), read_file(path)
    working = repository.root / POLICY_FILE
    if config:
        yield str(config), read_given(config, "--config")
    elif (committed := repository.read(Tree(base), POLICY_FILE)) is not None:
        yield f"{POLICY_FILE} at the base commit {base[:8]} (`--config FILE` stands in for it)", committed
    elif working.is_file():
        content = read_file(working)
        if not is_trusted(repository.common_dir, content) and approves(decode(content)):
            trust(repository.common_dir, content)
        if is_trusted(repository.common_dir, content):
            yield POLICY_FILE, content


def _over(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key, value in over.items() if isinstance(value, dict) and isinstance(under.get(key), dict))
    return under | over | {key: _over(under[key], over[key]) for key in tables}


def _over_defaults(settings: dict[str, Any]) -> Policy:
    """So that a cap given for one tier leaves the other tiers theirs."""
    return msgspec.convert(_over(msgspec.to_builtins(Policy()), settings), Policy)


def _plain(error: msgspec.ValidationError) -> str:
    text = str(error).replace("Object contains unknown field", "unknown key").replace("Object missing", "missing")
    return text.replace(" - at `$.", " in `").replace("[...]", ".NAME")


def _remedy(error: msgspec.ValidationError) -> str:
    unknown = re.search(r"unknown field `(.*?)`", str(error))
    keys = {key for table in Table.__subclasses__() for key in table.__struct_encode_fields__}
    if unknown and unknown[1] in keys:
        return "That key belongs in another table; docs/policy.md says which."
    nearest = difflib.get_close_matches(unknown[1].lower(), sorted(keys), 1, 0.5) if unknown else []
    return f"Did you mean `{nearest[0]}`?" if nearest else "docs/policy.md lists every key and its values."
