"""`/demur ...` commands in comments. Each is applied once, to the summary that stood when it was written."""

import re
from datetime import datetime, timedelta

from msgspec import Struct, field

from demur.core.errors import UsageError
from demur.core.outcome import Facts
from demur.core.record import Record
from demur.core.rules.deciding import Decision
from demur.integrations.forges.forge import Comment, Forge
from demur.pipeline.recorded import record_decision
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.views.text import one_line

_COMMAND = re.compile(r"^/demur(?!\S)", re.IGNORECASE | re.MULTILINE)
_USAGE = "Write `/demur allow ID reason`, `block ID reason`, `rule ID MARKER`, `proceed`, `reject reason` or `review`."
_TIME_TO_READ = timedelta(minutes=1)


class SummaryVersion(Record, frozen=True):
    """From this time on, the summary showed these facts."""

    at: datetime
    facts: str
    patch: str


class Ledger(Struct):
    """What CI remembers of a pull request, beside its case."""

    shown: list[SummaryVersion] = field(default_factory=list)
    heard: dict[int, str] = field(default_factory=dict)
    """The answer to each comment, by its id. Empty for someone who may not rule."""
    cleared: list[str] = field(default_factory=list)
    """The commits of a fork on which a maintainer let the reviewers be paid."""


def is_command(text: str) -> bool:
    return bool(_COMMAND.match(text.lstrip()))


def apply_commands(repository: Repository, forge: Forge, case: Case, comments: list[Comment], ledger: Ledger) -> None:
    """All of them, and not only the one that started this run: CI drops a waiting run for a newer one."""
    for comment in comments:
        if comment.id not in ledger.heard and is_command(comment.body):
            may_rule = comment.user and comment.login and forge.may_rule(comment.user)
            ledger.heard[comment.id] = _answer(repository, forge, case, comment, ledger) if may_rule else ""


def _answer(repository: Repository, forge: Forge, case: Case, comment: Comment, ledger: Ledger) -> str:
    is_edited = forge.is_edited(comment)  # if the service does not say, the job fails and the next one asks again
    try:
        if is_edited:
            raise UsageError("It was edited, and others than its author can edit it.", "Write a new comment.")
        _apply(repository, case, comment, ledger)
        answer = "done."
    except UsageError as error:
        answer = f"not applied. {error.cause} {error.remedy}"
    return one_line(f"{comment.login}, {one_line(comment.body, 60)}: {answer}")


def _apply(repository: Repository, case: Case, comment: Comment, ledger: Ledger) -> None:
    if len(_COMMAND.findall(comment.body.lstrip())) > 1:
        raise UsageError("It holds several commands.", "Write one in each comment.")
    facts = case.record(_seen(comment, ledger).facts, Facts)
    if decision := _decision_in(comment.login, comment.body):
        record_decision(repository, case, decision, facts)
    else:
        ledger.cleared.append(facts.pin.head)


def _seen(comment: Comment, ledger: Ledger) -> SummaryVersion:
    """The summary that the comment's author had read."""
    before = [shown for shown in ledger.shown if shown.at < comment.created_at]
    if not before:
        raise UsageError("There was no summary yet.", "Read it, and say it again.")
    minute_ago = comment.created_at - _TIME_TO_READ
    stood_then = [shown for shown in before if shown.at < minute_ago][-1:]
    came_since = [shown for shown in before if shown.at >= minute_ago]
    if len({shown.patch for shown in stood_then + came_since}) > 1:
        raise UsageError("The summary changed in the minute before it.", "Read it, and say it again.")
    return before[-1]


def _decision_in(by: str, text: str) -> Decision | None:
    """None for `review`, which rules on nothing."""
    words = text.split()[1:]
    verb = words.pop(0).lower() if words else ""
    match verb, words:
        case "review", _:
            return None
        case "proceed", _:
            return Decision("proceed", by, " ".join(words))
        case "reject", _ if words:
            return Decision("reject", by, " ".join(words))
        case "allow" | "overrule", [id, *reason] if reason:
            return Decision("directed", by, " ".join(reason), overrule=[id.strip("`")])
        case "block", [id, *reason] if reason:
            return Decision("directed", by, " ".join(reason), sustain=[id.strip("`")])
        case "rule", [id, *marker] if marker:
            return Decision("directed", by, rule=[f"{id.strip('`')}={' '.join(marker)}"])
    raise UsageError("That is not a whole command.", _USAGE)
