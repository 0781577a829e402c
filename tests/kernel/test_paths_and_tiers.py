import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.kernel.paths import kind_of
from demur.kernel.tier import TIERS, risk_of, size_of
from demur.records.pin import ChangedFile


def file(path, lines=1):
    return ChangedFile(path, "added", kind_of(path), added=lines)


@pytest.mark.parametrize(
    ("risk", "paths"),
    [
        ("high", "AuthService.ts auth_service.py src/OAuth2Client.java db/migrations/1.sql api.proto Dockerfile"),
        ("high", "main.tf .gitlab-ci.yml lib/Payments/card.rb mystery.xyz"),
        ("medium", "src/authors.py tokenizer.rs Makefile .editorconfig requirements-dev.txt tests/data/a.xyz uv.lock"),
        ("low", "docs/authors.md docs/auth.md README LICENSE-MIT logo.SVG notes.txt"),
    ],
)
def test_risk_goes_by_whole_words(risk, paths):
    assert {path: risk_of([file(path)])[0] for path in paths.split()} == dict.fromkeys(paths.split(), risk)


def files(*names):
    return st.lists(st.builds(file, st.sampled_from(names), st.integers(0, 700)), max_size=14)


@settings(derandomize=True, deadline=None)
@given(files("a.py", "b.toml"), files("tests/test_a.py", "README.md"))
def test_tests_and_prose_never_lower_the_size_or_lift_it_to_l(core, extra):
    alone, together = size_of(core), size_of(core + extra)
    assert TIERS.index(together) >= TIERS.index(alone)
    assert (together == "L") == (alone == "L")
