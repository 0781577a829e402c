"""Start git so that it behaves the same whatever the user's configuration and environment say."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from demur.core.errors import UsageError
from demur.repo import unconfined

# These say how to reach git, its remotes and `safe.directory`. The rest can point git at another repository or index.
_INHERITED = ("GIT_EXEC_PATH", "GIT_SSH", "GIT_SSL", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_GLOBAL")
_USER_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,  # writing even a private index fires a hook
    "core.splitIndex": "false",  # a split index leaves shared files in the user's .git
    "core.safecrlf": "false",
    "core.bigFileThreshold": "32m",  # git streams a larger file, and holds a smaller one in memory
    "core.packedGitWindowSize": "32m",
    "core.packedGitLimit": "128m",
    "diff.suppressBlankEmpty": "false",
    "log.showSignature": "false",  # it starts `gpg.program`
    "protocol.ext.allow": "never",
}


def start_git(
    cwd: Path,
    *args: str,
    stdin: int = subprocess.PIPE,
    stderr: int = subprocess.PIPE,
    isolated: bool = False,
    variables: Mapping[str, str] | None = None,
) -> "subprocess.Popen[bytes]":
    """With `isolated`, git reads neither the user's configuration nor the system's."""
    unconfined.distrust(cwd)
    given = unconfined.environment()
    env = {key: value for key, value in given.items() if not key.startswith("GIT_") or key.startswith(_INHERITED)}
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0"}
    env |= {**_safe_directories(given), **(variables or {})}
    if isolated:
        env = {key: value for key, value in env.items() if key not in _USER_SETTINGS}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    settings = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(["git", "-C", cwd, *settings, *args], env=env, stdin=stdin, stdout=pipe, stderr=stderr)
    except FileNotFoundError:
        raise UsageError("git is not installed.", "Install git and put it on PATH.") from None


def _safe_directories(given: Mapping[str, str]) -> dict[str, str]:
    """Of the settings that variables give, only `safe.directory`, numbered anew."""
    count = given.get("GIT_CONFIG_COUNT", "")
    numbers = range(min(int(count), len(given)) if count.isdecimal() else 0)
    kept = [at for at in numbers if given.get(f"GIT_CONFIG_KEY_{at}", "").lower() == "safe.directory"]
    names = ("GIT_CONFIG_KEY", "GIT_CONFIG_VALUE")
    env = {f"{name}_{new}": given.get(f"{name}_{old}", "") for new, old in enumerate(kept) for name in names}
    return env | {"GIT_CONFIG_COUNT": str(len(kept))} if kept else {}
