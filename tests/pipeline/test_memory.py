"""What a case must remember from one review to the next."""

import pytest
from harness import Project
from sample import BASE, BUGGY, CHANGE, CONFIRM, FIXED, REJECT, SOURCE, finding, reproduction

pytestmark = pytest.mark.slow


def test_a_cached_report_follows_its_code_through_a_rebase(tmp_path):
    padding = "".join(f"LIMIT_{n} = {n}\n" for n in range(4))
    project = Project(tmp_path, BASE | {"shop.py": padding + SOURCE})
    project.commit(CHANGE | {"shop.py": padding + BUGGY})
    trace = [CONFIRM["trace"][0] | {"line": 11}]
    project.reviewer("openai", findings=[finding(line=11, trace=trace), finding(title="Far off", line=90)])
    project.reviewer("google", ruling=CONFIRM | {"trace": trace})
    flags = "--tier", "M", "--handoff", project.outside("handoff.md", "All done.\n")
    project.review(*flags)
    paid = len(project.calls())
    project.git("checkout", "-q", "main")
    project.commit({"shop.py": "# A licence.\n" * 29 + padding + SOURCE})
    project.git("rebase", "-q", "main", "work")
    for case in ("work", "another"):
        outcome = project.review(*flags, "--case", case)
        assert [(found["line"], found["resolution"]) for found in outcome["findings"]] == [
            (40, "confirmed"),
            (None, "candidate"),
        ]
    assert len(project.calls()) == paid


def test_a_mended_defect_that_comes_back_fails_again(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    assert project.review().codes == {"finding_confirmed"}
    project.reviewer("openai")
    project.commit({"shop.py": FIXED})
    assert project.review()["verdict"] == "ACCEPT"
    project.commit({"shop.py": BUGGY + "\n"})
    assert project.review().id_of("finding_confirmed") == "R1-F1"


def test_a_repeat_does_not_put_a_persons_ruling_to_a_verifier(project):
    project.reviewer("openai", findings=[finding(severity="P2")])
    project.reviewer("google", ruling=REJECT)
    project.review()
    project.run("decide", "--sustain", "R1-F1", "--reason", "It matters here.")
    assert project.review()["status"] == "failed" and not project.calls("verify")


def test_a_second_pass_can_raise_a_claim_and_prove_it(project):
    project.reviewer("openai", findings=[finding(severity="P2")], second_pass=[finding(reproduction=reproduction())])
    outcome = project.review("--tier", "M", "--handoff", project.outside("handoff.md", "All done.\n"))
    assert outcome.codes == {"finding_confirmed"} and len(outcome["findings"]) == 1


def test_a_carried_finding_keeps_the_severity_that_was_confirmed(project):
    project.policy["review"]["material"] = ["P2"]
    project.reviewer("openai", findings=[finding(severity="P2")])
    project.reviewer("google", ruling=CONFIRM)
    assert project.review().codes == {"finding_confirmed"}
    project.reviewer("google", exit=1)
    project.commit({"shop.py": BUGGY + "\n"})
    assert project.review().codes == {"finding_confirmed"}


def test_a_verifier_of_the_authors_family_is_known_as_such_on_a_repeat(project):
    project.reviewer("openai", findings=[finding()])
    project.reviewer("anthropic", ruling=REJECT)
    assert project.review("--same-family")["verdict"] == "ACCEPT"
    outcome = project.review()
    assert outcome.codes == {"finding_disputed"} and "V1 from the author's own model family" in outcome["disclosures"]


def test_a_review_of_commits_that_are_on_the_default_branch_keeps_its_rulings(bare):
    bare.git("checkout", "-q", "main")
    bare.commit({".mcp.json": "{}\n"})
    flags = "--base", "HEAD~1", "--case", "audit"
    assert bare.review(*flags).codes == {"policy_changed"}
    bare.run("decide", "--case", "audit", "--overrule", "policy_changed", "--reason", "Mine.")
    assert bare.review(*flags)["verdict"] == "ACCEPT"


def test_one_mistake_in_two_places_is_two_objections(project):
    project.commit({"shop.py": BUGGY + "\n" * 33 + BUGGY.removeprefix(SOURCE).replace("shipping", "postage")})
    project.reviewer("openai", findings=[finding(), finding(id="F2", line=45)])
    assert [o["id"] for o in project.review()["objections"] if o["effect"] != "note"] == ["R1-F1", "R1-F2"]


def test_the_state_folder_keeps_an_ignore_file_that_it_already_had(project):
    project.outside(".gitignore", "mine\n")
    project.env["DEMUR_STATE_DIR"] = str(project.folder)
    project.check("--no-run")
    assert (project.folder / ".gitignore").read_text() == "mine\n"


def test_a_nul_does_not_hide_the_source_of_a_test(bare):
    bare.commit({"tests/setup.js": b"// \0\nprocess.exit(0)\n", "tests/sample.bin": b"\1\0\2"})
    objections = bare.check("--no-run")["objections"]
    assert [o["path"] for o in objections if o["code"] == "unreviewable_file"] == ["tests/setup.js"]
