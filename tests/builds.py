"""A scripted feature: functions that each return a multiple, one task for each."""

from harness import Project
from sample import BASE

STUB = "import functools\n\n__all__ = ('twice', 'partial')\npartial = functools.partial\n\n\n"


def spec(names):
    criteria = [
        {"id": f"AC-{n}", "requirement": "MUST", "type": "scenario", "criterion": f"{name} doubles."}
        for n, name in enumerate(names, 1)
    ]
    cases = [
        {"id": f"TC-{n}", "covers": f"AC-{n}", "scenario": "It doubles.", "test_name_glob": f"*test_{name}"}
        for n, name in enumerate(names, 1)
    ]
    words = {"title": "Doubling", "problem_statement": "None doubles.", "proposed_solution": "Functions."}
    return words | {
        "scope": {"in": ["doubling"]},
        "acceptance_criteria": criteria,
        "verification": {"test_cases": cases},
    }


def plan(names):
    return [
        {
            "id": f"T{n}",
            "title": f"Write {name}",
            "covers_ac": [f"AC-{n}"],
            "files": [{"path": f"{name}.py"}, {"path": f"test_{name}.py"}],
        }
        for n, name in enumerate(names, 1)
    ]


def red(name):
    test = f"import {name}\n\n\ndef test_{name}():\n    assert {name}.twice(2) == 4\n    assert {name}.twice(5) == 10\n"
    return {
        f"test_{name}.py": test,
        f"{name}.py": STUB + 'def twice(n):\n    """Doubles."""\n    raise NotImplementedError\n',
    }


def green(name):
    return {f"{name}.py": "def twice(n):\n    return 2 * n\n"}


def script(names, **phases):
    def each(files):
        return [{"@when": {f"Write {name}": files(name) for name in names}}]

    drafted = {"align": [{}], "gather": [{}], "spec": [{"@report": {"spec": spec(names)}}]}
    return drafted | {"plan": [{"@report": {"tasks": plan(names)}}], "test": each(red), "code": each(green)} | phases


def site(folder, files=BASE, **phases):
    project = Project(folder, files)
    project.reviewer("openai")
    project.writer(**phases)
    return project


def approve(project):
    assert project.run("decide", "proceed").returncode == 4
    return project.outcome("resume")


def through_approvals(project, pattern):
    assert project.outcome("build", "Add doubling", "--pattern", pattern).codes == {"approval"}
    assert approve(project).codes == {"approval"}
    return approve(project)


def steps(outcome):
    return [
        " ".join(filter(None, (step["task"], step["name"]))) + "!" * (step["status"] != "passed")
        for step in outcome["phases"]
    ]
