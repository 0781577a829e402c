"""A case follows its work. `test_days.py` plays the same moves at random."""

import pytest
from harness import Project
from sample import BASE, BUGGY, CHANGE, FIXED, NEW_TESTS, finding, reproduction

DROP = {"db/0002.sql": "DROP TABLE coupons;\n"}
TABLE = (
    "import pytest\nimport shop\n\n\n@pytest.mark.parametrize('prices, expected', [\n"
    "    ([1, 1], 2),\n    ([2, 1], 3),\n    ([], 0),\n])\ndef test_total(prices, expected):\n"
    "    assert shop.total(prices) == expected\n"
)


@pytest.fixture
def shop(tmp_path):
    """Its tests pass at once."""
    return Project(tmp_path, BASE, "true")


def ticket(project, command="false", name="ticket.md"):
    return "--contract", project.outside(name, f"## Done when\n- It works. `command: {command}`\n")


def allow(project, code):
    done = project.run("decide", "directed", "--overrule", code, "--reason", "Meant.", config=False)
    assert done.returncode != 2, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_pull_on_main_keeps_the_case_until_the_work_is_committed(shop):
    shop.git("checkout", "-q", "main")
    shop.write(CHANGE)
    assert shop.review("--tier", "M", "--attended", *ticket(shop)).codes >= {"criterion_failed"}
    shop.git("stash", "-q")
    shop.commit({"NEWS.md": "A teammate's commit.\n"})
    shop.check("--no-run")
    shop.git("stash", "pop", "-q")
    after = shop.check()
    assert (after.codes, after["tier"]) == ({"criterion_failed"}, "M")
    shop.commit({})
    shop.write({"shop.py": FIXED})
    assert shop.check("--no-run")["pin"]["contract"] is None


def test_work_that_is_rewritten_after_a_pull_into_its_file_keeps_its_contract(shop):
    shop.git("checkout", "-q", "main")
    shop.write({"shop.py": BASE["shop.py"] + "FEE = 5\n"})
    contract = shop.check("--no-run", *ticket(shop))["pin"]["contract"]
    shop.commit({"shop.py": (pulled := "THEIRS = 1\n" + BASE["shop.py"])})
    shop.write({"shop.py": pulled + "POSTAGE = 6\n"})
    assert shop.check("--no-run")["pin"]["contract"] == contract


@pytest.mark.slow
@pytest.mark.parametrize("then", ["reset -q --hard main", "merge -q main", "status"])
def test_a_squash_merge_ends_the_case(shop, then):
    shop.commit(CHANGE)
    assert shop.check("--no-run", *ticket(shop))["pin"]["contract"]
    shop.commit({"shop.py": FIXED})
    shop.git("checkout", "-q", "main")
    shop.git("merge", "--squash", "work")
    shop.commit({})
    shop.git("checkout", "-q", "work")
    shop.git(*then.split())
    shop.commit({"shop.py": FIXED + "\nOTHER = 1\n"})
    assert shop.check("--no-run")["pin"]["contract"] is None


@pytest.mark.slow
def test_a_stacked_branch_has_its_own_ticket_and_outlives_the_one_beneath(shop):
    shop.commit(CHANGE)
    shop.git("checkout", "-q", "-b", "upper")
    shop.commit({"other.py": "OTHER = 1\n"})
    contract = shop.check("--no-run", *ticket(shop))["pin"]["contract"]
    shop.git("checkout", "-q", "work")
    assert shop.check("--no-run")["pin"]["contract"] is None
    shop.git("checkout", "-q", "main")
    shop.git("merge", "--squash", "work")
    shop.commit({})
    shop.git("rebase", "-q", "--onto", "main", "work", "upper")
    shop.commit({"other.py": "OTHER = 2\n"})
    assert shop.check("--no-run")["pin"]["contract"] == contract


@pytest.mark.slow
def test_the_gate_opens_for_a_branch_that_answers_to_the_ticket_beneath(shop):
    shop.commit(CHANGE)
    contract = shop.check("--no-run", *ticket(shop, "true"))["pin"]["contract"]
    shop.git("checkout", "-q", "-b", "upper")
    shop.commit({"shop.py": FIXED})
    assert shop.review()["pin"]["contract"] == contract and shop.run("gate").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("code", ["finding_confirmed", "unmet_beneath", "sign_off"])
def test_what_a_branch_raises_later_closes_the_gate_above_it(shop, code):
    shop.reviewer("openai")
    shop.commit(CHANGE)
    shop.git("checkout", "-q", "-b", "upper")
    shop.commit({"other.py": "OTHER = 1\n"})
    assert shop.review(*ticket(shop, "true", "upper.md"))["verdict"] == "ACCEPT" and shop.run("gate").returncode == 0
    shop.git("checkout", "-q", "work")
    if code == "finding_confirmed":
        shop.reviewer("openai", findings=[finding(reproduction=reproduction())])
    shop.review(*ticket(shop, "false" if code == "unmet_beneath" else "true"))
    if code == "sign_off":
        shop.outcome("decide", "reject", "--reason", "Not this way.")
    shop.git("checkout", "-q", "upper")
    assert shop.outcome("gate").codes == {"not_accepted"}
    assert shop.review().codes == {code}
    shop.run("decide", "proceed", *(["--overrule", code] if code != "sign_off" else []), "--reason", "Meant.")
    assert shop.run("gate").returncode == 0


def test_a_damaged_case_stops_the_work_above_it_and_not_beside_it(shop):
    shop.commit(CHANGE)
    shop.check("--no-run")
    next(shop.root.glob(".git/demur/cases/*/log.jsonl")).write_text("{")
    shop.git("checkout", "-q", "-b", "upper")
    shop.commit({"other.py": "OTHER = 1\n"})
    assert "edited or cut off" in shop.run("check", "--no-run").stderr
    shop.git("checkout", "-q", "-b", "beside", "main")
    shop.commit({"other.py": "OTHER = 2\n"})
    assert shop.check("--no-run").codes == set()


def test_a_ruling_holds_above_its_branch_and_not_beside_it(shop):
    shop.commit(DROP)
    shop.git("checkout", "-q", "-b", "upper")
    shop.commit({"other.py": "OTHER = 1\n"})
    assert shop.check("--no-run").codes == {"dangerous_operation"}
    shop.git("checkout", "-q", "work")
    shop.check("--no-run")
    shop.git("branch", "-m", "renamed")
    allow(shop, "dangerous_operation")
    shop.git("checkout", "-q", "upper")
    assert shop.check("--no-run").codes == set()
    shop.git("checkout", "-q", "-b", "beside", "main")
    shop.commit(DROP, "The same, for another reason")
    assert shop.check("--no-run").codes == {"dangerous_operation"}


@pytest.mark.slow
def test_a_rejection_holds_above_its_branch_until_a_person_signs_off(shop):
    shop.reviewer("openai")
    shop.commit(CHANGE)
    assert shop.review()["verdict"] == "ACCEPT"
    assert shop.outcome("decide", "reject", "--reason", "Not this way.").codes == {"rejected_by_person"}
    shop.git("checkout", "-q", "-b", "upper")
    assert shop.check("--no-run").codes == {"rejected_by_person"}
    shop.commit({"other.py": "OTHER = 1\n"})
    assert shop.review().codes == {"sign_off"}
    assert shop.outcome("decide", "proceed")["verdict"] == "ACCEPT"
    shop.commit({"other.py": "OTHER = 2\n"})
    assert shop.review()["verdict"] == "ACCEPT"


@pytest.mark.slow
def test_a_confirmed_row_stays_confirmed_when_other_rows_change(tmp_path):
    project = Project(tmp_path, BASE | {"test_shop.py": TABLE})
    table = TABLE.replace("([], 0)", "([], None)")
    project.commit({"shop.py": "def total(prices):\n    return sum(prices) or None\n", "test_shop.py": table})
    assert project.check().codes == {"test_changed"}
    said = allow(project, "test_changed")
    assert "1 test change confirmed" in said and "overrul" not in said + project.run("show", "--all").stdout
    project.commit({"test_shop.py": table.replace("([2, 1], 3),", "([2, 2], 4),\n    ([5], 5),")})
    assert project.check().codes == set()
    project.commit(
        {"shop.py": "def total(prices):\n    return sum(prices) or -1\n", "test_shop.py": table.replace("None", "-1")}
    )
    assert project.check().codes == {"test_changed"}


@pytest.mark.slow
def test_decide_and_show_act_on_the_branch_that_is_checked_out(tmp_path):
    project = Project(tmp_path, BASE | {"test_shop.py": TABLE})

    def change(value):
        source = f"def total(prices):\n    return sum(prices) or {value}\n"
        return {"test_shop.py": TABLE.replace("([], 0)", f"([], {value})")}, {"shop.py": source}

    (test, code), own = change(None), change(-1)
    project.reviewer("openai")
    project.writer(test=[test], code=[code])
    project.write(own[0] | own[1])
    assert project.review().codes == {"test_changed"}
    build = project.outcome("build", "Fix the empty total", "--pattern", "quick-fix")
    assert build.codes == {"test_changed"} and '"case": "work"' in project.run("show", "--json").stdout
    assert f"--case {build['case']}" in project.run("decide").stderr
    assert project.outcome("decide", "directed", "--overrule", "test_changed", "--reason", "Meant.")["case"] == "work"
    assert project.outcome("decide", "--case", build["case"]).codes == {"test_changed"}


@pytest.mark.slow
def test_check_runs_an_open_reproduction(shop):
    shop.commit(CHANGE)
    shop.reviewer("openai", findings=[finding(reproduction=reproduction())])
    assert shop.review().codes == {"finding_confirmed"}
    shop.git("checkout", "-q", "-b", "upper")
    shop.write({"shop.py": BUGGY + "# Not fixed.\n"})
    assert "R1-F1" in shop.run("check", "--no-run").stdout and "exactly 50" in shop.run("show", "R1-F1").stdout
    assert shop.check().id_of("finding_confirmed") == "R1-F1"
    shop.write({"shop.py": FIXED.replace("shipping", "fee"), "test_shop.py": NEW_TESTS.replace("shipping", "fee")})
    assert shop.check().codes == {"finding_unverified"}
    shop.write(CHANGE | {"shop.py": FIXED})
    assert shop.check()["status"] == "passed" and len(shop.calls()) == 1
