"""Contracts as people write and save them."""

import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.contracts.formats.contract import read_contract
from demur.contracts.formats.front_matter import front_matter
from demur.core.contract import Contract, Criterion, Named, Waiver
from demur.core.errors import UsageError
from demur.core.rules.scope import sync_needed, sync_question

ENGAGEMENT = """---
engagement: acme-checkout
domain: design
size: L  # decided at intake
ux_heavy: minor
tools_required:
  - playwright
  - docker
---
# Checkout

## Scope
A new checkout page.

## Deliverables expected
- `ui/checkout.html`

## Done when
- An empty cart cannot be paid for.
- The total includes tax.

## Explicitly out of scope
- Refunds
"""
ORDER = """---
id: local:shop#wo-03
verified: false
gate_floor: [tdd, solid, dry, security, guides]
collapsed_scc: false
oracle_update: {classes: [snapshot], reason: New header, by: maintainer}
---
## Build context
Prices are whole cents.

### Notes
```python
def total(prices):
    ...
```

## Done =
- [ ] Totals are exact.

## Critique
always
"""
SPEC = {
    "title": "Refresh",
    "proposed_solution": "Rotate in AuthService.",
    "scope": {"in": ["Refresh tokens"], "out": [{"item": "SSO", "reason": "later"}]},
    "acceptance_criteria": [
        {"id": "AC-1", "requirement": "MUST", "scenario": {"given": "a", "then": "c", "when": "b"}},
        {"id": "AC-2", "requirement": "should", "criterion": "No decoding.", "enforcement": "rule: no decode($A)"},
        {"id": "AC-3", "type": "architectural", "criterion": "Layered.", "enforcement": "eslint layers"},
    ],
    "verification": {"commands": ["npm test"], "test_cases": [{"covers": ["AC-1"], "test_name_glob": "*expired*"}]},
}


def read(text, name="a.md"):
    return read_contract(text.encode(), name)


def texts(text):
    return [criterion.text for criterion in read(text).criteria]


@pytest.mark.parametrize(
    "start",
    [
        *("AC-7 (SHOULD):", "**AC-7** (should):", "**AC-7 (SHOULD):**", "ac-7 [Should]", "AC-7: SHOULD:"),
        *("[AC-7] (SHOULD)", "`AC-7` (SHOULD) —", "(SHOULD) AC-7.", "[x] **AC-7:** **(SHOULD)**", "AC 7 (SHOULD) -"),
    ],
)
def test_ids_and_levels(start):
    assert read(f"# Done when\n- {start} It works. `Test: a`\n").criteria == (
        Criterion("AC-7", "It works.", "SHOULD", (Named("test", "a"),)),
    )


@pytest.mark.parametrize(
    "text",
    ["UTF-8 is accepted.", "Should be kept.", "May 5 is a holiday.", "`file:///tmp` is refused.", "v1.2 is read."],
)
def test_ordinary_words_are_no_id_level_or_evidence(text):
    assert read(f"# Done when\n- {text}\n").criteria == (Criterion("AC-1", text),)


@pytest.mark.parametrize(
    "text",
    [
        "Fix it.\nDone when:\n- a\n- b\nOut of scope:\n- c\n",
        "**Acceptance Criteria**\n- a\n- b\n\n**Hints**\n- c\n",
        "**Done when:**\n\nAll of these hold:\n\n- a\n- b\n\n## Later\n- c\n",
        "ACCEPTANCE CRITERIA\n• a\n• b\n\nNotes\n• c\n",
        "Done when\n---\n**Server**\n- a\n\n**Design**\n- b\n",
        "# Done when\n## Server\n- a\n## Client\n- b\n## Notes\n- c\n",
        "## 3. Definition of done (DoD)\n<!--\n- c\n-->\n- a\n- [ ]\n\n> - b\n",
        "```\nDone when:\n- c\n```\n## Done =\n1) a\n2) b\n",
        "# Title\n\n---\n\nDone when:\n- a\n- b\n\n---\n",
        "**Done when**\n\n**Server**\n- a\n\n**Comments**\n- b\n\n**Notes**\n- c\n",
        "## Done when\n- a\n\n## Acceptance criteria\n- b\n",
        "## Done when\n- a\n\n## Acceptance criteria for refunds\n- b\n",
        "**Acceptance criteria**\n\n- a\n\n**Errors**\n\n- b\n\n**Additional context**\nc\n\nd\n",
        "Acceptance criteria:\n- a\n\nError handling:\n- b\n",
        "## Done when\n- a\n\nNote:\nc\n\n- b\n\nNote: d\n",
        "## Done when\n- a\n\n**Notes**\n- [ ] b\n",
        "## Done when\n- a\n\n### Notes\nc\n\n- [ ] b\n\n### Open questions\n- [ ] d\n",
        "## Done when\n- a\n\n**Note**\nc\n\nError handling:\n- b\n",
        "## Done when\n- a\n\nNote:\n- c\n\nb\n",
        "## Done when\n- a\n\n> **Note**\n> It is versioned.\n\n- b\n",
        "## Done when\nWhat must be true for this to be done?\n\n- a\n- b\n",
        "## Done when\nPlease list the conditions that must be met.\n\n- a\n- b\n",
        "## Done when\n- a\n- b\n\n---\nThanks!\ncc @ann, @bob\n\nCloses #12\n",
        "## Done when\n- a\n\n| # | criterion |\n| - | - |\n| 2 | b |\n",
        "## Done when\n_Say what must hold._\n\n[] a\n[x] b\n",
        "## ✅ Success criteria\n<ul><li>a</li><li>b</li></ul>\n",
        "Do it.\n**Done when:** a\n\n## Tasks\n- c\n- AC-7: b\n",
        "# Manage acceptance criteria\n- c\n\n## Requirements\nAC-1: a\nAC-2: b\n",
    ],
)
def test_where_the_criteria_stand(text):
    assert texts(text) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is fast.\n\n- a\n- AC-3: b\n", ["AC-4 MUST It is fast.", "AC-1 MUST a", "AC-3 MUST b"]),
        ("- a `test: t`\nIt is fast.\n", ["AC-1 MUST a", "AC-2 MUST It is fast."]),
        ("- a\n\n**Nice to have**\n- AC-2: b\n### Errors\n- c\n", ["AC-1 MUST a", "AC-2 MAY b", "AC-3 MUST c"]),
        ("### AC-4: Expiry\nIt gets 401.\n### It is fast\n", ["AC-4 MUST Expiry It gets 401.", "AC-1 MUST It is fast"]),
        ("### Optional\n- a\n## Done when\nAll of these hold.\n- b\n", ["AC-1 MAY a", "AC-2 MUST b"]),
        ("- Given a\n- When b\n- Then c\n- When d, e\n", ["AC-1 MUST Given a When b Then c", "AC-2 MUST When d, e"]),
        ("```\nScenario: a\n Then b\nScenario: c\n```\n", ["AC-1 MUST Scenario: a Then b", "AC-2 MUST Scenario: c"]),
        ("id|in|out|level\n-|-|-|-\nAC-5|50|0|should\n", ["AC-5 SHOULD in: 50; out: 0"]),
        ("- It prints:\n\n```\nok\n```\n", ["AC-1 MUST It prints: ok"]),
    ],
)
def test_criteria_in_other_shapes_than_a_list(text, expected):
    assert [f"{each.id} {each.level} {each.text}" for each in read(f"## Done when\n{text}").criteria] == expected


@pytest.mark.parametrize(
    "sentence",
    [
        *("Search criteria are saved between visits.", "List the terms and conditions at checkout."),
        *("What is typed is kept.", "Does it work offline?", "Thanks are shown after payment.", "@ann is notified."),
    ],
)
def test_a_criterion_is_not_taken_for_a_lead_in_or_a_hint(sentence):
    assert texts(f"## Done when\n{sentence}\n\n- b\n") == [sentence, "b"]


SHAPES = [
    *("- {}", "1. {}", "* [x] {}", "• {}", "[ ] {}", "{}", "> {}", "> - {}", "    {}", "**{}**", "### {}", "<p>{}</p>"),
    *("**Errors**\n- {}", "Error handling:\n- {}", "### Errors\n{}", "- Errors:\n  - {}", "Done when: {}"),
    *("Note:\nit is versioned.\n\n- {}", "## More acceptance criteria\n- {}", "<!-- a hint -->\n- {}"),
    *("| what |\n| - |\n| {} |", "| what |\n| - |\n| a | {} |", "| {} |\n| - |", "```\n{}\n```"),
]


@settings(derandomize=True, deadline=None, max_examples=250)
@given(
    st.sampled_from(["## Done when", "**Acceptance criteria**", "Definition of done:"]),
    st.lists(
        st.tuples(st.sampled_from(SHAPES), st.booleans(), st.booleans(), st.sampled_from(["\n", "\n\n"])),
        min_size=1,
        max_size=5,
    ),
)
def test_a_criterion_is_read_or_the_file_refused(heading, entries):
    text, words, commands = f"{heading}\n\n", [], []
    for number, (shape, has_id, has_command, gap) in enumerate(entries):
        words.append(word := f"word{'abcde'[number]}")
        commands += [Named("command", word)] * has_command
        sentence = f"AC-{number + 20}: " * has_id + f"It has {word}." + f" `command: {word}`" * has_command
        if shape.startswith("###") and not heading.startswith("#"):  # a heading ends what a label began
            text += "## Done when\n"
        text += shape.format(sentence) + gap
    try:
        criteria = read(text).criteria
    except UsageError as error:
        assert "Markdown drops" in error.cause and "|" in text
    else:
        assert all(any(word in each.text for each in criteria) for word in words)
        assert [named for each in criteria for named in each.evidence] == commands


@pytest.mark.parametrize(
    "text",
    [
        "# Free shipping\n\nFifty  or more *ships free*.\n\n- [x] I searched the issues\n\nSet `command: up`",
        "# Free shipping\n\n### Acceptance criteria\n\n_No response_",
        "# Free shipping\n\n### Acceptance criteria\n\n_What must be true for this to be done?_",
        "# Free shipping",
    ],
)
def test_prose_is_one_must_with_the_ticket_verbatim(text):
    contract = read(text)
    assert (contract.criteria, contract.description) == ((Criterion("AC-1", "It does what the ticket asks."),), text)
    assert read("\ufeff" + text.replace("\n", "\r\n")).hash == contract.hash != read(text + " today").hash


def test_the_description_comes_with_the_criteria_and_may_be_edited():
    contract = read("Fifty is common. <!-- a hint -->\n\n## Done when\n- a\n\n## Notes\nSee the log.\n")
    assert "Fifty is common.\n" in contract.description and "See the log." in contract.description
    assert contract.hash == read("## Done when\n- a\n").hash


def test_nested_items():
    contract = read("""Done when:
- Tokens expire:
  - after an hour `command: make
    hour`
  - `test: test_expiry`
- Should:
  - be logged
- **Errors**
  - 401 is given
  - AC-9: 403 is given
    - to guests
""")
    assert contract.criteria == (
        Criterion(
            "AC-1",
            "Tokens expire: after an hour",
            "MUST",
            (Named("command", "make hour"), Named("test", "test_expiry")),
        ),
        Criterion("AC-2", "be logged", "SHOULD"),
        Criterion("AC-3", "Errors: 401 is given"),
        Criterion("AC-9", "403 is given to guests"),
    )


def test_engagement():
    contract = read(ENGAGEMENT, "engagement/criteria.md")
    assert [criterion.id for criterion in contract.criteria] == ["crit-1", "crit-2"]
    assert replace(contract, criteria=(), source="", description="") == Contract(
        form="criteria",
        name="acme-checkout",
        criteria=(),
        scope="A new checkout page.",
        out_of_scope="- Refunds",
        deliverables="- `ui/checkout.html`",
        domain="design",
        ux_heavy="minor",
        tools=("docker", "playwright"),
        tier="L",
    )
    assert read(ENGAGEMENT.replace("size: L", "size: huge")).tier == "M"
    assert read("# A title\n\n" + ENGAGEMENT).hash == contract.hash


def test_work_order():
    order = read(ORDER)
    assert (order.form, order.name, order.verified, order.dial) == ("work_order", "wo-03", False, "always")
    assert order.waiver == Waiver(("snapshot",), "New header", "maintainer") and order.high_risk is None
    assert "def total(prices):\n    ...\n" in order.design
    block = "\n  classes:\n    - snapshot\n  reason: New header\n  by: maintainer"
    assert read(ORDER.replace("{classes: [snapshot], reason: New header, by: maintainer}", block)).hash == order.hash
    assert read(ORDER.replace("always", "**Critique:** off")).dial == "never"


@pytest.mark.parametrize("part", ["classes: [snapshot], ", "reason: New header, ", ", by: maintainer"])
def test_a_waiver_needs_class_reason_and_approver(part):
    assert read(ORDER.replace(part, "")).waiver is None


@pytest.mark.parametrize(("old", "new"), [("gate_floor", "other"), ("guides]", "e2e]"), ("scc: false", "scc: true")])
def test_high_risk(old, new):
    assert read(ORDER.replace(old, new)).high_risk


def test_spec():
    spec = read(json.dumps(SPEC), "spec.json")
    assert spec.criteria == (
        Criterion("AC-1", "given: a; when: b; then: c", "MUST", (Named("test", "*expired*"),)),
        Criterion("AC-2", "No decoding.", "SHOULD", (Named("rule", "no decode($A)"),)),
        Criterion("AC-3", "Layered. Enforced by: eslint layers"),
        Criterion("CMD-1", "`npm test` succeeds.", "MUST", (Named("command", "npm test"),)),
    )
    assert (spec.design, spec.out_of_scope) == ("Rotate in AuthService.", "- SSO; reason: later")
    assert read("\ufeff" + json.dumps(SPEC, indent=2, sort_keys=True), "ticket").hash == spec.hash


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("## Done when\n<!-- Fill this in. -->\n- [ ]\n", "## Done when"),
        ("---\nengagement: shop\n---\nDo it well.\n", "no criteria"),
        ("## Done when\n| what |\n| - |\n| It works. `command: ls | wc` |\n", "line 2: Markdown drops"),
        (ENGAGEMENT.replace("ux_heavy", "ux_havy"), "Did you mean `ux_heavy`"),
        (ENGAGEMENT.replace("tools_required", "tools"), "Did you mean `tools_required`"),
        ("---\nacceptance_criteria: [b]\n---\n## Done when\n- a\n", "line 2: criteria are not read"),
        (json.dumps(SPEC).replace("commands", "command"), "Did you mean `commands`"),
        (json.dumps(SPEC).replace("test_name_glob", "glob"), "Did you mean `test_name_glob`"),
        (json.dumps(SPEC).replace("verification", "verify"), "Did you mean `verification`"),
        (json.dumps(SPEC).replace('["AC-1"]', "[]"), "covers no criterion"),
        ("---\nsize: S\n---\n## Done when\n- AC-1: a\n- ac-1: b\n", "line 6: the id AC-1"),
        ("## Done when\n- a `test:`\n", "line 2"),
        ("---\nsize: S\nid: a: b\n---\n", "line 3"),
        ("---\nsize: S\n## Done when\n- a\n", "line 1"),
        ("---\nsize: S\nSize: L\n---\n", "line 3"),
        ("---\nid: x\nverified: &a true\n---\n", "line 3: YAML anchors"),
        (ENGAGEMENT.replace("minor", "maybe"), "line 5"),
        (ORDER.replace("always", "Be harsh."), "line 21"),
        ('{"title": "a",\n "acceptance_criteria": [}', "line 2"),
        (f"```json\n{json.dumps(SPEC)}\n```", "line 1: not valid JSON"),
        ('{"title": "a"}', '"acceptance_criteria": ['),
        (json.dumps(SPEC).replace('["AC-1"]', '"AC-8"'), "AC-8"),
        (json.dumps(SPEC).replace("AC-3", "AC-2"), "AC-2 is used twice"),
        (json.dumps(SPEC).replace("should", "might"), "AC-2"),
        pytest.param("- a\n" * 200_000, "bytes", id="huge"),
    ],
)
def test_bad_input_names_its_place(text, said):
    with pytest.raises(UsageError) as error:
        read(text)
    assert said in str(error.value)


def test_front_matter_keeps_line_numbers():
    assert front_matter("\ufeff---\r\nUX-Heavy: no\r\n---\r\nText\r\n", "a.md") == ({"ux_heavy": False}, "\n\n\nText\n")


WORDS = st.lists(st.sampled_from(["token", "gets", "café", "design", "notes", "`a b`", "it,"]), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(WORDS.map(" ".join), min_size=1, max_size=5),
    st.sampled_from(["# Done when", "#### DONE WHEN:", "**Acceptance criteria**", "Definition of Done:", "## Done ="]),
    st.sampled_from(["- ", "* ", "+ [x] ", "- [ ] ", "1. "]),
    st.sampled_from(["", "\ufeff", "# A title\n", "A title\n\n\n"]),
    st.sampled_from(["\n", "\r\n", "\r", " \n"]),
    st.sampled_from(["", "  ", "    "]),
    st.integers(15, 80),
)
def test_saving_changes_nothing_and_editing_does(sentences, heading, mark, top, ending, indent, width):
    clean = "## Done when\n" + "".join(f"- {sentence}\n" for sentence in sentences)
    lines = [textwrap.fill(each, width, initial_indent=mark, subsequent_indent=indent) for each in sentences]
    assert texts(clean) == sentences
    assert read((top + "\n".join([heading, *lines])).replace("\n", ending)).hash == read(clean).hash
    assert read(clean + "  and more").hash != read(clean).hash


PIECES = [
    "---\n",
    "\n",
    "- ",
    "  ",
    "Done when:\n",
    "# ",
    "`",
    "test:",
    "AC-1",
    ": ",
    "**",
    "[",
    "{",
    '"',
    "&a",
    "? ",
    "id",
    "> ",
    "|",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["", "---\n", "Done when:\n- "]),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25),
)
def test_any_text_is_a_contract_or_a_usage_error(start, pieces):
    try:
        criteria = read(start + "".join(pieces) + "\n---\n").criteria
    except UsageError as error:
        assert "a.md" in error.cause
    else:
        assert 0 < len(criteria) == len({criterion.id for criterion in criteria if criterion.text})


SHARP = (Criterion("AC-1", "An expired token gets 401."), Criterion("AC-2", "The page feels fast: under 200 ms."))


@pytest.mark.parametrize(
    ("fields", "reason", "question"),
    [
        ({"ux_heavy": "true"}, "ux_heavy is true", "screens"),
        ({"scope": "Новая страница оплаты"}, "страница", "sees"),
        ({"criteria": (*SHARP, Criterion("AC-3", "It looks professional."))}, "AC-3", "AC-3"),
        ({"criteria": (SHARP[0], Criterion("AC-2", "It is robust."))}, "fewer than two", "measured"),
        ({"tools": ()}, "no tools", "tools"),
    ],
)
def test_scope_sync(fields, reason, question):
    settled = Contract(criteria=SHARP, tools=("git",), scope="Build pagination for the API.")
    assert sync_needed(settled) is None is sync_needed(replace(settled, domain="marketing", tools=()))
    assert reason in sync_needed(replace(settled, **fields))
    assert question in sync_question(replace(settled, **fields))


@pytest.mark.parametrize("heading", ["\x1b[1;34m## Done when\x1b[0m", "## \x1b[1mDone when\x1b[m\x1b[K"])
def test_colour_codes_hide_no_criterion(heading):
    def read(heading):
        return read_contract(f"## Acceptance criteria\n- One.\n\n## Notes\n\n{heading}\n- Two.\n".encode(), "a.md")

    assert [criterion.text for criterion in read(heading).criteria] == ["One.", "Two."]
    assert read(heading).hash == read("## Done when").hash
