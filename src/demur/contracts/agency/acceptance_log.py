"""Read acceptance-log.md, which demur exports and people also write by hand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from demur.contracts.agency.reading import Cited, citations, labelled, passages
from demur.contracts.formats.markdown import lines_of, sections

_ITERATION = re.compile(r"iteration\W*(\d{1,9})")
_MARKER = re.compile(r"\b(SUSTAINED|OVERRULED|SIDED WITH [\w-]+|SPLIT|REAL|FALSE_POSITIVE|ACKNOWLEDGED)\b")


@dataclass(frozen=True)
class LogEntry:
    round: int
    """0 when it gives none. It is then taken to be of the present round."""
    verdict: str | None
    text: str

    def is_of(self, round: int) -> bool:
        return self.round in (0, round)

    def markers_of(self, id: str) -> set[str]:
        """The last marker in each item that starts with the id, or an empty one if the item has none."""
        items = (one.text.partition("\n")[0] for one in passages(self.text) if one.leads)
        own = (line for line in items if re.match(rf"\W*{re.escape(id)}\b", line, re.IGNORECASE))
        found = (_MARKER.findall(line) or _MARKER.findall(line.upper()) for line in own)
        return {markers[-1].upper() if markers else "" for markers in found}

    def evidence(self) -> Iterator[Cited]:
        """From the evidence column of the criteria trace, or where that is a list from its items."""
        header, column = list[str](), 0
        for passage in passages(self.text):
            column = 0 if passage.leads else column + 1
            if passage.kind == "th":
                header[column:] = [passage.text.lower()]
            elif passage.kind == "td" and "evidence" in header[column]:
                yield from citations(passage.text)
        for section in sections(self.text):
            if section.name.startswith("criteria"):
                yield from (cited for one in passages(section.body) if one.kind == "p" for cited in citations(one.text))


def last_entry(log: str) -> LogEntry | None:
    starts = [(one.line, int(found[1])) for one in sections(log) if (found := _ITERATION.match(one.name))]
    line, round = starts[-1] if starts else (1, 0)
    # The first entry may give its verdict above its heading.
    text = "".join(lines_of(log)[line - 1 :]) if len(starts) > 1 else log
    if verdicts := labelled(text, "verdict"):
        return LogEntry(round, verdicts[-1].upper(), text)
    return LogEntry(round, None, text) if starts else None
