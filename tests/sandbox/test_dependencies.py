import json
import subprocess
import sys

import pytest
from changes import needs
from harness import PYTHON, Project
from runs import KINDS, run_once, runs_of

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", KINDS)]

IGNORE = {".gitignore": "node_modules\n.venv\ngen/*.txt\npackage-lock.json\n"}
PACKAGE = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nscripts = {shop = "shop:main"}\n'
    '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n',
    "src/shop/__init__.py": "def main(): print('whole')\n",
}
BROKEN = {"src/shop/__init__.py": "def main(): raise SystemExit('broken')\n"}
OWN_PYTHON = [sys.prefix, sys.base_prefix]


def shell(project, command):
    subprocess.run(command, shell=True, cwd=project.root, env=project.env, check=True, capture_output=True)


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if ".git" not in path.parts}


def install(venv, how):
    return f"uv venv -q -p {PYTHON} {venv} && uv pip install -q --offline -p {venv}/bin/python {how}"


@needs("uv")
@pytest.mark.parametrize(("venv", "how"), [(".venv", "-e ."), ("../active", "-e ."), (".venv", ".")])
def test_a_broken_snapshot_fails_although_the_package_is_installed(tmp_path, kind, venv, how, monkeypatch):
    project = Project(tmp_path, IGNORE | PACKAGE)
    shell(project, install(venv, how))
    if venv != ".venv":
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    before = listing(tmp_path)
    commands = ["shop", "python -c 'import shop; shop.main()'"]
    with runs_of(project, kind) as run:
        for command in commands + ["PYTHONPATH=. shop"] * ("-e" in how):
            assert (run(command).output, run(command, BROKEN).output) == ("whole\n", "broken\n")
    assert listing(tmp_path) == before


@needs("npm")
@pytest.mark.parametrize("packages", [0, 40])
def test_a_broken_workspace_package_fails(tmp_path, kind, packages):
    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/lib/package.json": json.dumps({"name": "@shop/lib", "version": "1.0.0", "bin": {"lib": "cli.sh"}}),
        "packages/lib/index.js": "console.log('whole')",
        "packages/lib/cli.sh": "#!/bin/sh\necho whole",
        "packages/app/package.json": json.dumps({"name": "app", "dependencies": {"@shop/lib": "1.0.0"}}),
    }
    project = Project(tmp_path, IGNORE | files)
    shell(project, "npm install --offline --no-audit")
    project.write({"packages/app/node_modules/third/index.js": "console.log('third')"})
    project.write({f"node_modules/{name}/index.js": "" for name in [".cache", *range(packages)]})
    before = listing(project.root)
    broken = {"packages/lib/index.js": "console.log('broken')", "packages/lib/cli.sh": "#!/bin/sh\necho broken"}
    command = """node -r @shop/lib -r third -e ''; lib; mkdir node_modules/.vite-temp ../../node_modules/.vite"""
    command += "; test ! -e ../../node_modules/.cache/index.js || echo stale"
    with runs_of(project, kind) as run:
        assert run(command, cwd="packages/app").output == "whole\nthird\nwhole\n"
        assert run(command, broken, cwd="packages/app").output == "broken\nthird\nbroken\n"
    assert listing(project.root) == before


def test_carry_copies_ignored_files_only(tmp_path, kind):
    project = Project(tmp_path, IGNORE | {"gen/tracked": "tracked\n"})
    project.write({"gen/made.txt": "made\n"})
    done = run_once(project, kind, "cat gen/*; : > gen/made.txt", {"gen/tracked": None}, tests={"carry": ["gen/"]})
    assert (done.exit_code, done.output) == (0, "made\n")
    assert (project.root / "gen/made.txt").read_text() == "made\n"


def test_a_submodule_is_at_its_pinned_commit(tmp_path, kind):
    library, project = Project(tmp_path / "library", {"a": "pinned\n"}), Project(tmp_path / "project", IGNORE)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/library")
    project.commit({})
    project.write({"vendor/library/a": "edited\n"})
    assert run_once(project, kind, "cat vendor/library/a").output == "pinned\n"


def test_setup_runs_once_for_each_lock_file(tmp_path, kind, monkeypatch):
    project = Project(tmp_path, IGNORE | {"yarn.lock": "1\n"})
    project.write({"node_modules/users-own": ""})
    monkeypatch.setenv("HTTPS_PROXY", "http://me:made-up@localhost:1")
    tests = {"setup": "mkdir node_modules && (cat yarn.lock; echo $HTTPS_PROXY) > node_modules/made"}

    def attempt(edits, **job):
        with runs_of(project, kind, tests) as run:
            done = run("ls node_modules; cat node_modules/made", edits, keep=False, **job)
            return done.output.split(), len(run.steps) - 1

    assert attempt({}) == (["made", "1", "http://localhost:1"], 1)
    assert attempt({"a.py": "x"}) == attempt({"yarn.lock": "2\n"}, untrusted=True) == (attempt({})[0], 0)
    assert attempt({"yarn.lock": "2\n"}) == (["made", "2", "http://localhost:1"], 1)


@needs("uv")
def test_an_editable_install_made_by_setup_runs_the_snapshot(tmp_path, kind):
    project = Project(tmp_path, IGNORE | PACKAGE)
    with runs_of(project, kind, {"setup": install(".venv", "-e .")}, read=OWN_PYTHON) as run:
        assert (run("shop").output, run("shop", BROKEN).output) == ("whole\n", "broken\n")


@pytest.mark.parametrize("cause", ["ERR_PNPM_FETCH_404  GET tax.tgz", "npm error network request to tax.tgz failed"])
def test_a_failed_install_is_told_by_its_cause_and_not_by_its_progress(tmp_path, kind, cause):
    with runs_of(Project(tmp_path, IGNORE), kind, {"setup": f"seq 300; echo '{cause}'; seq 300; exit 1"}) as run:
        assert run("true").problem.endswith(cause)


def test_a_failed_setup_is_a_problem_and_is_tried_again_next_time(tmp_path, kind):
    project = Project(tmp_path, IGNORE)
    for _ in range(2):
        with runs_of(project, kind, {"setup": "echo no such package; exit 7"}) as run:
            assert run("true").problem == run("false").problem == "tests.setup failed (exit code 7): no such package"
            assert run.steps == ["Installing dependencies"]
