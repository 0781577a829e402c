"""Checks of what specialists and validators reported, and of what the handoff quotes. Each yields what is wrong."""

import re
from collections.abc import Iterator

import msgspec

from demur.contracts.agency.citations import Cited, citations
from demur.contracts.agency.engagement import Engagement
from demur.contracts.agency.reading import Passage, files_in, passages
from demur.contracts.evidence.requirements import trace_objections, traces
from demur.contracts.formats.markdown import sections
from demur.repo.files import decode, read_file

_VALIDATOR = re.compile(
    r"\W*([a-z][a-z-]*-(?:reviewer|review|auditor|validator|checker)|critique|s[kc]eptic)(?![\w-])"
    r"(?!\W*(?:n/a|not applicable|not needed))"
)
_RESULT = re.compile(r"validation-outputs/(?P<validator>[\w-]+?)-iter-(?P<round>\d{1,9})(?![\w-]*preliminary)")
_SEAT = re.compile(r"[a-z]\d+")
_CLEAR = "pass passed ok approve approved approved_with_suggestions accept accepted satisfied clean success"
_SERIOUS = ("critical", "major", "high", "blocker", "p0", "p1")
_SETTLED = ("fixed", "resolved", "rejected", "false_positive")
# A code span is matched only so that quotation marks inside it are passed over.
_QUOTE = re.compile(r'`[^`]*`|"([^"]+)"|\u201c([^\u201d]+)\u201d|«([^»]+)»')
_CITE_LESS = "Cite a file that holds only the part that matters."
_LEEWAY = 2  # lines


class _Finding(msgspec.Struct):
    severity: str = ""
    status: str = ""
    resolution: str = ""


class _Result(msgspec.Struct):
    verdict: str = ""
    status: str = ""
    blocking: bool = False
    findings: list[_Finding] = []


def validator_outputs(it: Engagement) -> Iterator[str]:
    for validator, (_, name) in _latest_results(it).items():
        if not name:
            yield f"{validator} is logged, but has no result in validation-outputs/"
            continue
        try:
            result = msgspec.json.decode(it.text(name), type=_Result)
        except msgspec.DecodeError as error:
            yield f"{name} cannot be read ({error})"
            continue
        said = result.verdict or result.status
        unsettled = (one for one in result.findings if (one.resolution or one.status).lower() not in _SETTLED)
        if re.sub(r"\W", "_", said.lower()) not in _CLEAR.split():
            yield f"{name} says {said}" if said else f"{name} has no verdict or status"
        elif result.blocking or any(finding.severity.lower() in _SERIOUS for finding in unsettled):
            yield f"{name} holds a blocking finding"


def validator_output_freshness(it: Engagement) -> Iterator[str]:
    for validator, (round, name) in _latest_results(it).items():
        if name and round != it.round:
            yield f"the result of {validator} is from round {round}, and this is round {it.round}"


def _latest_results(it: Engagement) -> dict[str, tuple[int, str]]:
    """For each logged validator, the round and the file of its newest result, if it has one."""
    latest = dict.fromkeys(sorted(_logged_validators(it)), (0, ""))
    for name in files_in(it.folder, "validation-outputs", ".json"):
        if (found := _RESULT.match(name.lower())) and found["validator"] in latest:
            latest[found["validator"]] = max(latest[found["validator"]], (int(found["round"]), name))
    return latest


def _logged_validators(it: Engagement) -> Iterator[str]:
    """Those whose name starts a line, and those whose result is cited. demur's own seats are not the author's."""
    for passage in passages(it.text("validation-log.md")) + passages(it.section("5")):
        text = passage.text.lower()
        if passage.kind != "code":
            yield from (found[1] for line in text.split("\n") if (found := _VALIDATOR.match(line)))
        yield from (validator for validator, _ in _RESULT.findall(text) if not _SEAT.fullmatch(validator))


def executor_iteration_structure(it: Engagement) -> Iterator[str]:
    if it.round == 1:
        return
    this_round = re.compile(rf"\b(iter|iteration|round)\W*{it.round}\b")
    for name in files_in(it.folder, "executor-reports", ".md"):
        if not any(this_round.search(one.name) and one.body.strip() for one in sections(it.text(name))):
            yield f"{name} has no section for iteration {it.round}"


def specialist_criteria_ack(it: Engagement) -> Iterator[str]:
    reports = files_in(it.folder, "executor-reports", ".md")
    if not reports:
        yield "executor-reports/ holds no report"
    for name in reports:
        ids = dict.fromkeys(re.findall(r"\bcrit-\d+\b", it.text(name).lower()))
        yield from (f"{name} cites {id}, which the criteria do not have" for id in ids if not it.criteria_cited(id))
        if not ids and not it.criteria_cited(it.text(name)):
            yield f"{name} cites no criterion"


def trace_schema(it: Engagement) -> Iterator[str]:
    if it.contract.ux_heavy == "true" or traces(it.folder, it.round):
        yield from (raised.message for raised in trace_objections(it.folder, it.round))


def cross_val_quotes(it: Engagement) -> Iterator[str]:
    """A citation holds until the next one, or the next item. As many quotes as citations are taken in pairs."""
    cited: list[Cited] = []
    for passage in passages(it.section("4a")):
        own = [] if passage.kind == "code" else [one for one in citations(passage.text) if one.first]
        if own or passage.opens_item:
            cited = own
        quotes = _quotes(passage, has_citation=bool(own))
        for index, quote in enumerate(quotes):
            places = [cited[index]] if len(cited) == len(quotes) else cited
            if not any(_is_quoted_from(it, quote, place) for place in places):
                where = f"does not stand at {' or '.join(map(str, places))}" if places else "has no path and line"
                yield f'"{_bare(quote)[:60]}" {where}'


def _quotes(passage: Passage, has_citation: bool) -> list[str]:
    if passage.kind == "code":
        return [passage.text]
    if marked := [quote for groups in _QUOTE.findall(passage.text) for quote in groups if quote]:
        return marked
    if has_citation:
        spans = passage.text.split("`")[1::2]
        return [span for span in spans if " " in span and not any(citations(f"`{span}`"))]
    return [passage.text] if "blockquote" in passage.within else []


def _is_quoted_from(it: Engagement, quote: str, cited: Cited) -> bool:
    """Whether the file has the quote. It has to start near the cited lines, and may run on past them."""
    start, end, wanted = max((cited.first or 0) - 1 - _LEEWAY, 0), (cited.last or 0) + _LEEWAY, _bare(quote)
    for path in (path for path in it.places(cited) if path.is_file()):
        lines = [_bare(decode(line)) for line in read_file(path, remedy=_CITE_LESS).splitlines()]
        near = " ".join(filter(None, lines[start:end]))
        after = " ".join(filter(None, lines[end : end + len(wanted)]))
        if 0 <= f"{near} {after}".find(wanted) < len(near):
            return True
    return False


def _bare(text: str) -> str:
    return " ".join(re.sub(r"[*_`]", "", text).split())
