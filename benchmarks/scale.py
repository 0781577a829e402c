"""How demur grows: with the files of a change or a repository, and with findings and rounds. Exits with 1 on a miss."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measuring import DEMUR, INSTANT, POLICY, Project, Sample, by_turns, is_met, machine, small_change

# For each language: a source file's path, opening and function; then the same of its tests.
LANGUAGES = [
    (
        "src/area{area}/prices{n}.py",
        "import math\n",
        "\n\ndef price_{n}_{k}(items, mode):\n    total = sum(item.cost for item in items)\n"
        '    if mode == "gross":\n        total *= {value}\n    return math.ceil(total)\n',
        "tests/area{area}/test_prices{n}.py",
        "from area{area} import prices{n}\n",
        '\n\ndef test_price_{n}_{k}(cart):\n    assert prices{n}.price_{n}_{k}(cart, "gross") == {value}\n'
        '    assert prices{n}.price_{n}_{k}([], "net") == 0\n',
    ),
    (
        "web/area{area}/prices{n}.ts",
        'import {{ Item }} from "./item";\n',
        "\nexport function price{n}x{k}(items: Item[], mode: string): number {{\n"
        "  const total = items.reduce((sum, item) => sum + item.cost, 0);\n"
        '  return mode === "gross" ? total * {value} : total;\n}}\n',
        "web/area{area}/prices{n}.test.ts",
        'import * as prices from "./prices{n}";\n',
        '\ntest("price {n} {k}", () => {{\n  expect(prices.price{n}x{k}(cart, "gross")).toBe({value});\n'
        '  expect(prices.price{n}x{k}([], "net")).toBe(0);\n}});\n',
    ),
    (
        "pkg/area{area}/prices{n}.go",
        "package area{area}\n",
        '\nfunc Price{n}x{k}(total int, mode string) int {{\n\tif mode == "gross" {{\n'
        "\t\treturn total * {value}\n\t}}\n\treturn total\n}}\n",
        "pkg/area{area}/prices{n}_test.go",
        'package area{area}\n\nimport "testing"\n',
        '\nfunc TestPrice{n}x{k}(t *testing.T) {{\n\tif got := Price{n}x{k}(1, "gross"); got != {value} {{\n'
        '\t\tt.Errorf("got %d", got)\n\t}}\n}}\n',
    ),
]
OTHERS = [
    ("config/area{area}/service{n}.yaml", "name: service{n}\n", "route{k}:\n  path: /v1/{k}\n  timeout: {value}\n"),
    ("docs/area{area}/page{n}.md", "# Page {n}\n", "\n## Step {k}\n\nWait {value} seconds, then `make step{k}`.\n"),
]

# It claims a bug in each file, with a reproduction and a fix, which demur then runs.
FAULTFINDER = """\
import json, os
request = json.load(open(os.environ["DEMUR_REQUEST"]))
report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": [], "files_read": request["files"]}
findings = [
    {"id": f"F{n}", "severity": "P2", "title": f"{path} is wrong", "path": path, "line": 1, "quote": "RATE=5",
     **dict.fromkeys(("preconditions", "expected", "actual", "impact", "minimal_fix"), path),
     "reproduction": {"command": f". ./{path}; test $RATE = 0", "fix": [{"path": path, "old": "5", "new": "0"}]}}
    for n, path in enumerate(request["files"], 1)
]
print(json.dumps(report | {"findings": findings}))
"""


def files(count: int, changed: bool) -> Iterator[tuple[str, str | None]]:
    """Of ten files, six are source, two tests, one config and one prose. Each has an entry edited and one added.

    In every twenty tens, one is new, one is deleted, and one has its files moved and an entry removed.
    """
    for n in range(count):
        language, fate = LANGUAGES[n // 10 % 3], n // 10 % 20
        path, opening, entry = [*[language[:3]] * 6, *[language[3:]] * 2, *OTHERS][n % 10]
        path = path.format(area=n // 100, n=n)
        if changed and fate in (1, 2):
            yield path, None
            path = path.replace("/area", "/zone")
        if fate != (1 if changed else 0):
            entries = [k for k in range(10 + changed) if not (changed and fate == 2 and k == 7)]
            body = (entry.format(n=n, k=k, value=10 + k + (changed and k == 3)) for k in entries)
            yield path, opening.format(area=n // 100, n=n) + "".join(body)


def changing(folder: Path, count: int) -> Project:
    project = Project(folder)
    policy = f"{POLICY}review.max_calls.L = 1000\nreviewers.instant = {INSTANT}\n"
    project.commit("main", [("demur.toml", policy), *files(count, changed=False)])
    project.commit("work", files(count, changed=True))
    return project


def many_changes(folder: Path, runs: int) -> list[bool]:
    def is_whole(count: int, outcome: dict) -> bool:
        broken = any(raised["code"] == "gate_error" for raised in outcome["objections"])
        return len(outcome["files"]) >= 0.95 * count and not broken  # git takes some pairs for renames

    projects = {count: changing(folder, count) for count in (500, 5000)}
    works = {
        f"check --no-run, {count:,} changed files": partial(
            project.demur, "check", "--no-run", expect=partial(is_whole, count)
        )
        for count, project in projects.items()
    }
    few, many = by_turns(runs, works)
    return [is_met("Times the wall time", many.wall / few.wall, 12), is_met("Megabytes", many.megabytes, 300)]


def large_repository(folder: Path, runs: int) -> list[bool]:
    project = Project(folder)
    project.commit("main", ((f"src/a{n // 1000}/b{n // 20}/m{n}.py", f"LIMIT = {n}\n") for n in range(100_000)))
    time.sleep(1)  # git reads again every file that is as new as its index
    project.git("checkout", "-qb", "work")
    project.git("status")
    (project.root / "src/a0/b0/m0.py").write_text("LIMIT = -1\n")
    check = partial(project.demur, "check", "--no-run", expect=lambda outcome: outcome["status"] == "passed")
    works = {"git status, 100,000 files": lambda: project.measure("git", "status")[0], "check --no-run": check}
    status, checked = by_turns(3 * runs, works)
    return [is_met("Times the wall time", checked.wall / status.wall, 5)]


def many_findings(folder: Path, runs: int) -> list[bool]:
    def review(count: int) -> Callable[[], Sample]:
        project, command = Project(folder), json.dumps([sys.executable, "-c", FAULTFINDER])
        policy = f'{POLICY}reviewers.all = {{ backend = "command", family = "instant", command = {command} }}\n'
        project.commit("main", [("demur.toml", policy), *((f"rate{n}.sh", "RATE=0\n") for n in range(count))])
        project.commit("work", [(f"rate{n}.sh", "RATE=5\n") for n in range(count)])

        def is_whole(outcome: dict) -> bool:
            return sum(finding["evidence"] == "reproduced" for finding in outcome["findings"]) == count

        return partial(project.demur, "review", expect=is_whole)

    few, many = by_turns(runs, {f"review, {count} reproduced findings": review(count) for count in (2, 20)})
    return [is_met("Times the wall time", many.wall / few.wall, 12), is_met("Megabytes", many.megabytes, 300)]


def many_rounds(folder: Path, _: int) -> list[bool]:
    """One case, reviewed anew after each of 100 edits."""
    project, samples = small_change(folder), []
    for number in range(100):
        (project.root / "calc.py").write_text(f"def add(a, b):\n    return a + b  # {number}\n")
        sample, output = project.measure(DEMUR, "review", "--json")
        if json.loads(output)["round"] != number + 1:
            sys.exit(f"That was no new round: {output.decode()}")
        samples.append(sample)
    few, many = (sum(sample.wall for sample in samples[:count]) for count in (10, 100))
    print(f"10 rounds take {few:.1f} s, and 100 take {many:.1f} s")
    megabytes = max(sample.megabytes for sample in samples)
    return [is_met("Times the wall time", many / few, 12), is_met("Megabytes", megabytes, 300)]


def main() -> int:
    parts = {"change": many_changes, "repository": large_repository, "findings": many_findings, "rounds": many_rounds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        met = [met for part in options.parts for met in parts[part](Path(folder), options.runs)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
