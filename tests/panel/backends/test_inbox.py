"""A folder as a reviewer."""

import json
from dataclasses import replace

import pytest
from seat import lay_out

from demur.core.calls import Request
from demur.core.policy import Reviewer
from demur.panel.backends import Call, inbox

OLD, NEW = "a" * 24, "b" * 24
REPORT = json.dumps({"nonce": OLD, "text": 'Naïve "\\', "numbers": [-1.5e3, True, None]}, indent=1, ensure_ascii=False)


class Desk:
    """A question that was asked once, and not answered."""

    def __init__(self, root):
        lay_out(root)
        self.said = []
        request = Request("verify", "V1", OLD)
        self.call = Call(Reviewer("inbox"), request, "Rule.", root / "snapshot", root / "scratch", 0, "key", root)
        self.failure = inbox.ask(replace(self.call, say=self.said.append))
        [self.folder] = (root / "inbox").iterdir()

    def again(self, answer=None, **changes):
        if answer is not None:
            (self.folder / "answer.json").write_bytes(answer)
        return inbox.ask(replace(self.call, **{"request": Request("verify", "V2", NEW), **changes}))


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_unanswered_question_stays_and_says_where_to_answer(desk):
    assert desk.failure.code == desk.again(prompt="Another nonce.").code == "waiting"
    assert str(desk.folder / "prompt.md") in desk.failure.message and "answer.json" in desk.failure.remedy
    assert str(desk.folder) in desk.said[0]
    assert (desk.folder / "prompt.md").read_text() == "Rule."
    assert json.loads((desk.folder / "request.json").read_text())["nonce"] == OLD
    assert (desk.folder / "snapshot/calc.py").is_file()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("form", ["{}", "{}\n", "My report:\n```json\n{}\n```\n"])
def test_answer_left_meanwhile_is_used_once(desk, form, encoding):
    text = form.format(REPORT).replace("\n", "\r\n")
    assert desk.again(text.encode(encoding)).text == text.replace(OLD, NEW)
    assert not desk.folder.exists()
    assert desk.again().code == "waiting"


def test_answer_that_is_not_utf8_is_refused_and_kept(desk):
    assert "is not UTF-8 text" in desk.again(REPORT.encode("utf-16")).message
    assert (desk.folder / "answer.json").is_file()


def test_answer_belongs_to_its_question_and_nonce(desk):
    foreign = REPORT.replace(OLD, "c" * 24)
    assert desk.again(foreign.encode(), key="another").code == "waiting"
    assert desk.again().text == foreign


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```"])
def test_half_written_answer_is_not_taken(desk, form):
    whole = form.format(REPORT).encode()
    for length in (0, *range(whole.index(b"{"), len(whole))):
        assert desk.again(whole[:length]).message.endswith("answer.json is unfinished"), whole[:length]


def test_prose_is_an_answer(desk):
    assert desk.again(b"Looks fine.").text == "Looks fine."


def test_folder_that_cannot_be_written(desk, tmp_path):
    failure = desk.again(reviewer=Reviewer("inbox", folder=str(tmp_path / "outside.txt")))
    assert failure.code == "crash" and "`folder`" in failure.remedy
