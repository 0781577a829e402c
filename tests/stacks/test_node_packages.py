"""Node: installed packages are found, checked against the lock file, and otherwise installed."""

import json
import shutil

import pytest
from changes import needs, open_change
from harness import Project
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import SANDBOXES, run_once, runs_of

from demur.core.pin import Tree
from demur.core.policy import Check
from demur.experiments.compare import Tests
from demur.repo.git import Repository
from demur.stacks.common import project as trees
from demur.stacks.common.environment import Place
from demur.stacks.node import STACK
from demur.stacks.node.locks import excludes, series_below, versions_in

pytestmark = needs("npm")
LOCKS = {
    "npm": '{"packages": {"": {}, "node_modules/@a/tax": {"version": "1.2.0"}}}',
    "npm 6": '{"dependencies": {"b": {"dependencies": {"@a/tax": {"version": "1.2.0"}}}}}',
    "pnpm": "packages:\n\n  '@a/tax@1.2.0(react@18.0.0)':\n    resolution: {}\n",
    "pnpm 7": "packages:\n\n  /@a/tax/1.2.0_react@18.0.0:\n    dev: true\n",
    "yarn": '"@a/tax@^1.0.0", "@a/tax@^1.1.0":\n  version "1.2.0"\n',
    "berry": '"@a/tax@npm:^1.0.0":\n  version: 1.2.0\n  resolution: "@a/tax@npm:1.2.0"\n',
    "bun": '{\n  "packages": {\n    "@a/tax": ["@a/tax@1.2.0", "", {}, "sha512-"],\n  }\n}',
}


def package(**fields):
    return json.dumps(fields)


def lock(**versions):
    return package(packages={f"node_modules/{name}": {"version": version} for name, version in versions.items()})


def asked(project, question):
    with Repository(project.root) as repository:
        return question(trees.Project.at(trees.Sources(repository, Tree("HEAD")), "."))


@pytest.mark.parametrize("kind", LOCKS)
def test_lock_file_gives_its_versions(kind):
    assert versions_in(LOCKS[kind]) == versions_in(LOCKS[kind].replace("\n", " \n")) == {"@a/tax": {"1.2.0"}}


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("^1.2.3", "1.9.0", "2.0.0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("~1.2", "1.2.9", "1.3.0"),
        ("1.x || >= 3 <4", "3.1.0", "2.0.0"),
        ("1.0.0 - 2", "2.9.0", "3.0.0"),
        ("npm:@a/b@1.0.0", "1.0.0", "1.0.1"),
    ],
)
def test_ranges(wanted, inside, outside):
    assert (excludes(wanted, inside), excludes(wanted, outside)) == (False, True)


@pytest.mark.parametrize(
    ("wanted", "newest"),
    [
        (">=22.x", ["20", "21"]),
        ("^18 || ^20.1 || >=22", ["21", "20.0"]),
        (">=2 <99", ["0", "1"]),
        ("*", []),
        ("lts", []),
    ],
)
def test_series_that_are_too_old(wanted, newest):
    assert series_below(wanted)[-2:] == newest


@pytest.mark.slow
@pytest.mark.parametrize("wanted", [">=99", ">=8"])
def test_too_old_a_node_is_named_when_the_tests_cannot_run(tmp_path, wanted):
    manifest = package(scripts={"test": "node --test"}, engines={"node": wanted})
    files = {"package.json": manifest, "a.test.js": "require('./a');", "a.js": "require('node:future');"}
    project = Project(tmp_path, files, "npm test")
    project.commit({"a.js": "require('node:future'); // edited"})
    outcome = project.check()
    told = [
        str(outcome["objections"]),
        *(project.run("doctor", *args).stdout for args in [[], ["--fix"]] * ("9" in wanted)),
    ]
    assert outcome["status"] == "incomplete"
    assert {f"asks for Node {wanted}, but this is v" in " ".join(text.split()) for text in told} == {"9" in wanted}


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("^~<>=|.x*-v 012", max_size=12))
def test_a_further_choice_only_widens_a_range(wanted):
    assert not excludes(f"{wanted} || 1.0.0", "1.0.0")


@pytest.mark.parametrize(
    ("files", "lacks"),
    [
        ({"package-lock.json": lock(tax="1.0.0", round="1.0.0", fsevents="2.0.0")}, ""),
        ({"package-lock.json": lock(tax="1.0.0", round="1.1.0")}, "round 1.1.0 is locked, but 1.0.0 is installed"),
        ({"package-lock.json": "\ufeff" + lock(tax="9.0.0") + "\r\n"}, "tax 9.0.0 is locked, but 1.0.0 is installed"),
        ({"package.json": package(dependencies={"tax": "^2"})}, "tax ^2 is wanted, but 1.0.0 is installed"),
        ({"package.json": package(devDependencies={"vat": "1"})}, "vat is not installed"),
    ],
)
def test_installed_packages_are_checked(tmp_path, files, lacks):
    project = Project(tmp_path, {"package.json": package(dependencies={"tax": "*"})} | files)
    tax = package(name="tax", version="1.0.0", dependencies={"round": "1"}, optionalDependencies={"fsevents": "2"})
    project.write({"node_modules/tax/package.json": tax})
    project.write({"node_modules/round/package.json": package(name="round", version="1.0.0")})
    place = Place(project.root, tmp_path, project.root, False, True, True)
    assert asked(project, lambda root: STACK.environment(root, [place])).lacks == lacks


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_dependency_loads_the_snapshots_workspace_package(tmp_path, kind):
    root = package(workspaces=["core"], dependencies={"plugin": "*"})
    project = Project(tmp_path, {"package.json": root, "core/package.json": package(name="core"), "core/index.js": ""})
    project.write({"node_modules/plugin/package.json": package(peerDependencies={"core": "*"})})
    project.write({"node_modules/plugin/index.js": "require('core')"})
    (project.root / "node_modules/core").symlink_to("../core")
    assert run_once(project, kind, "node -r plugin -e 0", {"core/index.js": "console.log('new')"}).output == "new\n"


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_pnpm_that_pnpm_installed_can_start(tmp_path, monkeypatch, kind):
    project, tools = Project(tmp_path, {"package.json": "{}"}), tmp_path / "tools/node_modules"
    for name, text in {
        ".bin/pnpm": '#!/bin/sh\nbasedir=${0%/*}\nexec node  "$basedir/../pnpm/bin/pnpm.cjs" "$@"',
        "pnpm/bin/pnpm.cjs": "require('../dist/pnpm.cjs')",
        "pnpm/dist/pnpm.cjs": "console.log('started')",
    }.items():
        (tools / name).parent.mkdir(parents=True, exist_ok=True)
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}/.bin", prepend=":")
    assert run_once(project, kind, "pnpm test").output == "started\n"


@pytest.mark.parametrize(
    ("told", "output"),
    [
        ("cp .env.example .env", "PORT=1"),
        ("Rename the file `.env.example` to `.env`.", "PORT=1"),
        ("Settings go in .env, as in .env.example.", ""),
    ],
)
def test_sample_settings_are_copied_where_the_readme_says_so(tmp_path, told, output):
    project = Project(tmp_path, {"package.json": "{}", ".env.example": "PORT=1", "README.md": told})
    assert run_once(project, "auto", "node -v >/dev/null; cat .env 2>/dev/null").output == output


def test_the_download_gets_no_setting_that_starts_a_program(tmp_path):
    files = {
        "package.json": "{}",
        ".npmrc": "git=./run.sh\r\nlegacy-peer-deps=true\r\nnode-options=-r ./run.js\r\n@a:registry=${SECRET}\r\n",
        ".yarnrc.yml": "yarnPath: run.js\nplugins: [run.js]\nnmMode: classic\n",
    }
    given = asked(Project(tmp_path, files), STACK.recipe).files
    assert (given[".npmrc"], given[".yarnrc.yml"]) == ("legacy-peer-deps=true\n", '{"nmMode": "classic"}')


@pytest.mark.parametrize(
    "edits",
    [
        {".npmrc": "registry=http://localhost:1/"},
        {"package-lock.json": '{"packages": {"node_modules/a": {"resolved": "http:\\/\\/localhost:1/a/-/a-1.tgz"}}}'},
        {"package.json": package(dependencies={"a": "http://localhost:1"})},
    ],
)
def test_a_registry_that_the_change_adds_waits_for_a_person(tmp_path, edits):
    project = Project(tmp_path, {"package.json": package(dependencies={"a": "1"})})
    run = run_once(project, "none", "npm test", edits)
    assert run.problem == "it needs downloading from http://localhost:1, which this change adds"


def needing(version, **fields):
    scripts = {"test": "node -p \"require('ms/package.json').version\"", "postinstall": "node missing.js"}
    return {"package.json": package(dependencies={"ms": version}, scripts=scripts, **fields)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_bare_clone_and_an_upgrade_are_installed(tmp_path, kind):
    project = Project(tmp_path, needing("2.1.2"))
    with runs_of(project, kind) as run:
        assert run("npm test").output.endswith("2.1.2\n")
        assert run("npm test", needing("2.1.3")).output.endswith("2.1.3\n")
    assert not (project.root / "node_modules").exists()


@pytest.mark.slow
def test_without_a_lock_file_tests_that_new_releases_break_get_the_packages_of_their_time(tmp_path):
    test = "require('node:test')('old', () => require('assert').equal(require('ms/package.json').version, '2.1.2'));"
    project = Project(tmp_path, {"rate.js": "exports.rate = 3;"}, None)
    project.git("checkout", "-q", "main")
    project.env["GIT_COMMITTER_DATE"] = "2020-06-01T12:00:00Z"
    manifest = package(dependencies={"ms": "2"}, scripts={"test": "node --test"})
    project.commit({"package.json": manifest, "a.test.js": test})
    project.git("checkout", "-qb", "later")
    project.commit({"rate.js": "exports.rate = 1 + 2;"})
    assert [check["passed"] for check in project.check(config=False)["checks"]] == [1]


@pytest.mark.slow
def test_a_package_that_the_script_enters_is_installed(tmp_path):
    files = {"package.json": package(scripts={"test": "npm run api", "api": "cd api && npm test"})}
    project = Project(tmp_path, files | {"api/package.json": needing("2.1.3")["package.json"]})
    assert run_once(project, "auto", "npm test").output.endswith("2.1.3\n")


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["pnpm@9.15.9", "yarn@1.22.22", "yarn@4.9.1"])
def test_the_package_manager_is_the_one_that_the_project_names(tmp_path, manager):
    program, _, version = manager.partition("@")
    project = Project(tmp_path, needing("2.1.3", packageManager=manager))
    run = run_once(project, "auto", f"{program} --version && {program} run test")
    assert f"\n{version}" in f"\n{run.output}" and "2.1.3" in run.output.split(), run


@pytest.mark.slow
@needs("bwrap")
def test_install_scripts_run_only_offline(tmp_path):
    """The script notes each run, and whether it saw a network interface besides loopback."""
    note = "const outer = Object.values(os.networkInterfaces()).flat().some((each) => !each.internal);"
    note += "fs.appendFileSync('runs', outer ? 'online' : 'offline')"
    addon = package(name="addon", version="1.0.0", scripts={"postinstall": f'node -e "{note}"'})
    project = Project(tmp_path, {"package.json": package(dependencies={"addon": "file:addon.tar.gz"})})
    (tmp_path / "package").mkdir()
    project.outside("package/package.json", addon)
    shutil.make_archive(project.root / "addon", "gztar", tmp_path, "package")
    project.commit({})
    assert run_once(project, "bubblewrap", "node -v >/dev/null; cat node_modules/addon/runs").output == "offline"


@pytest.mark.slow
@needs("bwrap")
@pytest.mark.parametrize(("kind", "is_installed"), [("optionalDependencies", True), ("dependencies", False)])
def test_only_an_optional_package_that_does_not_build_is_dropped(tmp_path, kind, is_installed):
    project = Project(tmp_path, {"package.json": package(dependencies={"addon": "file:addon.tar.gz"})})
    (tmp_path / "package/node_modules/native").mkdir(parents=True)
    addon = package(name="addon", version="1.0.0", bundleDependencies=["native"], **{kind: {"native": "1"}})
    project.outside("package/package.json", addon)
    native = package(name="native", version="1.0.0", scripts={"install": "exit 1"})
    project.outside("package/node_modules/native/package.json", native)
    shutil.make_archive(project.root / "addon", "gztar", tmp_path, "package")
    project.commit({})
    run = run_once(project, "bubblewrap", "node -v; test -e node_modules/addon/package.json")
    assert (run.exit_code == 0) == is_installed, run


@pytest.mark.slow
@pytest.mark.parametrize("yarn", ["yarn@1.22.22", "yarn@4.9.1"])
def test_a_runner_that_yarn_starts_gives_its_results(tmp_path, yarn):
    manifest = package(packageManager=yarn, scripts={"test": "yarn mocha"}, devDependencies={"mocha": "10.8.2"})
    project = Project(tmp_path, {"package.json": manifest, "test/a.js": 'it("adds", () => {});\n'})
    with open_change(project, timeout=600) as opened:
        suite = Tests(opened.runner, Check("tests", "yarn test")).on(opened.change.head)
    assert [(test.name, test.status) for test in suite.tests] == [("adds", "passed")], suite.run
