import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from demur.core.objection import objection
from demur.core.outcome import Outcome
from demur.views.markdown import fenced, inert_markdown, markdown_of

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = "` ``` \\ @ all # 1 ! [ ] ( ) < > img <b> &#64; & * _ ~~ | - = + . : / /merge http://a.b www.a.b GH-1 $"
TEXTS = st.lists(st.sampled_from([*PIECES.split(), " ", "    ", "\n", "\r", "\r\n", "\t"]), max_size=14).map("".join)
ACTIVE = re.compile(r"@\w|[#!]\d|://|\bwww\.|\bGH-\d")


def outcome_of(project):
    return msgspec.json.decode(project.run("show", "--json").stdout, type=Outcome)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(TEXTS)
def test_inert_text_renders_as_text_and_code_only(text):
    written = inert_markdown(text)
    assert not re.search(r"^\s*/", written, re.MULTILINE)
    for block in MARKDOWN.parse(written):
        assert block.type in ("paragraph_open", "inline", "paragraph_close")
        for token in block.children or ():
            assert token.type in ("text", "code_inline", "softbreak")
            assert token.type != "text" or not ACTIVE.search(token.content)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS)
def test_nothing_leaves_a_fence(text):
    assert [token.type for token in MARKDOWN.parse(fenced(text))] == ["fence"]
    assert "\n/" not in fenced(text)


def test_inert_text_reads_the_same():
    page = MARKDOWN.renderInline(inert_markdown("a_b * <c> & @d, see `x < @y`")).replace("\u2060", "")
    assert page == "a_b * &lt;c&gt; &amp; @d, see <code>x &lt; @y</code>"


def test_the_comment_is_the_packet_with_the_detail_folded(rejected):
    comment = rejected.run("show", "--format", "markdown").stdout
    packet, _, folded = comment.partition("<details>")
    assert packet.startswith("**REJECT** 1 bug reproduced") and "shop.py:7" in packet and "Fifty pays" in packet
    assert "AssertionError" in folded and "Provenance" in folded
    assert "\n/merge" not in comment and "\x1b" not in comment and "<img" not in MARKDOWN.render(comment)


@pytest.mark.slow
def test_a_huge_outcome_fits_and_counts_what_is_left_out(rejected):
    many = [objection("tests_failed", f"{n} " + "<" * 9000, "@" * 9000, detail="`\n" * 9000) for n in range(200)]
    comment = markdown_of(replace(outcome_of(rejected), objections=tuple(many)))
    shown = MARKDOWN.render(comment).count("</details>") - 1
    assert len(comment) < 60_000 and shown > 0 and f"No room for {200 - shown} more objections" in comment
