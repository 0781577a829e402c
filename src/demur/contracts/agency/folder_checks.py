"""Checks of the criteria, the folder and the handoff. Each yields what is wrong."""

import re
from collections.abc import Iterator

from demur.contracts.agency.citations import citations
from demur.contracts.agency.engagement import ENTRIES, PAGES, Engagement, NotYetDue, contract_in
from demur.contracts.agency.reading import SECTIONS, files_in, passages, prose_of
from demur.contracts.evidence.requirements import missing_tools
from demur.contracts.exports.pages import without_blocks
from demur.contracts.formats.front_matter import front_matter
from demur.core.errors import UsageError
from demur.core.rules.tier import TIERS, size_of

_VALUES = {"domain": ("dev", "design", "marketing"), "size": ("s", "m", "l"), "ux_heavy": ("true", "false", "minor")}
_NO_CONCERN = re.compile(
    r"\W*(concerns?\W*\d*\W*)?(n/?a\b|none\b(?! of)|lgtm|all good|looks good|everything (is|works)|нет$"
    r"|nothing (to|else)|(i have |there are )?no (\w+ ){0,2}(concerns?|issues?|reservations?|problems?|risks?))",
    re.IGNORECASE,
)
_COUNTDOWN = re.compile(
    r"\b(slot\s*\d+\s*(/|of)\s*\d+|(attempt|round|iteration)\s+\d+\s*(/|of)\s*\d+|(last|final)\s+(attempt|chance)"
    r"|final\s+(round|iteration)|(\d+|one|two)\s+(attempts?|rounds?|slots?)\s+(left|remaining)"
    r"|последн\w+\s+попытк\w+)\b",
    re.IGNORECASE,
)


def criteria_frontmatter(it: Engagement) -> Iterator[str]:
    if not it.text("criteria.md").strip():
        yield "criteria.md is missing or empty"
        return
    try:
        keys, _ = front_matter(it.text("criteria.md"), "criteria.md")
        contract = contract_in(it.folder)
    except UsageError as error:
        yield error.cause
        return
    yield from (f"{key} is missing" for key in ("engagement", *_VALUES, "tools_required") if key not in keys)
    for key, values in _VALUES.items():
        if key in keys and str(keys[key]).lower() not in values:
            yield f"{key} is {keys[key]}, and not one of {', '.join(values)}"
    if "engagement" in keys and (not keys["engagement"] or isinstance(keys["engagement"], list | dict)):
        yield "engagement is not a name"
    if isinstance(keys.get("tools_required"), int):
        yield "tools_required is not a list"
    if it.frozen and it.frozen.form == "criteria" and it.frozen.hash != contract.hash:
        raise NotYetDue("criteria.md differs from the frozen contract", "Run `demur case amend`, or restore it.")


def whitelist(it: Engagement) -> Iterator[str]:
    criteria = it.text("criteria.md")
    for path in sorted(it.folder.glob("*")):
        end = "/" if path.is_dir() else "(?![-_a-z])"
        named = re.search(rf"(?<![\w.-]){re.escape(path.name)}{end}", criteria)
        if not (named or path.name.startswith(".") or path.name.lower() in ENTRIES):
            yield f"{path.name} is neither part of the protocol nor named in the criteria"


def preflight(it: Engagement) -> Iterator[str]:
    yield from (f"{tool} is not installed" for tool in missing_tools(it.contract, it.root))


def handoff_paths(it: Engagement) -> Iterator[str]:
    text = it.text("handoff.md")
    if not text.strip():
        yield "handoff.md is missing or empty"
        return
    if deferrals := it.handoff.get("11"):  # what was put off need not exist
        text = text.replace(deferrals.text, "")
    yield from it.broken_citations(cited for passage in prose_of(text) for cited in citations(passage.text))
    if it.tier == "S" and not _concerns(it):  # S has no self-acceptance check of its own
        yield "handoff.md names no real concern under Self-attestation"


def handoff_sections(it: Engagement) -> Iterator[str]:
    needed = {"1", "2", "3", "4", "5", "7", "8", "11"}
    if it.contract.ux_heavy == "true":
        needed.add("6")
    if any(file.kind == "code" for file in it.files):
        needed.add("9")
    for number in sorted(needed, key=int):
        if not it.section(number).strip():
            yield f"section {number}, {SECTIONS[number]}, is {'empty' if number in it.handoff else 'missing'}"


def self_acceptance(it: Engagement) -> Iterator[str]:
    concerns = _concerns(it)
    if len(concerns) < 2:
        yield f"Self-acceptance names {'one real concern' if concerns else 'no real concern'}"
    elif not any(it.criteria_cited(text) or re.search(r"\bscope\b", text) for text in concerns):
        yield "no concern is tied to a criterion or to the scope"


def _concerns(it: Engagement) -> set[str]:
    """The section's list items, or where it has no list its paragraphs and cells."""
    found = passages(it.section("7"))
    said = [one for one in found if one.opens_item] or [one for one in found if one.kind in ("p", "td")]
    texts = (" ".join(one.text.lower().split()) for one in said)
    return {text for text in texts if len(text.split()) >= 3 and not _NO_CONCERN.match(text)}


def size_drift(it: Engagement) -> Iterator[str]:
    if TIERS.index(size := size_of(it.files)) > TIERS.index(it.tier):
        yield f"the change is of size {size}, and the tier is {it.tier}"


def slot_language(it: Engagement) -> Iterator[str]:
    # Not the criteria, a quotation in backticks or what demur exported: the work itself may be about attempts.
    for name in (*PAGES, *files_in(it.folder, "executor-reports", ".md"), *files_in(it.folder, "tasks", ".md")):
        for passage in prose_of(without_blocks(it.text(name))):
            if found := _COUNTDOWN.search(re.sub("`[^`]*`", "", passage.text)):
                yield f'{name} says "{" ".join(found[0].split())}"'


def tasks_decomposition(it: Engagement) -> Iterator[str]:
    written = {name.lower() for name in files_in(it.folder, "tasks", ".md") if it.text(name).strip()}
    if "tasks/index.md" not in written:
        yield "tasks/INDEX.md is missing or empty"
    if not written - {"tasks/index.md"}:
        yield "tasks/ holds no task"
