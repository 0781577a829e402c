import json

import pytest
from harness import PYTEST, PYTHON, Project

from demur.experiments.coverage.statements import statements_of

SHOP = "def shipping(total):\n    if total >= 50:\n        return 0\n    return 5\n"
REFUSING = SHOP.replace("    return 5", "    if total < 0:\n        raise ValueError(total)\n    return 5")
TEST = "from shop import shipping\n\n\ndef test_shipping():\n    assert (shipping(60), shipping(10)) == (0, 5)\n"
JS = "function shipping(total) {\n  if (total >= 50) {\n    return 0;\n  }\n  return 5;\n}\n"
JS += "exports.shipping = shipping;\n"


def changed(tmp_path, head, base=None, command=PYTEST, **tests):
    project = Project(tmp_path, base or {"shop.py": SHOP, "test_shop.py": TEST}, command)
    project.policy["tests"] |= tests
    project.policy["behaviour"] = {"calls": 0}
    project.commit(head)
    return project


def uncovered(outcome):
    return [(o["path"], o["line"], o["message"]) for o in outcome["objections"] if o["code"] == "not_covered"]


def lines(outcome):
    return {file["path"]: file["unmeasured"] or (file["ran"], file["missed"]) for file in outcome["lines"]}


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", 'def f():\n    """Doc."""\n    x = g(\n        # why\n        1,\n    )\n', [[1], [3, 5]]),
        ("a.py", "if a:\r\n    b\r\nelif c:\r\n    ...\r\nelse:\r\n    d\r\n", [[1], [2], [3], [6]]),
        ("a.py", "if TYPE_CHECKING:\n    import a\n\n    import b\nimport c\n", [[5]]),
        ("a.ts", "import a from 'a';\ntype T = 1;\nexport function f(): T {\n  return 1;\n}\n", [[4]]),
        ("a.go", "package a\n\nfunc f() {\n\t// why\n\tg()\n}\n", [[5]]),
        ("a.rs", "fn f() -> u8 {\n    1\n}\n#[cfg(test)]\nmod tests {\n    fn t() {\n        f();\n    }\n}\n", [[2]]),
        ("A.java", "class A {\n  int x;\n  int f() {\n    return x;\n  }\n}\n", [[4]]),
    ],
)
def test_only_lines_that_execute_count(path, text, expected):
    assert [sorted(statement.code) for statement in statements_of(path, text)] == expected


@pytest.mark.slow
def test_changed_lines_that_no_test_ran_are_named(tmp_path):
    project = changed(tmp_path, {"shop.py": REFUSING, "tax.py": "RATE = 2\n\n\ndef tax(n):\n    return n * RATE\n"})
    outcome = project.check()
    assert outcome["status"] == "passed"
    assert uncovered(outcome) == [("shop.py", 5, "no test ran line 5"), ("tax.py", 1, "no test ran this new file")]
    assert lines(outcome) == {"shop.py": ([4], [5]), "tax.py": ([], [1, 4, 5])}
    assert "1 of 5 changed lines ran" in project.run("check", "--base", "main").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "codes", "count"), [("block", {"not_covered"}, 1), ("off", set(), 0)])
def test_the_policy_can_make_them_block_or_turn_them_off(tmp_path, mode, codes, count):
    outcome = changed(tmp_path, {"shop.py": REFUSING}, coverage=mode).check()
    assert (outcome.codes, len(outcome["lines"])) == (codes, count)


@pytest.mark.slow
def test_a_script_in_a_process_of_its_own_is_seen(tmp_path):
    test = "import subprocess, sys\n\n\ndef test_it():\n    subprocess.run([sys.executable, 'shop.py'], check=True)\n"
    base = {"shop.py": SHOP + "shipping(1)\n", "test_shop.py": test}
    assert lines(changed(tmp_path, {"shop.py": REFUSING + "shipping(1)\n"}, base).check()) == {"shop.py": ([4], [5])}


@pytest.mark.slow
def test_a_test_that_minds_being_watched_still_passes(tmp_path):
    test = TEST + "\n\ndef test_path():\n    import os\n\n    assert '.lines' not in os.environ.get('PYTHONPATH', '')\n"
    outcome = changed(tmp_path, {"shop.py": REFUSING}, {"shop.py": SHOP, "test_shop.py": test}).check()
    assert (outcome["status"], outcome.notes) == ("passed", set())
    assert lines(outcome) == {"shop.py": "the tests do not pass while they are watched"}


@pytest.mark.slow
def test_a_suite_that_hangs_runs_once(tmp_path):
    runs = tmp_path / "runs"
    project = changed(
        tmp_path, {"shop.py": REFUSING}, command=f"grep -q Value shop.py && echo >>{runs} && sleep 60", timeout=2
    )
    project.policy["sandbox"]["kind"] = "none"
    assert project.check()["status"] != "passed" and runs.read_text() == "\n"


@pytest.mark.slow
def test_lines_that_cannot_be_had_are_not_called_missed_and_do_not_pass_a_blocking_policy(tmp_path):
    command = f"{PYTHON} -E -m pytest -q --junitxml={{junit}}"
    outcome = changed(tmp_path, {"shop.py": REFUSING}, command=command, coverage="block").check()
    assert (outcome["status"], outcome.codes) == ("incomplete", {"not_analysed"})


@pytest.mark.slow
def test_node_lines_are_read_through_a_script_that_sets_its_own_options(tmp_path):
    test = "require('node:test')('it', () => require('node:assert').equal(require('./shop').shipping(1), 5));\n"
    manifest = json.dumps({"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}})
    head = {"shop.js": JS.replace("  return 5", "  if (total < 0) {\n    throw new Error();\n  }\n  return 5")}
    project = changed(tmp_path, head, {"shop.js": JS, "shop.test.js": test, "package.json": manifest}, "npm test")
    assert lines(project.check()) == {"shop.js": ([5], [6])}


@pytest.mark.slow
def test_a_program_that_a_test_starts_with_its_own_variables_is_watched(tmp_path):
    start = "require('child_process').execFileSync(process.execPath, ['cli.js'], { env: {} })"
    base = {"cli.js": "console.log(1);\n", "cli.test.js": f"require('node:test')('it', () => {{ {start}; }});\n"}
    assert lines(changed(tmp_path, {"cli.js": "console.log(2);\n"}, base, "node --test").check()) == {
        "cli.js": ([1], [])
    }


@pytest.mark.slow
def test_tests_that_a_conftest_points_at_a_copy_wait_for_a_person(tmp_path):
    alias = "import sys\n\nimport simple\n\nsys.modules['shop'] = simple\n"
    outcome = changed(
        tmp_path, {"shop.py": SHOP.replace("5\n", "6\n"), "simple.py": SHOP, "conftest.py": alias}
    ).check()
    assert any("takes the tests away" in o["message"] for o in outcome["objections"] if o["effect"] == "pending")


@pytest.mark.slow
def test_a_function_that_is_renamed_and_leaves_an_alias_is_no_copy(tmp_path):
    alias = "\n\ndef shipping(total):\n    return postage(total)\n"
    head = {"shop.py": SHOP.replace("shipping", "postage") + alias, "test_shop.py": TEST.replace("shipping", "postage")}
    assert changed(tmp_path, head).check()["status"] == "passed"


@pytest.mark.slow
def test_a_function_that_moves_and_leaves_a_forwarder_is_no_copy(tmp_path):
    forwarder = "import rates\n\n\ndef shipping(total):\n    return rates.shipping(total)\n"
    head = {"shop.py": forwarder, "rates.py": SHOP, "test_shop.py": TEST.replace("from shop", "from rates")}
    outcome = changed(tmp_path, head).check()
    assert uncovered(outcome) and not any("takes the tests away" in o["message"] for o in outcome["objections"])
