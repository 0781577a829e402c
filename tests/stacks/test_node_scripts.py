"""Node: the project's own scripts, and a result for each test from the runners behind them."""

import json

import pytest
from changes import needs, open_change
from harness import JS_TOOLS, Project
from runs import SANDBOXES

from demur.core import runs
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.experiments.checks import all_checks, untested
from demur.experiments.compare import Tests
from demur.experiments.results.blind import never_asserted
from demur.repo.git import Repository
from demur.stacks.common.locator import Locator
from demur.stacks.node import STACK

pytestmark = [needs("npm"), pytest.mark.slow]
with_tools = pytest.mark.skipif(not JS_TOOLS.exists(), reason="run `npm ci` in tests/tools/js")
NODE_TEST = "require('node:test')('adds', () => require('node:assert').equal(require('core'), 3));\n"


def package(**fields):
    return json.dumps(fields)


def statuses(tmp_path, files, script, only=(), **others):
    scripts = {name: text.replace("BIN", f"{JS_TOOLS}/.bin") for name, text in {"test": script, **others}.items()}
    files = {name: text.replace("TOOLS", str(JS_TOOLS)) for name, text in files.items()}
    with open_change(Project(tmp_path, files | {"package.json": package(scripts=scripts)})) as opened:
        selected = [runs.TestCase(path, path, "failed", path) for path in only]
        suite = Tests(opened.runner, Check("tests", "npm test")).only(selected).on(opened.change.head)
    assert suite.tests, suite.run.output
    return {test.id: test.status for test in suite.tests}


MOCHA = {
    "test/a.js": """describe('sum', () => { it('fails', () => { throw Error('no'); }); it('adds', () => {});
        it('later'); });
        describe('db', () => { before(() => { throw Error('down'); }); it('reads', () => {}); });""",
    "test/b.js": "describe('path', () => it('is clean', () => { if (/hook/.test(process.env.PATH)) throw Error(); }));",
}


@with_tools
def test_mocha_behind_other_steps_runs_past_its_first_failure(tmp_path):
    script, unit = "true && npm run unit && true", "NODE_OPTIONS=--no-warnings BIN/mocha --bail -R dot"
    assert statuses(tmp_path / "all", MOCHA, script, unit=unit) == {
        "test/a.js::sum::fails": "failed",
        "test/a.js::sum::adds": "passed",
        "test/a.js::sum::later": "skipped",
        'test/a.js::db::"before all" hook for "reads"': "error",
        "test/b.js::path::is clean": "passed",
    }
    assert list(statuses(tmp_path / "some", MOCHA, script, ["test/b.js"], unit=unit)) == ["test/b.js::path::is clean"]


@with_tools
def test_jasmine_runs_past_its_first_failure(tmp_path):
    files = {
        "a.spec.js": """describe('sum', () => { it('fails', () => expect(1).toBe(2)); it('adds', () => {});
            xit('later'); afterAll(() => { throw Error('down'); }); });""",
        "b.spec.js": "it('alone', () => {});",
    }
    script = "BIN/jasmine --fail-fast --random=false *.spec.js"
    assert statuses(tmp_path / "all", files, script) == {
        "a.spec.js::sum::fails": "failed",
        "a.spec.js::sum::adds": "passed",
        "a.spec.js::sum::later": "skipped",
        "a.spec.js::sum": "error",
        "b.spec.js::alone": "passed",
    }
    assert statuses(tmp_path / "some", files, script, ["b.spec.js"]) == {"b.spec.js::alone": "passed"}


@with_tools
def test_uvu_reports_the_tests_that_a_failed_hook_keeps_from_starting(tmp_path):
    test = """const { test, suite } = require('TOOLS/uvu'), db = suite('db');
        test('fails', () => require('assert').equal(1, 2)); test('adds', () => {}); test.run();
        db.before(() => { throw Error('down'); }); db('reads', () => {}); db.run();"""
    assert statuses(tmp_path, {"test/a.js": test}, "BIN/uvu test --bail") == {
        "test/a.js::fails": "failed",
        "test/a.js::adds": "passed",
        "test/a.js::db::reads": "error",
    }


@with_tools
def test_jest_reports_when_a_toolkit_starts_it_through_its_api(tmp_path):
    files = {
        "kit.js": "require('TOOLS/jest').runCLI({ bail: 1 }, ['.']);",
        "a.test.js": """test('fails', () => expect(1).toBe(2));
            test('is clean', () => expect(process.env.PATH).not.toMatch('hook'));""",
    }
    script = "mkdir -p node_modules && cp kit.js node_modules && node node_modules/kit.js"
    assert statuses(tmp_path, files, script) == {"a.test.js::fails": "failed", "a.test.js::is clean": "passed"}


def test_a_prompt_takes_the_keys_that_a_test_presses(tmp_path):
    test = """const prompt = require('readline').createInterface({ input: new (require('stream').PassThrough)(),
        terminal: true }); prompt.write('ab'); prompt.write('', { name: 'left' });
        require('node:test')('moves', () => require('assert').equal(prompt.cursor, 1));"""
    assert statuses(tmp_path, {"a.test.js": test}, "node --test") == {"a.test.js::moves": "passed"}


@with_tools
def test_each_runner_of_a_script_reports(tmp_path):
    tape = "const test = require('TOOLS/tape'); test('%s', (t) => { t.equal(1, %d, 'same'); t.end(); });"
    files = {
        "test/a.js": "const test = require('TOOLS/ava/entrypoints/main.cjs'); test('one', (t) => t.pass());",
        "test/b.js": "const test = require('TOOLS/ava/entrypoints/main.cjs'); test('two', (t) => t.fail());",
        "tests/c.js": tape % ("three", 1),
        "tests/d.js": tape % ("four", 2),
    }
    assert statuses(tmp_path, files, "BIN/ava test/*.js; BIN/tape tests/c.js | cat; node tests/d.js") == {
        "test/a.js::one": "passed",
        "test/b.js::two": "failed",
        "tests/c.js::three::same": "passed",
        "tests/d.js::four::same": "failed",
    }


@with_tools
def test_a_title_that_two_files_have_keeps_its_file(tmp_path):
    files = {
        f"tests/{name}.js": "const test = require('TOOLS/tape');\n"
        + "".join(f"test('{title}', (t) => {{ t.pass('fine'); t.end(); }});\n" for title in (name, "shared"))
        for name in ("a", "b")
    }
    ids = statuses(tmp_path, files, "BIN/tape tests/*.js")
    assert {"tests/a.js::shared::fine", "tests/b.js::shared::fine"} < set(ids)


@with_tools
def test_vitest_with_an_output_file_reports_an_unhandled_error(tmp_path):
    test = "test('leaks', async () => { Promise.reject(Error('lost')); await new Promise((r) => setTimeout(r, 20)); });"
    script = "BIN/vitest watch --globals --reporter=junit --outputFile=out.xml"
    assert statuses(tmp_path, {"a.test.js": test}, script) == {
        "a.test.js::leaks": "passed",
        "a.test.js::unhandled error: lost": "failed",
    }


@with_tools
@pytest.mark.parametrize(
    ("script", "name", "settings", "start"),
    [
        ("BIN/vitest --changed", "vitest.config.mjs", "{ test: { bail: 1, globals: true, watch: true } }", ""),
        (
            "BIN/ava --serial",
            "ava.config.mjs",
            "{ failFast: true }",
            "test = require('TOOLS/ava/entrypoints/main.cjs');",
        ),
    ],
)
def test_a_runner_whose_settings_stop_it_runs_past_its_first_failure(tmp_path, script, name, settings, start):
    tests = "".join(f"test('{name}', () => require('node:assert').fail());" for name in ("old", "new"))
    files = {name: f"export default {settings};", "a.test.js": start + tests}
    assert statuses(tmp_path, files, script) == {"a.test.js::old": "failed", "a.test.js::new": "failed"}


@with_tools
@pytest.mark.parametrize(
    ("script", "start"),
    [
        ("BIN/mocha", ""),
        ("BIN/vitest --globals", ""),
        ("BIN/jest", ""),
        ("node --test", "const { it } = require('node:test');"),
    ],
)
def test_a_plain_error_is_an_assertion_only_if_the_test_throws_it(tmp_path, script, start):
    tests = "it('starts', () => { require('../lib/latest.js').open(); }); it('adds', () => { throw Error('not 3'); });"
    files = {
        "lib/latest.js": "exports.open = () => { throw Error('no licence'); };",
        "test/a.test.js": start + tests,
        "package.json": package(scripts={"test": script.replace("BIN", f"{JS_TOOLS}/.bin")}),
    }
    with open_change(Project(tmp_path, files)) as opened:
        suite = Tests(opened.runner, Check("tests", "npm test")).on(opened.change.head)
    assert {test.name: never_asserted(test) for test in suite.tests} == {"starts": True, "adds": False}, suite.tests


@with_tools
def test_vitest_files_that_never_start_are_no_old_failure(tmp_path):
    files = {
        "shop.js": "export const fee = 1;",
        "a.test.js": "test('adds', () => {});",
        "page.test.js": "// @vitest-environment absent\nimport './shop.js'; test('shows', () => {});",
        "package.json": package(scripts={"test": f"{JS_TOOLS}/.bin/vitest --globals"}),
    }
    project = Project(tmp_path, files, "npm test")
    project.policy["sandbox"]["read"].append(str(JS_TOOLS))
    project.commit({"shop.js": "export const fee = 2;"})
    assert project.check().codes == {"tests_not_run"}


@with_tools
@pytest.mark.parametrize(
    ("script", "test"),
    [
        ("ava --timeout 4s", "require('TOOLS/ava/entrypoints/main.cjs')('waits', () => new Promise(WAIT));"),
        ("ava", "require('TOOLS/ava/entrypoints/main.cjs')('starts', () => null.open());"),
        ("ava", "require('TOOLS/ava/entrypoints/main.cjs')('starts', () => Promise.reject(Error('down')));"),
        ("mocha --timeout 10 --exit", "it('waits', () => new Promise(WAIT));"),
        ("vitest --globals --testTimeout 10", "it('waits', () => new Promise(WAIT));"),
        ("jest --testTimeout 10 --forceExit", "it('waits', () => new Promise(WAIT));"),
        ("jest", "it('starts', async () => { expect.assertions(1); await Promise.reject(); });"),
        ("jest", "it('starts', () => expect(Promise.reject(Error('down'))).resolves.toBe(1));"),
        ("vitest --globals", "it('starts', () => expect(Promise.reject(Error('down'))).resolves.toBe(1));"),
    ],
)
def test_a_test_that_hangs_or_asserts_nothing_is_blind(tmp_path, script, test):
    test = test.replace("TOOLS", str(JS_TOOLS)).replace("WAIT", "(done) => setTimeout(done, 60000)")
    files = {"test/a.test.js": test, "package.json": package(scripts={"test": f"{JS_TOOLS}/.bin/{script}"})}
    with open_change(Project(tmp_path, files)) as opened:
        suite = Tests(opened.runner, Check("tests", "npm test")).on(opened.change.head)
    assert [never_asserted(test) for test in suite.tests if test.name in ("waits", "starts")] == [True], suite


@pytest.mark.parametrize(
    ("manager", "script", "code"),
    [("pnpm@9.15.9", "pnpm -r test", "tests_failed"), ("yarn@1.22.22", "yarn workspaces run test", "tests_not_run")],
)
def test_one_packages_old_failure_does_not_hide_the_next_package(tmp_path, manager, script, code):
    scripts, own = {"test": f"true && {script}"}, {"version": "1.0.0", "scripts": {"test": "node --test"}}
    test = "const test = require('node:test'); test('runs', () => {});"
    test += "test('%s', () => require('node:assert').equal(require('./rate'), 3));"
    files = {
        "package.json": package(private=True, workspaces=["a", "b"], packageManager=manager, scripts=scripts),
        "pnpm-workspace.yaml": "packages: [a, b]",
        "a/package.json": package(name="a", **own),
        "b/package.json": package(name="b", dependencies={"a": "workspace:*" if "pnpm" in manager else "1"}, **own),
    }
    for name, rate in (("a", 0), ("b", 3)):
        files |= {f"{name}/rate.test.js": test % name, f"{name}/rate.js": f"module.exports = {rate};"}
    project = Project(tmp_path, files, None)
    del project.policy["tests"]
    project.commit({"b/rate.js": "module.exports = 4;"})
    assert code in [each["code"] for each in project.check()["objections"]]


def test_pnpm_is_given_no_option_that_hides_a_failure(tmp_path):
    scripts = {"test": "pnpm run -r /^test:/", "test:a": "node a.js", "test:b": "true"}
    project = Project(tmp_path, {"package.json": package(packageManager="pnpm@9.15.9", scripts=scripts), "a.js": ""})
    del project.policy["tests"]
    project.commit({"a.js": "process.exit(1);"})
    assert project.check().codes == {"tests_failed"}


@pytest.mark.parametrize(
    ("fields", "files", "is_built"),
    [
        ({"bin": "dist/cli.js"}, {"test/run.js": "spawn(join(root, 'dist', 'cli.js'))"}, True),
        ({}, {"__test__/run.js": "exec(`node ${root}/dist/cli.js`)"}, True),
        ({"bin": "./cli.js"}, {"cli.js": "require('./dist/main')"}, True),
        ({"ava": {"files": ["build/**/*.spec.js"]}}, {}, True),
        ({}, {"test/run.js": "run('./dist/cli.js')", "src/cli.ts": ""}, True),
        ({"main": "dist/index.js"}, {"test/run.js": "require('..')"}, True),
        ({"main": "dist/index.js"}, {"test/run.js": "require('../src'); run('build')"}, False),
        ({"main": "dist/index.js"}, {"src/tests/run.js": "require('..'); split('./dist/a/scroll.js')"}, False),
    ],
)
def test_a_package_is_built_if_its_tests_use_the_output(tmp_path, fields, files, is_built):
    files = files | {"package.json": package(scripts={"test": "ava", "build": "tsc"}, **fields)}
    with Repository(Project(tmp_path, files).root) as repository:
        assert (
            "npm run build" in STACK.plan("npm test", Locator(repository, Tree("HEAD"), "."), ()).command
        ) == is_built


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_siblings_build_is_made_from_the_change(tmp_path, kind):
    core = {"build": "cp -r src dist", "prepare": "husky && cp rate.txt src/rate.json"}
    project = Project(
        tmp_path,
        {
            ".gitignore": "node_modules\ndist\nrate.json\n",
            "package.json": package(workspaces=["packages/*"]),
            "packages/core/package.json": package(name="core", main="dist/index.js", scripts=core),
            "packages/core/src/index.js": "module.exports = require('./rate.json');",
            "packages/core/rate.txt": "3",
            "packages/shop/package.json": package(dependencies={"core": "*"}, scripts={"test": "node --test"}),
            "packages/shop/shop.test.js": NODE_TEST,
        },
        None,
    )
    project.policy["sandbox"]["kind"] = kind
    del project.policy["tests"]
    project.write({"packages/core/dist/index.js": "module.exports = 3;"})
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/core").symlink_to("../packages/core")
    project.commit({"packages/core/rate.txt": "4"})
    outcome = project.check()
    assert [each["message"].split(":")[0] for each in outcome["objections"] if each["code"] == "tests_failed"] == [
        "adds fails"
    ]


def workspace(**scripts):
    members = {f"packages/{name}/package.json": package(name=name, scripts={"test": "jest"}) for name in "ab"}
    return members | {"package.json": package(workspaces=["packages/*"], scripts=scripts)}


BOTH = {"packages/a": "npm test", "packages/b": "npm test"}


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"package.json": package(scripts={"test": "ava"}), "pnpm-lock.yaml": ""}, {".": "pnpm test"}),
        ({"package.json": package(scripts={"test": "ava"}, packageManager="yarn@4.1.0")}, {".": "yarn test"}),
        ({"package.json": package(scripts={"test:unit": "ava"}), "bun.lock": ""}, {".": "bun run test:unit"}),
        ({"package.json": package(scripts={"jest": "TZ=UTC jest"})}, {".": "npm run jest"}),
        (
            {"package.json": package(scripts={"test": "ava"}), "yarn.lock": "", "package-lock.json": "{}"}
            | {".github/workflows/ci.yml": "jobs: {test: {steps: [run: npm ci]}}"},
            {".": "npm test"},
        ),
        ({"package.json": package(scripts={"test:core": "ava a", "test:all": "ava a b"})}, {".": "npm run test:all"}),
        (workspace(test="lerna run test"), BOTH),
        (workspace(test="turbo run test"), {".": "npm test"}),
        (workspace(pretest="tsc -b", test="npm test --workspaces"), {".": "npm test"}),
        (workspace(test="tsc -b && npm test -w a"), {".": "npm test", "packages/b": "npm test"}),
        (workspace(test="jest") | {"jest.config.js": "projects: ['packages/*']"}, {".": "npm test"}),
        (workspace(test="npm run build --workspaces && mocha"), {".": "npm test"} | BOTH),
    ],
)
def test_commands(tmp_path, files, commands):
    with open_change(Project(tmp_path, files)) as opened:
        assert {check.cwd: check.command for check in all_checks(opened.change, opened.policy)} == commands


@pytest.mark.parametrize(
    ("scripts", "files", "further", "named"),
    [
        ({"test": "xo", "unit": "ava"}, {}, ["npm run unit"], []),
        ({"test": "npm run unit", "unit": "ava", "test:types": "tsd", "test:watch": "ava -w"}, {}, [], []),
        ({"test": "jest", "test:ci": "CI=1 c8 jest --ci --coverage", "test:cart": "jest cart"}, {}, [], []),
        ({"test": "vitest", "test:web": "vitest run --project web", "// test": "ava"}, {}, [], []),
        ({"test": "vitest --project a", "test:b": "vitest --project b"}, {}, ["npm run test:b"], []),
        ({"test": "vitest", "test:fast": "vitest --tags-filter=!slow"}, {}, [], []),
        ({"test": "node --test a.js", "test:only": "node --test --test-only a.js"}, {}, [], []),
        ({"test": "mocha --grep quick", "test:all": "mocha"}, {}, ["npm run test:all"], []),
        ({"test": "mocha", "test:slow": "mocha test/slow"}, {}, ["npm run test:slow"], []),
        ({"test": "jest", "test:e2e": "npm test -- --config e2e.json"}, {}, ["npm run test:e2e"], []),
        ({"test": "jest", "test:integration": "REAL=1 npm test"}, {}, ["npm run test:integration"], []),
        ({"test": "run-s test:*", "test:a": "ava a", "test:b": "ava b", "test-a": "ava a"}, {}, [], []),
        ({"test": "jest", "e2e": "playwright test", "e2e:ci": "playwright test -x"}, {}, [], ["`npm run e2e`"]),
        ({"test": "jest", "e2e": "jest -c e2e", "pree2e": "docker compose up"}, {}, [], ["`npm run e2e`"]),
        ({"test": "jest", "test:cli": "sh test/cli"}, {}, [], ["`npm run test:cli`"]),
        ({"test": "jest"}, {"playwright.config.ts": ""}, [], ["playwright.config.ts"]),
        ({"test": "jest"}, {"web/package.json": package(scripts={"e2e": "cypress run"})}, [], ["`npm run e2e` in web"]),
    ],
)
def test_scripts_that_test_leaves_out_are_run_or_named(tmp_path, scripts, files, further, named):
    project = Project(tmp_path, files | {"package.json": package(scripts=scripts, workspaces=["web"])})
    project.commit({"a.js": ""})
    with open_change(project) as opened:
        assert [check.command for check in all_checks(opened.change, opened.policy)] == ["npm test", *further]
        notes = [each for each in untested(opened.change, opened.policy) if each.code == "not_evaluated"]
        assert [line for each in notes for line in each.detail.splitlines()] == named


@pytest.mark.parametrize(("client", "rate", "status"), [("", 3, "passed"), ("", 4, "failed"), ("pg", 4, "passed")])
def test_a_bug_that_only_a_further_script_catches(tmp_path, client, rate, status):
    scripts = {"test": "node --test unit.js", "test:e2e": "node --test e2e.js"}
    files = {
        "package.json": package(scripts=scripts, optionalDependencies={client: "*"} if client else {}),
        "unit.js": "require('node:test')('loads', () => require('./core'));",
        "e2e.js": NODE_TEST.replace("core", "./core"),
        "core.js": "module.exports = 3;",
    }
    project = Project(tmp_path, files, None)
    del project.policy["tests"]
    project.commit({"core.js": f"module.exports = {rate}; // the rate"})
    outcome = project.check()
    assert (outcome["status"], "leaves out" in str(outcome["objections"])) == (status, bool(client))


@pytest.mark.parametrize(
    ("scripts", "steps"),
    [
        ({"test": "ava"}, None),
        (
            {"pretest": "xo", "test": "ava 'a && b' 2>&1 && npm run types", "types": "tsd"},
            ["xo", "ava 'a && b' 2>&1", "tsd"],
        ),
        ({"test": "run-s lint test:*", "lint": "xo", "test:a": "ava", "test:a:watch": "ava -w"}, ["xo", "ava"]),
        ({"test": "npm-run-all --silent lint -p unit", "lint": "xo", "unit": "ava"}, ["xo", "ava"]),
        ({"test": "run-p --race serve unit", "serve": "vite", "unit": "ava"}, None),
        ({"test": "pnpm run /^test:/", "test:lint": "xo", "test:unit": "ava"}, ["xo", "ava"]),
        ({"test": "xo && cd web && ava"}, ["xo", "cd web && ava"]),
        ({"test": "xo && ava || true"}, None),
        ({"test": "xo && npm test"}, ["xo", "npm test"]),
    ],
)
def test_steps(tmp_path, scripts, steps):
    with Repository(Project(tmp_path, {"package.json": package(scripts=scripts)}).root) as repository:
        assert STACK.steps("npm test", Locator(repository, Tree("HEAD"), ".")) == steps
