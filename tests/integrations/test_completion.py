"""Shell completion, in a real bash."""

import subprocess
from pathlib import Path

import pytest
from changes import needs
from harness import DEMUR


@needs("bash")
@pytest.mark.parametrize(
    ("typed", "offered"), [("rev", "review"), ("check --no", "--no-run"), ("hook install c", "claude codex")]
)
def test_bash_completes_commands_flags_and_choices(bare, typed, offered):
    script = f"""eval "$(_DEMUR_COMPLETE=bash_source demur)"
        COMP_WORDS=(demur {typed}) COMP_CWORD={len(typed.split())}
        _demur_completion demur
        echo "${{COMPREPLY[@]}}" """
    env = bare.env | {"PATH": f"{Path(DEMUR[0]).parent}:{bare.env['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).strip() == offered
