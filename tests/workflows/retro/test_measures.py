"""The metrics log, from real reviews and made-up ones, and what is measured from it."""

from datetime import timedelta

import pytest
from harness import Project
from hypothesis import given, settings
from hypothesis import strategies as st
from rounds import DAY_ZERO, line, logged
from sample import BASE, CHANGE, FIXED, finding, reproduction

from demur.core.errors import UsageError
from demur.repo.store.metrics import METRICS_FILE, Cause, Claimed, SeatUsage
from demur.workflows.retro.log import read_log
from demur.workflows.retro.measures import Sample, Window, measure
from demur.workflows.retro.patterns import patterns
from demur.workflows.retro.scorecard import scorecard

MONTH = Window(30, "days")


def log_of(project):
    return read_log(project.root / ".git/demur")


@pytest.mark.slow
def test_a_repaired_finding_stays_confirmed(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    project.commit({"shop.py": FIXED})
    project.reviewer("openai")
    project.review()
    log = log_of(project)
    assert [(each.round, each.status) for each in log.rounds] == [(1, "failed"), (2, "passed")]
    assert [(cause.code, cause.path) for cause in log.rounds[0].blockers] == [("finding_confirmed", "shop.py")]
    [score] = scorecard(log)
    assert (score.claims, score.reproduced, score.calls) == ({"confirmed": 1}, 1, len(project.calls()))


def test_a_ruling_is_the_last_word_even_after_a_cut_off_line(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    outcome = project.review()
    with (project.root / ".git/demur" / METRICS_FILE).open("a") as file:
        file.write('{"schema":1,"ev')
    project.run("decide", "proceed", "--overrule", "finding_confirmed", "--reason", "Meant so.", config=False)
    log = log_of(project)
    [only] = log.rounds
    assert (only.status, only.seconds, log.damaged) == ("passed", outcome["seconds"], 1)
    assert [cause.ruling for cause in only.blockers] == ["OVERRULED"]
    assert scorecard(log)[0].claims == {"overruled": 1}


def test_every_failed_call_counts_though_the_round_is_one(project):
    project.reviewer("openai", exit=1)
    for _ in range(2):
        project.review()
    failed = len(project.calls())
    project.reviewer("openai")
    project.review()
    log = log_of(project)
    assert [(each.status, each.was_incomplete) for each in log.rounds] == [("passed", True)]
    assert scorecard(log)[0].failures == failed


def test_an_old_defect_becomes_a_pattern(tmp_path):
    project = Project(tmp_path, BASE | CHANGE)
    project.commit({"extra.py": "A = 1\n"})
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    [found] = patterns(log_of(project))
    assert (found.kind, found.target, found.cases) == ("pre_existing", "shop.py", ("work",))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    junk=st.binary(min_size=1).filter(lambda junk: b"\n" not in junk and junk.removeprefix(b"\xef\xbb\xbf").strip()),
    cut=st.integers(1, 150),
)
def test_damage_costs_only_its_own_line(tmp_path_factory, junk, cut):
    state = tmp_path_factory.mktemp("state")
    logged(state, [line("a"), line("b")])
    first, second = (state / METRICS_FILE).read_bytes().splitlines()
    (state / METRICS_FILE).write_bytes(b"\r\n".join([b"\xef\xbb\xbf" + first, junk, b"", second, first[:cut]]))
    log = read_log(state)
    assert ([each.case for each in log.rounds], log.damaged) == (["a", "b"], 2)


def test_a_newer_log_is_refused(tmp_path):
    with pytest.raises(UsageError, match="newer demur"):
        logged(tmp_path, [line("a", schema=2)])


def test_each_metric_before_and_after(tmp_path):
    blockers = Cause("oracle_rule", "a", ruling="OVERRULED"), Cause("tests_failed", "b"), Cause("sign_off", "c")
    lines = [line("too old", -31, cost=99), line("too new", 30, cost=99)]
    for n in range(5):
        lines += [
            line(f"old {n}", -9, 1, "incomplete", cost=1),
            line(f"old {n}", -9, 1, "failed", cost=2, blockers=blockers),
            line(f"old {n}", 1, 2, cost=1, blockers=blockers[:1]),
            line(f"new {n}", 2, cost=4, blockers=(Cause("oracle_rule", "a"),)),
        ]
    log = logged(tmp_path, lines)
    for metric, expected in {
        "rounds_to_accept": (Sample(2, 5, 5), Sample(1, 5, 5), "lower"),
        "overruled_share": (Sample(0.5, 10, 5), Sample(0, 5, 5), "lower"),
        "cost": (Sample(2, 10, 5), Sample(4, 5, 5), "higher"),
        "incomplete_share": (Sample(0.5, 10, 5), Sample(0, 5, 5), "lower"),
    }.items():
        found = measure(log, metric, DAY_ZERO, MONTH)
        assert (found.before, found.after, found.change) == expected
    ends = [measure(log, "cost", DAY_ZERO, MONTH, DAY_ZERO + timedelta(days)).is_over for days in (29, 30)]
    assert ends == [False, True]


@pytest.mark.parametrize(
    ("before", "after", "change", "is_over"),
    [
        ([9] * 5, [1] * 4, "inconclusive", False),
        ([9] * 4, [1] * 5, "inconclusive", True),
        ([9] * 5, [None] * 5, "inconclusive", True),
        ([1, 9, 2, 8, 5], [1, 8, 2, 7, 4], "same", True),
        ([0.1] * 5, [0.1] * 5, "same", True),
        ([0, 8, 9, 8, 9, 8], [1, 2, 1, 2, 1, 99], "lower", True),
    ],
)
def test_a_window_of_cases(tmp_path, before, after, change, is_over):
    lines = [line(n, n, cost=cost) for n, cost in enumerate([*before, *after], -len(before))]
    found = measure(logged(tmp_path, lines), "cost", DAY_ZERO, Window(5, "cases"))
    assert (found.change, found.is_over) == (change, is_over)


def test_one_long_case_is_no_sample_and_no_pattern(tmp_path):
    lines = [line(n > 0, n, n + 30, cost=abs(n), blockers=(Cause("tests_failed", str(n)),)) for n in range(-20, 20)]
    log = logged(tmp_path, lines)
    assert (measure(log, "cost", DAY_ZERO, MONTH).change, patterns(log)) == ("inconclusive", [])


def test_patterns(tmp_path):
    troubled = {
        "blockers": (
            Cause("tests_failed", "a"),
            Cause("oracle_rule", "b", ruling="OVERRULED"),
            Cause("sign_off", "c"),
            Cause("test_changed", "f", ruling="OVERRULED"),
        ),
        "pre_existing": (Cause("pre_existing", "d", "old.py", "It is off by one."),),
        "seats": (
            SeatUsage("1", "discover", "down", calls=1, failures=("outage",)),
            SeatUsage("1", "discover", "loud", calls=1),
        ),
        "claims": (Claimed("1", "e", "overruled"),),
    }
    log = logged(tmp_path, [line(n, n, **troubled) for n in range(3)])
    assert {(found.kind, found.target, found.count) for found in patterns(log)} == {
        ("recurring_cause", "tests_failed", 3),
        ("overruled_rule", "oracle_rule", 3),
        ("overruled_reviewer", "reviewers.loud", 3),
        ("pre_existing", "old.py", 1),
        ("failing_backend", "reviewers.down", 3),
    }
    assert [(found.kind, found.cases) for found in patterns(log, DAY_ZERO + timedelta(1))] == [
        ("pre_existing", ("1", "2"))
    ]


def test_a_rule_that_mostly_stands_is_not_called_overruled(tmp_path):
    lines = [line(n, blockers=(Cause("oracle_rule", "a", ruling="OVERRULED" if n < 3 else None),)) for n in range(10)]
    assert [found.kind for found in patterns(logged(tmp_path, lines))] == ["recurring_cause"]


def test_a_carried_claim_stays_with_the_reviewer_who_made_it(tmp_path):
    lines = [
        line("a", 0, 1, seats=(SeatUsage("1", "discover", "first", cost=3),), claims=(Claimed("1", "k", "open"),)),
        line("a", 1, 2, seats=(SeatUsage("1", "discover", "next", cost=1),), claims=(Claimed("1", "k", "confirmed"),)),
        line("a", 2, 3, seats=(SeatUsage("v", "verify", "first", cost=50),)),
    ]
    scores = [(each.reviewer, each.claims, each.cost_per_confirmed) for each in scorecard(logged(tmp_path, lines))]
    assert scores == [("first", {"confirmed": 1}, 3), ("next", {}, None)]
