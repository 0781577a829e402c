"""A folder as a reviewer: demur leaves the question there, and a person or a host agent leaves the answer."""

import codecs
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Request
from demur.core.policy import Reviewer
from demur.core.record import digest
from demur.panel.backends import Call
from demur.panel.run_tool import uses_in
from demur.repo.files import make_private_folder
from demur.repo.store.cache import tidy_inbox

_POLL_SECONDS = 0.1
_SETTLING_SECONDS = 1
_MOST_BYTES = 1_000_000  # far more than a report may have
_OPENING = re.compile(r"\A\s*(?=\{)|^[ \t]*```json\s*", re.IGNORECASE | re.MULTILINE)


def ask(call: Call) -> Answer | Failure:
    try:
        folder, nonce = _question(call)
    except OSError as error:
        return Failure("crash", f"the inbox cannot be written: {error}", "Set `folder` to one that you can write.")
    answer = folder / "answer.json"
    if not answer.exists():
        call.say(f"{call.request.seat}: answer {folder / 'prompt.md'} in {answer.name} beside it")
    try:
        text = _await_text(answer, time.monotonic() + call.timeout)
    except UnicodeDecodeError:
        return Failure("crash", f"{answer} is not UTF-8 text", "Save it as UTF-8, and run the same command again.")
    if text is None:
        cause = f"{answer} is unfinished" if answer.exists() else f"waiting for an answer to {folder / 'prompt.md'}"
        remedy = "Have a fresh reviewer follow prompt.md in snapshot/ beside it, save the report there as answer.json, "
        return Failure("waiting", cause, f"{remedy}and run the same command again.")
    text, uses = text.replace(nonce, call.request.nonce).replace(f"{folder / 'snapshot'}/", ""), uses_in(folder)
    answer.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    return Answer(text, uses=uses)


def _question(call: Call) -> tuple[Path, str]:
    """The call's folder and the nonce asked for there. One left by an earlier run stays: someone may be at work."""
    inbox = Path(call.reviewer.folder or call.state / "inbox").expanduser().resolve()
    question, *purpose = call.key.split() or [call.prompt]
    key = digest(question)[:16]
    # A verifier's number can differ from run to run, and the last run may have ended in a request for repair.
    for folder in inbox.glob(f"*-{key}"):
        try:
            os.utime(folder)
            return folder, msgspec.json.decode((folder / "request.json").read_bytes(), type=Request).nonce
        except (OSError, msgspec.DecodeError):
            shutil.rmtree(folder)
    make_private_folder(inbox)
    tidy_inbox(inbox)
    draft = Path(tempfile.mkdtemp(prefix=".partial-", dir=inbox))
    (draft / ".gitignore").write_text("*\n")  # or an inbox in the working tree would join the change
    shutil.copytree(call.snapshot, draft / "snapshot", symlinks=True)
    folder = inbox / "-".join([call.request.seat, *purpose, key])
    program = folder / call.tool.install(draft) if call.tool else None
    request = replace(call.request, run=str(program) if program else None)
    (draft / "request.json").write_bytes(msgspec.json.format(msgspec.json.encode(request)))
    (draft / "prompt.md").write_bytes(call.full_prompt(program).encode(errors="replace"))
    return draft.rename(folder), call.request.nonce


def _await_text(answer: Path, deadline: float) -> str | None:
    """A whole JSON object is taken at once, and other text when it has stopped changing."""
    seen, settled_at = "", 0.0
    while True:
        text, now = _read(answer), time.monotonic()
        if text != seen:
            seen, settled_at = text, now + _SETTLING_SECONDS
        finished = _is_finished(text)
        is_unclear = finished is None
        if finished or (is_unclear and now >= settled_at):
            return text
        if now >= deadline + (_SETTLING_SECONDS if is_unclear else 0):
            return None
        time.sleep(_POLL_SECONDS)


def _read(answer: Path) -> str:
    if not answer.is_file():
        return ""
    with answer.open("rb") as file:
        content = file.read(_MOST_BYTES)
    return codecs.getincrementaldecoder("utf-8-sig")().decode(content)  # its last character may be half written


def _is_finished(text: str) -> bool | None:
    """None when the text does not tell, as with prose or broken JSON."""
    opening = _OPENING.search(text)
    if not opening:
        return None if text.strip() else False
    if len(text) >= _MOST_BYTES // 4:
        return None
    if "`" in opening[0]:
        return bool(re.search(r"^[ \t]*```", text[opening.end() :], re.MULTILINE))
    try:
        msgspec.json.decode(text.rstrip("-+.eE"), type=msgspec.Raw)  # half a number would count as broken
    except (msgspec.DecodeError, RecursionError) as error:
        return False if "truncated" in str(error) else None
    return True


def diagnose(reviewer: Reviewer) -> Failure | None:
    return None


def is_metered(reviewer: Reviewer) -> bool:
    return False
