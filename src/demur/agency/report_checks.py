"""Checks of what specialists and validators reported. Each yields what is wrong."""

import re
from collections.abc import Iterator

import msgspec

from demur.agency.citations import Cited, citations
from demur.agency.engagement import Engagement
from demur.agency.folder_checks import criteria_cited
from demur.agency.reading import files_in, passages
from demur.change.git import decode
from demur.evidence.requirements import trace_problems
from demur.formats.markdown import sections

_VALIDATOR = re.compile(
    r"\W*([a-z][a-z-]*-(?:reviewer|review|auditor|validator|checker)|critique|s[kc]eptic)(?![\w-])"
    r"(?!\W*(?:n/a|not applicable|not needed))"
)
_RESULT = re.compile(r"validation-outputs/([\w-]+?)-iter-(\d{1,9})(?![\w-]*preliminary)")
_SEAT = re.compile(r"[a-z]\d+")
_CLEAR = "pass passed ok approve approved approved_with_suggestions accept accepted satisfied clean success"
_SERIOUS = ("critical", "major", "high", "blocker", "p0", "p1")
_SETTLED = ("fixed", "resolved", "rejected", "false_positive")
_QUOTE = re.compile(r'`[^`]*`|"([^"]+)"|\u201c([^\u201d]+)\u201d|«([^»]+)»')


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
    log = passages(it.text("validation-log.md")) + passages(it.section("5"))
    leading = (line for one in log if one.kind != "code" for line in one.text.lower().split("\n"))
    logged = {found[1] for line in leading if (found := _VALIDATOR.match(line))}
    logged |= {name for one in log for name, _ in _RESULT.findall(one.text.lower()) if not _SEAT.fullmatch(name)}
    names = files_in(it.folder, "validation-outputs", ".json")
    results = [(found[1], int(found[2]), name) for name in names if (found := _RESULT.match(name.lower()))]
    return {one: max((result[1:] for result in results if result[0] == one), default=(0, "")) for one in sorted(logged)}


def executor_iteration_structure(it: Engagement) -> Iterator[str]:
    for name in files_in(it.folder, "executor-reports", ".md") if it.round > 1 else ():
        own = (
            one for one in sections(it.text(name)) if re.search(rf"\b(iter|iteration|round)\W*{it.round}\b", one.name)
        )
        if not any(section.body.strip() for section in own):
            yield f"{name} has no section for iteration {it.round}"


def specialist_criteria_ack(it: Engagement) -> Iterator[str]:
    reports = files_in(it.folder, "executor-reports", ".md")
    if not reports:
        yield "executor-reports/ holds no report"
    for name in reports:
        ids = dict.fromkeys(re.findall(r"\bcrit-\d+\b", it.text(name).lower()))
        yield from (f"{name} cites {id}, which the criteria do not have" for id in ids if not criteria_cited(it, id))
        if not ids and not criteria_cited(it, it.text(name)):
            yield f"{name} cites no criterion"


def cross_val_quotes(it: Engagement) -> Iterator[str]:
    cited: list[Cited] = []
    for passage in passages(it.section("4a")):
        own = [] if passage.kind == "code" else [one for one in citations(passage.text) if one.first]
        quotes = [quote for groups in _QUOTE.findall(passage.text) for quote in groups if quote]
        if passage.kind == "code" or ("blockquote" in passage.within and not quotes and not own):
            quotes = [passage.text]
        elif own and not quotes:
            quotes = [span for span in passage.text.split("`")[1::2] if " " in span and not any(citations(f"`{span}`"))]
        cited = own or ([] if passage.leads and passage.within.count("li") == 1 else cited)
        for index, quote in enumerate(quotes):
            places = [cited[index]] if len(cited) == len(quotes) else cited
            if not any(_stands(it, quote, place) for place in places):
                where = f"does not stand at {' or '.join(map(str, places))}" if places else "has no path and line"
                yield f'"{_bare(quote)[:60]}" {where}'


def _stands(it: Engagement, quote: str, cited: Cited) -> bool:
    """Whether it starts within two lines of the cited ones."""
    first, last, wanted = cited.first or 0, cited.last or 0, _bare(quote)
    for path in it.places(cited):
        lines = [_bare(decode(line)) for line in path.read_bytes().splitlines()] if path.is_file() else []
        near = " ".join(filter(None, lines[max(first - 3, 0) : last + 2]))
        after = " ".join(filter(None, lines[last + 2 : last + 2 + len(wanted)]))
        if 0 <= f"{near} {after}".find(wanted) < len(near):
            return True
    return False


def _bare(text: str) -> str:
    return " ".join(re.sub(r"[*_`]", "", text).split())


def trace_schema(it: Engagement) -> Iterator[str]:
    if it.contract.ux_heavy == "true" or files_in(it.folder, f"traces/{it.round}", ".json"):
        yield from trace_problems(it.folder, it.round)
