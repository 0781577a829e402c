import pytest
from harness import Project
from scans import scanned

from demur.core.policy import OracleRule, Policy
from demur.scans import path_rules

BASE = {"gold/a.txt": "one\n", "b.txt": "two\n"}


@pytest.mark.parametrize(
    ("changes", "head", "paths"),
    [
        (("modified",), {"gold/a.txt": "three\n", "gold/c.txt": "new\n"}, ["gold/a.txt"]),
        (("deleted",), {"gold/a.txt": None, "a.txt": "one\n"}, ["gold/a.txt"]),
        (("added",), {"b.txt": None, "gold/b.txt": "two\n"}, ["gold/b.txt"]),
        (("added", "deleted"), {"gold/a.txt": "three\n", "b.txt": None}, []),
    ],
)
def test_a_rule_covers_its_paths_and_changes(tmp_path, changes, head, paths):
    policy = Policy(oracle=(OracleRule(("gold/**",), "snapshot", changes),))
    raised = scanned(path_rules, tmp_path, BASE, head, policy.oracle)
    assert [(o.path, o.effect, o.waivable) for o in raised] == [(path, "fail", "snapshot") for path in paths]


def test_a_flag_is_a_note(tmp_path):
    project = Project(tmp_path, BASE)
    project.policy["[oracle]"] = {"globs": ["gold/"], "class": "snapshot", "action": "flag"}
    project.commit({"gold/a.txt": "three\n"})
    outcome = project.check("--no-run")
    assert "oracle_rule" in outcome.notes and not outcome.codes
