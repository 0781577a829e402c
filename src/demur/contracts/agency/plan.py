"""The size that a plan or a handoff gives. It can raise a tier, and never lowers one."""

import re
from collections.abc import Iterator
from pathlib import Path

from demur.contracts.agency.reading import files_in, handoff_sections, labelled, passages, read
from demur.contracts.formats.markdown import sections
from demur.core.record import Tier
from demur.core.rules.tier import highest

# What is counted, how it is labelled, and the most that S and M allow.
_COUNTS = (
    ("specialists", "specialists?|executors", 1, 3),
    ("tasks", "tasks", 0, 8),
    ("UI surfaces", "ui[ _-]surfaces?", 0, 4),
)
_DOMAINS = re.compile(r"^[-#* ]*domains?((?:\W+(?:dev|design|marketing|and)\b)+)", re.IGNORECASE | re.MULTILINE)
_NOTHING = re.compile(
    r"\W*(n/?a\b|false\b|0\b|$)|[^.]*(\b(no|none|not|nothing|skipped|deferred|out of scope|local only|нет|не)\b|n't)",
    re.IGNORECASE,
)
# Whatever follows it, as in "Deployed to production with no downtime".
_DEPLOYED = re.compile(
    r"\W*(yes\b|(deployed|released|shipped|rolled out) (to|on|at) (?!no\b|none\b|nothing\b|nowhere\b|local))",
    re.IGNORECASE,
)


def planned_size(folder: Path) -> tuple[Tier | None, str]:
    floors = list(_floors(folder))
    return highest(floors) if floors else (None, "")


def _floors(folder: Path) -> Iterator[tuple[Tier, str]]:
    tasks = [name for name in files_in(folder, "tasks", ".md") if Path(name).stem.lower() != "index"]
    present = {"tasks": len(tasks), "specialists": len(files_in(folder, "executor-reports", ".md"))}
    texts = {name: read(folder, name) for name in ("plan.md", "handoff.md")}
    for what, label, small, medium in _COUNTS:
        counts = {"the folder": present.get(what, 0)} | {name: _count(text, label) for name, text in texts.items()}
        for source, number in counts.items():
            if number > small:
                yield "L" if number > medium else "M", f"the {what} in {source} ({number})"
    for name, text in texts.items():
        if _names_several_domains(text):
            yield "L", f"the domains in {name}"
        if _tells_of_a_deployment(text):
            yield "L", f"the deployment in {name}"


def _names_several_domains(text: str) -> bool:
    return any(len(set(re.findall("dev|design|marketing", named.lower()))) > 1 for named in _DOMAINS.findall(text))


def _tells_of_a_deployment(text: str) -> bool:
    statements = labelled(text, "deploy(?:ment)?")
    if (log := handoff_sections(text).get("8")) and (said := passages(log.body)):
        statements.append(said[0].text)
    return any(_DEPLOYED.match(statement) or not _NOTHING.match(statement) for statement in statements)


def _count(text: str, label: str) -> int:
    """From `label: 3`, from `label: a, b`, or from the list or table under such a heading or key."""
    values = re.findall(rf"^[-*+ \t]*(?:{label})[*_ ]*:[*_ \t]*(\S.*)", text, re.IGNORECASE | re.MULTILINE)
    yaml_lists = re.findall(rf"^(?:{label}):[ \t]*\n((?:[ \t]*- .*\n?)+)", text, re.IGNORECASE | re.MULTILINE)
    counts = [_number(value) for value in values]
    counts += [len(listed.splitlines()) for listed in yaml_lists]
    counts += [_entries(section.body) for section in sections(text) if re.fullmatch(label, section.name)]
    return max(counts, default=0)


def _entries(text: str) -> int:
    """The items of its lists and the rows of its tables."""
    found = passages(text)
    if not found or _says_none(found[0].text):
        return 0
    return sum(one.opens_item or (one.leads and one.kind == "td") for one in found)


def _number(value: str) -> int:
    if found := re.match(r"\d{1,9}\b", value):
        return int(found[0])
    return 0 if _says_none(value) else len(re.split(r"[,;+]| and ", re.sub(r"\([^()]*\)", "", value)))


def _says_none(value: str) -> bool:
    return bool(re.match(r"\W*((none|no|n/?a|нет)\b|$)", value, re.IGNORECASE))
