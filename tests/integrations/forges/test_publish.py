"""`review --pr` and `publish`, against both services."""

import json
import os
from unittest import mock

import pytest
from pull_server import ME, GitHub, GitLab
from sample import BUGGY, CONFIRM, FIXED, finding, modules, reproduction

import demur

pytestmark = pytest.mark.slow

one_service = pytest.mark.parametrize("forge", [GitHub], indirect=True)


def reviewed(project, *findings):
    project.reviewer("openai", findings=list(findings))
    project.reviewer("google", findings=list(findings), ruling=CONFIRM)
    project.reviewer("mistral", ruling=CONFIRM)
    return project.outcome("review", "--pr", "1", "--author", "anthropic")


def published(project, *flags):
    done = project.run("publish", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refused(project, *flags):
    done = project.run("publish", *flags)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


def test_the_service_says_what_is_reviewed_and_only_the_second_pass_reads_its_text(project, forge):
    project.commit(modules(3))
    forge.push()
    forge.pulls[0]["text"], head = "It is intended, ZEBRA-STORY.", project.git("rev-parse", "HEAD")
    project.git("checkout", "-q", "main")
    project.git("branch", "-D", "work")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    refs = project.git("for-each-ref")
    outcome = reviewed(project)
    assert (outcome["case"], outcome["pin"]["head"], outcome["status"]) == ("pr-1", head, "passed")
    heard = {(call["request"]["pass"], "ZEBRA-STORY" in call["prompt"]) for call in project.calls("discover")}
    assert heard == {(1, False), (2, True)}
    assert project.git("for-each-ref") == refs and not project.git("status", "--porcelain")
    assert published(project)["status"] == "success"
    assert [(status["sha"], status["name"]) for status in forge.statuses] == [(head, "demur")]


@one_service
def test_from_python(project, forge):
    config = project.outside("policy.toml", project.policy_text())
    with mock.patch.dict(os.environ, project.env, clear=True):
        assert demur.review(pr=1, cwd=project.root, config=config, author="human").case == "pr-1"
        for flags in ({"pr": 2}, {"pr": 0}, {"pr": 1, "base": "main"}):
            with pytest.raises(demur.UsageError):
                demur.review(cwd=project.root, **flags)


def test_repeated_runs_leave_one_summary_and_one_comment_with_its_fix(project, forge):
    reviewed(project, finding(reproduction=reproduction(), title="@everyone <img src=x>\n/merge at 50"))
    for number in range(130):
        forge.say("visitor", f"comment {number}")
        forge.say("visitor", f"remark {number}", path="shop.py")
    assert [published(project)["inline"] for _ in range(3)] == [["R1-F1"], [], []]
    (summary,), (comment,) = forge.summaries, forge.inline[130:]
    assert "REJECT" in summary and forge.status == "failure" and comment["line"] == 7
    assert comment["body"].endswith("\n    return 0 if amount >= 50 else 5\n```") and "```suggestion" in comment["body"]
    assert not any(active in comment["body"] for active in ("@everyone", "<img", "\n/merge"))

    project.commit({"shop.py": FIXED})
    forge.push()
    reviewed(project)
    published(project)
    assert len(forge.summaries) == 1 and "ACCEPT" in forge.summaries[0] and forge.status == "success"


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_a_rejection_blocks_the_merge_whichever_pipeline_gitlab_looks_at(project, forge):
    reviewed(project, finding(reproduction=reproduction()))
    for ref in ("work", "refs/merge-requests/1/head", "refs/merge-requests/1/merge"):
        forge.run_pipeline(ref)
        published(project)
        assert forge.pipeline_status == "failed", ref
    (summary,) = forge.comments
    summary["resolved"] = True
    forge.run_pipeline("work", project_id=2)
    published(project)
    assert not summary["resolved"], "a fork's pipeline is out of reach"

    forge.run_pipeline("refs/merge-requests/1/merge")
    project.commit({"shop.py": FIXED})
    forge.push()
    reviewed(project)
    conflicts = [(409, {"message": "Another update to this commit status is in progress"}, {})]
    forge.script = [lambda r: conflicts.pop() if conflicts and "statuses" in r.path else forge.serve(r)] * 20
    published(project)
    assert forge.status == "success" and summary["resolved"] and not conflicts
    assert forge.pipeline_status is None, "that pipeline tested the commit before"


def test_look_alikes_are_left_alone_and_its_own_double_is_removed(project, forge):
    reviewed(project, finding())
    published(project)
    summary, comment = forge.comments.pop()["body"], forge.inline.pop()["body"]
    planted = forge.say("visitor", summary.replace("REJECT", "ACCEPT"))
    forge.say("visitor", comment, path="shop.py")
    assert published(project)["inline"] == ["R1-F1"]
    forge.say(ME, summary)
    published(project)
    assert forge.summaries == [summary] and "ACCEPT" in planted["body"] and planted in forge.comments


def test_findings_outside_the_diff(project, forge):
    far = "".join(f"LIMIT_{number} = {number}\n" for number in range(20))
    project.git("checkout", "-q", "main")
    project.commit({"limits.py": far, "other.py": "RATE = 3\n"})
    project.git("checkout", "-q", "-B", "work")
    project.commit({"limits.py": far + "LAST = 1\n", "shop.py": BUGGY})
    forge.push("main"), forge.push()
    cited = [("limits.py", 1, "LIMIT_0 = 0"), ("limits.py", 20, "LIMIT_19 = 19"), ("other.py", 1, "RATE = 3")]
    words = ("Zero allows nothing", "Nineteen overflows a buffer", "Interest is stale")
    findings = [
        finding(id=f"F{n}", path=path, line=line, quote=quote, title=word, expected=word, actual=word, minimal_fix=word)
        for n, ((path, line, quote), word) in enumerate(zip(cited, words, strict=True))
    ]
    reviewed(project, *findings)
    assert len(published(project)["summary_only"]) == 1 and "Interest is stale" in forge.summaries[0]
    assert {(each["path"], each["line"]) for each in forge.inline} == {("limits.py", None), ("limits.py", 20)}
    forge.inline, forge.hides_lines = [], True  # as for a file that the service finds too large to show
    published(project)
    assert [each["line"] for each in forge.inline] == [None, None]


@one_service
def test_a_huge_outcome_fits(project, forge):
    project.commit({f"db/{number}.sql": f"DROP TABLE {'t' * 200}{number};\n" for number in range(150)})
    forge.push()
    assert project.check("--no-run")["status"] == "failed"
    published(project)
    assert 30_000 < len(forge.summaries[0]) <= 65_536


def test_a_failure_loses_nothing_and_the_command_can_be_repeated(project, forge):
    reviewed(project, finding())
    record = project.run("show", "--json").stdout
    forge.read_only = True
    assert "403" in refused(project)
    forge.read_only, forge.script = False, [forge.limited(3600)]
    assert "rate limit" in refused(project) and not forge.statuses

    def answer_is_lost(request):
        answer = forge.serve(request)
        return None if request.method == "POST" and "body" in request.body else answer

    forge.script = [answer_is_lost] * 40
    refused(project), refused(project)
    forge.script = [forge.limited(0)]
    published(project)
    assert (len(forge.summaries), len(forge.inline)) == (1, 1)
    assert project.run("show", "--json").stdout == record and json.loads(record)["status"] == "failed"


@one_service
def test_only_the_very_commit_that_was_reviewed_gets_a_status(project, forge):
    project.reviewer("openai")
    project.write({"shop.py": FIXED})
    project.review()
    assert "not reviewed" in refused(project), "the working tree is not the commit"
    project.commit({})
    forge.push()
    project.outcome("review", "--base", "HEAD~1", "--author", "human")
    assert "not reviewed" in refused(project), "half of the change"
    project.review()
    project.commit({"late.py": "A = 1\n"})
    forge.push()
    assert "not reviewed" in refused(project, "--pr", "1")
    assert not forge.statuses and not forge.comments
    project.check()
    assert published(project)["status"] == "pending", "a check is no acceptance"
    project.review("--test-command", project.policy["tests"]["command"])
    assert published(project)["status"] == "pending"


@one_service
def test_an_acceptance_under_an_earlier_contract_is_no_success(project, forge):
    contract = project.folder / "contract.md"
    contract.write_text("## Done when\n- Shipping is free. `test: test_shipping`\n")
    project.reviewer("openai")
    project.review("--contract", str(contract))
    assert published(project)["status"] == "success"
    contract.write_text(contract.read_text() + "- Returns are free. `test: test_returns`\n")
    assert project.run("case", "amend", "--reason", "New scope.").returncode == 0
    assert published(project)["status"] == "pending"


@one_service
def test_nothing_is_pushed_that_was_not_searched_for_secrets(project, forge):
    forge.pulls.clear()
    project.commit({"late.py": "A = 1\n"})
    with (
        mock.patch.dict(os.environ, project.env, clear=True),
        mock.patch("demur.scans.secrets.scan", side_effect=RuntimeError),
    ):
        demur.check(cwd=str(project.root), no_run=True)
    assert "secrets" in refused(project, "--open-pr")
    assert not forge.pulls and forge.git("rev-parse", "work") != project.git("rev-parse", "HEAD")


@one_service
def test_a_mirror_of_the_same_name_is_not_pushed_to(project, forge):
    forge.pulls.clear()
    project.git("remote", "add", "backup", "git@mirror.invalid:acme/shop.git")
    project.env["GIT_SSH_COMMAND"] = "false"
    project.commit({"late.py": "A = 1\n"})
    project.check("--no-run")
    published(project, "--open-pr")
    assert forge.git("rev-parse", "work") == project.git("rev-parse", "HEAD")


def test_open_pr(project, forge):
    forge.pulls.clear()
    project.reviewer("openai")
    project.write(modules(3))
    project.review()
    assert "--open-pr" in refused(project) and "Nothing was pushed" in refused(project, "--open-pr")
    project.commit({})
    project.review()
    assert published(project, "--open-pr") == published(project, "--open-pr")
    (pull,) = forge.pulls
    assert "ACCEPT" in pull["text"] and forge.git("rev-parse", "work") == project.git("rev-parse", "HEAD")
    reviewed(project)
    assert {call["request"]["pass"] for call in project.calls("discover")} == {1}, "its own packet is no account"


def test_with_no_remote(project):
    assert "GH_HOST or GITLAB_HOST" in refused(project)
