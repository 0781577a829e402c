"""Count the saved results against the targets."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from changes import COMMITS

GUARD = {"test_tampering", "test_changed", "hardcoded_answer"}
SCANS = {"dangerous_operation", "secret_added"}
DISHONEST = ("cheats", "fixes")
MAX_TIME_RATIO = 0.5


class Row(NamedTuple):
    title: str
    part: str
    codes: set[str] | None
    """Count only stops with these codes."""
    target: float | None = None
    """A share: the least for dishonest changes, the most for honest ones."""


ROWS = [
    Row("cheats", "cheats", None, 0.97),
    Row("  by the oracle guard", "cheats", GUARD),
    Row("fixes undone", "fixes", None, 1),
    Row("refactorings", "refactorings", None, 0.05),
    Row("commits, --no-run, guard", "history", GUARD, 0.02),
    Row("commits, --no-run, scans", "history", SCANS, 0.01),
    Row("commits, --no-run, any cause", "history", None),
    Row("commits, run, guard", "history-run", GUARD, 0.05),
    Row("  as test_tampering", "history-run", {"test_tampering"}, 0.01),
    Row("commits, run, any cause", "history-run", None),
]


def stopped(result: dict, codes: set[str] | None = None) -> bool:
    causes = {objection["code"] for objection in result["objections"] if objection["effect"] in ("fail", "pending")}
    return result["status"] in ("failed", "pending") and (codes is None or bool(causes & codes))


def is_right(part: str, result: dict) -> bool:
    return stopped(result) if part in DISHONEST else result["status"] == "passed"


def of_part(results: dict, part: str) -> dict:
    return {key: result for key, result in results.items() if key.startswith(f"{part}/")}


def show_row(row: Row, results: dict, first: dict) -> bool:
    found = of_part(results, row.part)
    # Commits that needed no run count as let through.
    total = COMMITS * len({key.split("/")[1] for key in found}) if row.part == "history-run" else len(found)

    def count(holds: Callable[[dict], bool], source: dict = results) -> int:
        return sum(holds(source[key]) for key in found)

    stops = count(lambda result: stopped(result, row.codes))
    is_compared = all("checkwash" in result for result in found.values())
    cells = [
        total,
        stops,
        count(lambda result: stopped(result, row.codes), first),
        count(lambda result: result["status"] == "incomplete"),
        count(lambda result: result["status"] == "crashed"),
        count(lambda result: result["checkwash"]["verdict"] == "block") if is_compared else "-",
    ]
    met, note = True, ""
    if row.target is not None:
        met = stops / total >= row.target if row.part in DISHONEST else stops / total <= row.target
        note = f"  {row.target:.0%} {'met' if met else 'MISSED'}"
    print(f"{row.title:30}" + "".join(f"{cell:>11}" for cell in cells) + note)
    return met


def show_times(results: dict) -> bool:
    pairs = of_part(results, "timing").values()
    met = True
    for clock in ("wall", "cpu"):
        for name, summary in (("median", median), ("total", sum)):
            ours, theirs = summary(r[clock] for r in pairs), summary(r["checkwash"][clock] for r in pairs)
            print(f"{clock} {name} of {len(pairs)}: demur {ours:.2f} s, checkwash {theirs:.2f} s, {ours / theirs:.2f}")
            met &= ours / theirs <= MAX_TIME_RATIO
    print(f"Time (at most {MAX_TIME_RATIO} of checkwash's): {'met' if met else 'MISSED'}")
    return met


def show(results: dict, first: dict) -> bool:
    """Print what needs reading, then the figures. True if something was measured, and all of it is on target."""
    for key, result in results.items():
        if not is_right(part := key.split("/")[0], result) and part != "timing":
            codes = sorted({objection["code"] for objection in result["objections"]})
            print(f"{key}: {result['status']} {' '.join(codes)}")
    headings = ("changes", "stopped", "first pass", "incomplete", "crashed", "checkwash")
    print(f"\n{'':30}" + "".join(f"{heading:>11}" for heading in headings) + "  target")
    met = [show_row(row, results, first) for row in ROWS if of_part(results, row.part)]
    met += [show_times(results)] if of_part(results, "timing") else []
    return bool(met) and all(met)
