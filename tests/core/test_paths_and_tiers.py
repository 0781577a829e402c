import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur import stacks
from demur.core.pin import ChangedFile
from demur.core.rules import paths
from demur.core.rules.tier import TIERS, above, highest, risk_of, size_of
from demur.stacks import kind_of


def file(path, lines=1, **fields):
    return ChangedFile(path, "added", kind_of(path), added=lines, **fields)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("code", "shop.py src/App.TSX"),
        ("test", "tests/data/a.json test_shop.py shop.spec.ts ShopTest.java shop_test.go"),
        ("config", "a.yaml Makefile requirements.txt .env.local"),
        ("prose", "README docs/guide.md"),
        ("asset", "logo.png"),
        ("lock", "uv.lock tests/package-lock.json go.sum"),
        ("unknown", "mystery.xyz"),
    ],
)
def test_a_path_has_a_kind(kind, names):
    assert set(map(kind_of, names.split())) == {kind}


@pytest.mark.parametrize(
    ("holds", "yes", "no"),
    [
        (stacks.is_oracle, "tests/a.py web/package.json .npmrc .github/workflows/ci.yml", "shop.py README.md"),
        (paths.is_settings, "demur.toml .claude/settings.local.json web/.mcp.json", "web/demur.toml"),
        (paths.is_instructions, "CLAUDE.md web/AGENTS.md .claude/skills/a.py", "README.md"),
        (paths.is_paperwork, "engagement/handoff.md engagement/screens/a.png", "engagement/tasks/run.py"),
        (stacks.is_code, "shop.py tests/test_shop.py", "tests/data.json"),
        (paths.is_picture, "a.png a.JPG a.jpeg a.gif a.webp", "a.svg"),
        (paths.stays_inside, "a src/.gitignore a..b", "/a a/ ../a a/./b .GIT/config a\0b"),
    ],
)
def test_what_else_a_path_says(holds, yes, no):
    assert list(filter(holds, f"{yes} {no}".split())) == yes.split()


@pytest.mark.parametrize(
    ("count", "added", "removed", "size"),
    [(2, 50, 50, "S"), (3, 0, 0, "M"), (1, 51, 0, "M"), (10, 500, 500, "M"), (11, 0, 0, "L"), (1, 0, 501, "L")],
)
def test_size_goes_by_files_and_by_the_larger_count_of_lines(count, added, removed, size):
    assert size_of([file("a.py", added, removed=removed), *[file("b.py", 0)] * (count - 1)]) == size


@pytest.mark.parametrize(
    ("large", "size"),
    [
        *((file("a.py", 900, not_reviewed=why), "S") for why in ("lock file", "generated", "paperwork")),
        *((file(path, 900), "M") for path in ("README.md", "test_a.py")),
    ],
)
def test_some_files_count_for_less(large, size):
    assert size_of([large]) == size


def test_the_tier_is_the_highest_floor_with_its_first_reason():
    assert highest([("S", "size"), (None, "no contract"), ("M", "risk"), ("M", "flag")]) == ("M", "risk")
    assert list(map(above, TIERS)) == ["M", "L", "L"]


@pytest.mark.parametrize(
    ("changed", "risk"),
    [
        ([file("README.md"), file("a.py", old_path="auth.py")], ("high", "a.py concerns authentication")),
        *(
            ([file(f"{word}.py")], ("high", f"{word}.py concerns {word}"))
            for word in ("authorisation", "payments", "secrets", "cryptography")
        ),
        ([file("Jenkinsfile")], ("high", "Jenkinsfile concerns CI")),
        ([file("K8S/a.yml")], ("high", "K8S/a.yml concerns infrastructure")),
        ([file("README.md"), file("a.py")], ("medium", "")),
        ([file("auth.png")], ("low", "")),
        ([file("auth/uv.lock"), file("a.xyz", not_reviewed="binary")], ("medium", "")),
        ([file("engagement/traces/login.json", not_reviewed="paperwork")], ("medium", "")),
    ],
)
def test_a_high_risk_has_a_cause(changed, risk):
    assert risk_of(changed) == risk


@pytest.mark.parametrize(
    ("risk", "names"),
    [
        ("high", "AuthService.ts auth_service.py src/OAuth2Client.java db/migrations/1.sql api.proto Dockerfile"),
        ("high", "main.tf .gitlab-ci.yml lib/Payments/card.rb mystery.xyz"),
        ("medium", "src/authors.py tokenizer.rs Makefile .editorconfig requirements-dev.txt tests/data/a.xyz uv.lock"),
        ("low", "docs/authors.md docs/auth.md README LICENSE-MIT logo.SVG notes.txt"),
    ],
)
def test_risk_goes_by_whole_words(risk, names):
    assert {path: risk_of([file(path)])[0] for path in names.split()} == dict.fromkeys(names.split(), risk)


def files(*names):
    return st.lists(st.builds(file, st.sampled_from(names), st.integers(0, 700)), max_size=14)


@settings(derandomize=True, deadline=None)
@given(files("a.py", "b.toml"), files("tests/test_a.py", "README.md"))
def test_tests_and_prose_never_lower_the_size_or_lift_it_to_l(core, extra):
    alone, together = size_of(core), size_of(core + extra)
    assert TIERS.index(together) >= TIERS.index(alone)
    assert (together == "L") == (alone == "L")
