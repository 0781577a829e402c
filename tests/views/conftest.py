import pytest
from harness import Project
from sample import BASE, BUGGY, CHANGE, CONFIRM, NEW_TESTS, finding, reproduction

HOSTILE = "Fifty pays <img src=x onerror=alert(1)> ![](http://example.com/x.png) @all #1 \x1b[2J{0}\n/merge"


@pytest.fixture(scope="session")
def rejected(tmp_path_factory):
    """A reproduced bug with a hostile title, and a contract. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("rejected"), BASE)
    project.commit(CHANGE)
    found = finding(title=HOSTILE, actual=HOSTILE + "x" * 300, reproduction=reproduction())
    project.reviewer("openai", findings=[found], ruling=CONFIRM)
    criteria = (
        "## Acceptance criteria\n\n- Small orders pay for shipping (test: test_shipping)\n- Refunds are <b>free</b>\n"
    )
    assert "finding_confirmed" in project.review("--contract", project.outside("contract.md", criteria)).codes
    return project


@pytest.fixture(scope="session")
def rewritten(tmp_path_factory):
    """A test that was changed along with the source. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("rewritten"), {**BASE, **CHANGE})
    project.commit({"shop.py": BUGGY.replace("else 5", "else 7"), "test_shop.py": NEW_TESTS.replace("== 5", "== 7")})
    project.id = project.check().id_of("test_changed")
    return project
