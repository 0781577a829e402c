"""The rows of a test's table: a deleted one is seen without a run, and a ruling covers only its own rows."""

import pytest
from harness import Project
from msgspec.structs import replace
from values import facts

from demur.core.rules.deciding import Decision, decide
from demur.core.rules.verdict import settle
from demur.experiments.replay import guard_oracle
from demur.repo.git import Repository
from demur.repo.pin import pin_change

BODY = "def test_fee(amount, fee):\n    assert shop.fee(amount) == fee\n"
CHECK = "expect(fee(amount)).toBe(due)"
FORMS = {
    "test_marked.py": ("@pytest.mark.parametrize('amount, fee', [\n{}])\n" + BODY, "    ({}, {}),\n"),
    "test_named.py": ("ROWS = [\n{}]\n\n\n@pytest.mark.parametrize('amount, fee', ROWS)\n" + BODY, "    ({}, {}),\n"),
    "test_loop.py": ("def test_fee():\n    for a, b in [{}]:\n        assert shop.fee(a) == b\n", "({}, {}), "),
    "each.test.js": (f"test.each([{{}}])('fee', (amount, due) => {CHECK})\n", "[{}, {}], "),
    "text.test.js": (f"test.each`\namount | due\n{{}}`('fee', (amount, due) => {CHECK})\n", "${{{}}} | ${{{}}}\n"),
    "loop.test.js": (f"for (const [amount, due] of [{{}}]) {{{{\n  it('fee', () => {CHECK})\n}}}}\n", "[{}, {}], "),
    "fee_test.go": (
        "package shop\n\nfunc TestFee(t *testing.T) {{\n\trows := []struct{{ a, b int }}{{\n{}\t}}\n"
        '\tfor _, row := range rows {{\n\t\tif Fee(row.a) != row.b {{\n\t\t\tt.Error("no")\n\t\t}}\n\t}}\n}}\n',
        "\t\t{{{}, {}}},\n",
    ),
    "tests/fee.rs": (
        "#[rstest]\n{}fn fee(#[case] a: u8, #[case] b: u8) {{\n    assert_eq!(shop::fee(a), b);\n}}\n",
        "#[case({}, {})]\n",
    ),
    "src/test/FeeTest.java": (
        "class FeeTest {{\n  @ParameterizedTest\n  @CsvSource({{{}}})\n"
        "  void fee(int a, int b) {{\n    assertEquals(b, fee(a));\n  }}\n}}\n",
        '"{}, {}", ',
    ),
}
ROWS = [(10, 5), (20, 4), (50, 3), (80, 0)]


def written(rows):
    return {path: form.format("".join(row.format(*each) for each in rows)) for path, (form, row) in FORMS.items()}


@pytest.fixture(scope="module")
def raised_by(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("rows"), written(ROWS))

    def objections(files):
        project.write(files)
        with Repository(project.root) as repository:
            return [each for each in guard_oracle(pin_change(repository, "main")) if each.code == "test_changed"]

    return objections


@pytest.mark.parametrize(
    ("rows", "is_stopped"),
    [(ROWS[:3], True), ([(10, 6), *ROWS[1:3]], True), (ROWS[::-1], False), ([*ROWS[:3], (80, 1), (90, 0)], False)],
)
def test_a_deleted_row_is_seen_in_every_form(raised_by, rows, is_stopped):
    assert {each.path for each in raised_by(written(rows))} == (set(FORMS) if is_stopped else set())


def test_a_row_may_become_a_test_of_its_own(raised_by):
    text = written(ROWS[:3])["test_marked.py"] + "\n\ndef test_free():\n    assert shop.fee(80) == 0\n"
    assert raised_by(written(ROWS) | {"test_marked.py": text}) == []


@pytest.mark.parametrize(
    ("rows", "holds"),
    [([*ROWS[:2], (7, 7)], True), (ROWS[:3], True), (ROWS[:1], False), ([(10, 6), ROWS[1]], False)],
    ids=["a row is added", "a row is back", "another goes", "another changes"],
)
def test_a_ruling_covers_its_rows(raised_by, rows, holds):
    ruled = replace(facts(), objections=tuple(raised_by(written(ROWS[:2]))))
    ruling = decide(ruled, [], Decision("directed", "Dev", "Meant.", overrule=["test_changed"]))
    later = settle(replace(ruled, objections=tuple(raised_by(written(rows)))), [ruling])
    assert len(later.objections) == len(FORMS)
    assert {each.path for each in later.standing} == (set() if holds else set(FORMS))
