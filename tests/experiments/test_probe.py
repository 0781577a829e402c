"""The probe, and new tests on the old source, through the command."""

import pytest
from changes import needs
from harness import PYTHON, Project
from sample import BUGGY, CHANGE, FIXED, NEW_TESTS, SOURCE, TESTS

pytestmark = pytest.mark.slow

IDLE_TEST = TESTS + "\n\ndef test_none():\n    assert shop.total([]) == 0\n"


def survivors(outcome):
    return [(o["path"], o["line"], o["detail"]) for o in outcome["objections"] if o["code"] == "mutant_survived"]


def steps(project, *args):
    return project.run("check", "--base", "main", *args).stderr


def test_a_survivor_comes_with_its_exact_edit(project):
    outcome = project.check("--probe")
    edit = "-     return 0 if amount > 50 else 5\n+     return 0 if amount >= 50 else 5"
    assert survivors(outcome) == [("shop.py", 7, edit)]
    assert outcome["status"] == "passed" and "probe: 2 of 3 mutants killed, 1 survived" in outcome["disclosures"]
    assert "test_proves_nothing" not in outcome.notes


def test_a_test_that_looks_unrelated_still_kills(bare):
    bare.commit(
        {"test_zoo.py": "import shop\n\n\ndef test_edge():\n    assert shop.shipping(50) == 0\n", "shop.py": FIXED}
    )
    bare.git("branch", "-f", "main")
    bare.commit({"shop.py": FIXED.replace("else 5", "else 2 + 3"), "test_shop.py": NEW_TESTS})
    assert "probe: 3 of 3 mutants killed" in bare.check("--probe")["disclosures"]


def test_a_test_that_fails_alone_kills_nothing(bare):
    leaning = NEW_TESTS.replace("== 3\n", "== 3\n    shop.ready = True\n") + "    assert shop.ready\n"
    bare.commit({"shop.py": BUGGY, "test_shop.py": leaning})
    assert len(survivors(bare.check("--probe"))) == 1


def test_a_mutant_that_hangs_is_killed(bare):
    drain = "\n\ndef drain(items):\n    while items:\n        items.pop()\n"
    bare.commit({"shop.py": SOURCE + drain, "test_shop.py": TESTS + "    shop.drain([1])\n"})
    assert "probe: 1 of 1 mutant killed" in bare.check("--probe")["disclosures"]


def test_running_out_of_time_kills_nothing(project):
    project.policy["probe"]["seconds"] = 0.01
    assert "probe: 0 of 3 mutants killed, 3 not reached" in project.check()["disclosures"]


def test_it_runs_only_when_asked_and_never_after_a_halt(project):
    assert "probing" not in steps(project) + steps(project, "--probe", "--no-run")
    project.commit({"shop.py": BUGGY.replace("sum", "len")})
    assert "probing" not in steps(project, "--probe")


@needs("go")
def test_a_mutant_that_does_not_compile_is_killed(tmp_path):
    test = 'package a\n\nimport "testing"\n\nfunc TestF(t *testing.T) { F(1) }\n'
    base = {"go.mod": "module a\n\ngo 1.19\n", "a.go": "package a\n\nfunc F(n int) {}\n", "a_test.go": test}
    project = Project(tmp_path, base, "go test ./...")
    project.commit({"a.go": "package a\n\nfunc F(n int) int {\n\tm := n + 1\n\treturn m\n}\n"})
    assert "probe: 1 of 1 mutant killed" in project.check("--probe")["disclosures"]


@pytest.mark.parametrize("files", [{"shop.py": BUGGY}, {"test_shop.py": IDLE_TEST}])
def test_the_old_source_is_not_run_without_both_new_tests_and_new_source(bare, files):
    bare.commit(files)
    assert "old source" not in steps(bare) and "test_proves_nothing" not in bare.check().notes


def test_one_new_test_that_fails_on_the_old_source_is_enough(bare):
    bare.commit({"shop.py": BUGGY, "test_shop.py": IDLE_TEST})
    assert "test_proves_nothing" in bare.check().notes
    bare.commit({"test_more.py": "from shop import shipping\n\n\ndef test_free():\n    assert shipping(80) == 0\n"})
    assert steps(bare).count("old source") == 1 and "test_proves_nothing" not in bare.check().notes


@pytest.mark.parametrize(("tests", "noted"), [(IDLE_TEST, True), (NEW_TESTS, False)], ids=["idle", "telling"])
def test_an_exit_code_will_do(bare, tests, noted):
    bare.policy["tests"]["command"] = f"sh -c '{PYTHON} -m py''test -q -p no:cacheprovider'"
    bare.commit(CHANGE | {"test_shop.py": tests})
    outcome = bare.check()
    assert outcome["checks"][0]["by_exit_code"] and ("test_proves_nothing" in outcome.notes) == noted
