"""Run a command as it stands, with the hook that gets a report from each runner that it starts."""

import json
import posixpath
import re
import shlex
from pathlib import Path

from demur.core.runs import JUNIT
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Plan, Tests, files_of
from demur.stacks.node import reports
from demur.stacks.node.generation import builds
from demur.stacks.node.runners import runners_named
from demur.stacks.node.scripts import delegated, delegates, reach

_HOOK = f"{JUNIT}.hook"


def plan(command: str, locator: Locator, only: Tests) -> Plan:
    project = Project(locator, locator.cwd)
    text = reach(command, project)
    runners, is_own_report = runners_named(text), JUNIT in command
    # A narrowed run may miss a coverage threshold, and a second runner would then never start.
    files = [path for path in files_of(only) if path in locator.paths] if len(runners) == 1 else []
    files = [] if delegates(text) else [posixpath.relpath(path, locator.cwd) for path in files]
    hooked = [path for path in Path(__file__).with_name("hook").iterdir() if path.name != "bun" or "bun" in text]
    # The hook's `node` starts the next one on PATH.
    chosen = re.match(r"(/[\w./@+-]+)/(node .*)", command, re.S)
    lines = [
        *builds(project, text),
        f"mkdir -p {_HOOK}" + "/reports" * (not is_own_report),
        *(f"printf %s {shlex.quote(path.read_text())} >{_HOOK}/{path.name}" for path in sorted(hooked)),
        f"printf '%s\\n' \"$(pwd -P)\" {shlex.quote(json.dumps(files))} >{_HOOK}/only",
        f"chmod +x {_HOOK}/*",
        f'(PATH={_HOOK}:{f"{chosen[1]}:" if chosen else ""}"$PATH"\n{chosen[2] if chosen else command}\n)',
    ]
    if is_own_report:
        return Plan("\n".join(lines), junit.read)
    lines.append(f'code=$?; set -- {_HOOK}/reports/*; [ ! -e "$1" ] || cat "$@" >{JUNIT}; exit $code')
    is_due = runners or any(runners_named(reach("npm test", member)) for member in delegated(text, project))
    return Plan("\n".join(lines), reports.read, is_optional=not is_due)
