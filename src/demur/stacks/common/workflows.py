"""The shell steps of a project's CI jobs on Linux."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from demur.stacks.common.project import Sources

_FILES = r"(\.github/workflows/[^/]+|\.gitlab-ci|\.travis|\.circleci/config)\.ya?ml"


class Step(NamedTuple):
    script: str
    folder: str
    env: dict[str, str]


def jobs_of(sources: Sources) -> Iterator[list[Step]]:
    """A file that is not valid YAML has none."""
    for path in sorted(filter(re.compile(_FILES).fullmatch, sources.paths)):
        workflow = _load(sources.text(path))
        jobs = [workflow] if "script" in workflow else _table(workflow, "jobs").values() or workflow.values()
        for job in jobs:
            if isinstance(job, dict) and not re.match("(?i)windows|macos", _text(job, "runs-on")):
                yield list(_steps(workflow, job))


def _load(text: str) -> dict[str, Any]:
    import yaml

    from demur.core.nesting import refuse_deep_yaml

    try:
        refuse_deep_yaml(text)
        document = yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError:
        return {}
    return document if isinstance(document, dict) else {}


def _steps(workflow: dict[str, Any], job: dict[str, Any]) -> Iterator[Step]:
    for step in (step for key in ("before_script", "script", "steps") for step in _list(job, key)):
        script = step if isinstance(step, str) else _text(step, "run") or _text(_table(step, "run"), "command")
        if not script or re.search(r"(?i)== *'(windows|macos)", _text(step, "if")):
            continue
        defaults = (_table(_table(each, "defaults"), "run") for each in (job, workflow))
        folder = next(filter(None, (_text(each, "working-directory") for each in (step, *defaults))), ".")
        tables = (_table(each, key) for each in (workflow, job, step) for key in ("env", "variables"))
        env = {name: value for table in tables for name, value in table.items() if isinstance(value, str)}
        yield Step(script.replace("\\\n", " ").strip(), folder, env)


def _table(node: object, key: str) -> dict[str, Any]:
    return value if isinstance(node, dict) and isinstance(value := node.get(key), dict) else {}


def _text(node: object, key: str) -> str:
    return value if isinstance(node, dict) and isinstance(value := node.get(key), str) else ""


def _list(node: dict[str, Any], key: str) -> list[object]:
    return value if isinstance(value := node.get(key, []), list) else [value]
