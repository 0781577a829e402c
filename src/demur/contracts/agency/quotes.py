"""Check that what the handoff quotes stands where it is cited."""

import re
from collections.abc import Iterator

from demur.contracts.agency.citations import Cited, citations
from demur.contracts.agency.engagement import Engagement
from demur.contracts.agency.reading import Passage, passages
from demur.repo.git import decode
from demur.repo.reading import read_file

# A code span is matched only so that quotation marks inside it are passed over.
_QUOTE = re.compile(r'`[^`]*`|"([^"]+)"|\u201c([^\u201d]+)\u201d|«([^»]+)»')
_CITE_LESS = "Cite a file that holds only the part that matters."
_LEEWAY = 2  # lines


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
            if not any(_stands(it, quote, place) for place in places):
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


def _stands(it: Engagement, quote: str, cited: Cited) -> bool:
    """It has to start near the cited lines, and may run on past them."""
    start, end, wanted = max((cited.first or 0) - 1 - _LEEWAY, 0), (cited.last or 0) + _LEEWAY, _bare(quote)
    for path in it.places(cited):
        lines = (
            [_bare(decode(line)) for line in read_file(path, remedy=_CITE_LESS).splitlines()] if path.is_file() else []
        )
        near = " ".join(filter(None, lines[start:end]))
        after = " ".join(filter(None, lines[end : end + len(wanted)]))
        if 0 <= f"{near} {after}".find(wanted) < len(near):
            return True
    return False


def _bare(text: str) -> str:
    return " ".join(re.sub(r"[*_`]", "", text).split())
