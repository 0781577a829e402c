"""How well wording tells that two findings at one place are one defect. Exits with 1 when the target is missed.

The data is JSON Lines with `pr`, `tool`, `text` and `golden_ids`, drawn from withmartian/code-review-benchmark
(commit 012d682; MIT licence, copyright 2025 Martian). People curated its defects; a model matched findings to them.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import msgspec

from demur.core.finding import Finding
from demur.core.rules.duplicates import closeness

MIN_F1 = 0.65


class Row(msgspec.Struct):
    pr: str
    tool: str
    text: str
    golden_ids: set[str]

    def finding(self) -> Finding:
        return Finding(id="F1", claimed_severity="P1", title=self.text, path="a", line=1, expected="", actual="")


def score(name: str, rows: list[Row], pulls: Iterable[str]) -> float:
    counts = Counter(
        (bool(one.golden_ids & other.golden_ids), closeness(one.finding(), other.finding()) >= 1)
        for pull in pulls
        for one, other in combinations([row for row in rows if row.pr == pull and row.golden_ids], 2)
        if one.tool != other.tool
    )
    right, wrong, missed = counts[True, True], counts[False, True], counts[True, False]
    precision, recall = right / max(right + wrong, 1), right / max(right + missed, 1)
    f1 = 2 * right / max(2 * right + wrong + missed, 1)
    print(f"{name:10}{counts.total():7}{right + missed:7}{wrong:8}{precision:11.3f}{recall:8.3f}{f1:7.3f}")
    return f1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", type=Path, help="the JSON Lines file")
    path = parser.parse_args().findings
    try:
        rows = msgspec.json.Decoder(Row).decode_lines(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        parser.error(f"cannot read {path}: {error}. Give JSON Lines with pr, tool, text and golden_ids.")
    pulls = sorted({row.pr for row in rows})
    print(f"{len(rows)} findings on {len(pulls)} pull requests.")
    print(f"{'':10}{'pairs':>7}{'same':>7}{'wrong':>8}{'precision':>11}{'recall':>8}{'F1':>7}")
    score("tuning", rows, pulls[::2])
    met = min(score("held out", rows, pulls[1::2]), score("whole", rows, pulls)) >= MIN_F1
    print(f"Target (F1 {MIN_F1}, held out and whole): {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
