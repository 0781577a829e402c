"""How the audit and the dashboard grow with ten times the rounds and ten times the cards."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from demur.repo.store.metrics import METRICS_FILE, Cause, Claimed, Line, SeatUsage
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Hypothesis, Proposal, Task
from demur.workflows.retro.measures import METRICS

DEMUR = str(Path(sys.executable).with_name("demur"))
SIZES, RUNS, MOST_RATIO, MOST_MB = ((1_000, 200), (10_000, 2_000)), 3, 12, 300
COMMANDS = (("retro", "--audit"), ("dashboard",))
CODES = ("finding_confirmed", "tests_failed", "test_changed", "criterion_failed", "test_tampering", "secret_added")
FATES = ("confirmed", "rejected", "overruled", "lowered", "open")


def made_up_rounds(count):
    chance, start, case, number = random.Random(1), datetime.now(UTC) - timedelta(days=150), 0, 1
    for index in range(count):
        tier = chance.choices("SML", (5, 4, 1))[0]
        size = 1 + "SML".index(tier)
        status = chance.choices(("passed", "failed", "incomplete", "pending"), (11, 7, 1, 1))[0]
        seats = tuple(
            SeatUsage(f"seat-{n}", "discover", f"reviewer-{n}", "family", f"model-{n}", 2, chance.random() / (n + 1))
            for n in chance.sample(range(4), size + 1)
        )
        causes = tuple(
            Cause(code, f"{index}-{code}", "shop.py", "An order of 50 is charged. " * 4, chance.choice(rulings))
            for rulings in [(None, None, None, "OVERRULED")]
            for code in chance.choices(CODES, (9, 6, 4, 3, 2, 1), k=0 if status == "passed" else 3)
        )
        fates = chance.choices(FATES, (6, 3, 1, 1, 1), k=len(causes))
        yield Line(
            at=start + timedelta(days=150 * index / count),
            case=f"work-{case}",
            case_id=str(case),
            tier=tier,
            round=number,
            patch=str(index),
            status=status,
            blockers=causes,
            pre_existing=() if index % 50 else (Cause("pre_existing", str(index), f"old_{index}.py", "It is off."),),
            seats=seats,
            claims=tuple(
                Claimed(chance.choice(seats).id, cause.key, fate, fate == "confirmed")
                for cause, fate in zip(causes, fates, strict=True)
            ),
            seconds=chance.uniform(20, 90) * size,
            cost=sum(seat.cost for seat in seats),
        )
        case, number = (case + 1, 1) if status == "passed" else (case, number + 1)


def write_log(state, count):
    state.mkdir(parents=True, exist_ok=True)
    with (state / METRICS_FILE).open("wb") as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in made_up_rounds(count))


def write_cards(folder, count):
    """One in twenty is an active hypothesis whose window takes in the whole log."""
    backlog, since = Backlog(folder, "Dev"), datetime.now(UTC) - timedelta(days=75)
    for index in range(count):
        if index % 20 == 0:
            metric, start = list(METRICS)[index // 20 % len(METRICS)], since + timedelta(hours=index // 20)
            backlog.add(Hypothesis(statement=f"Change {index} helps.", metric=metric, since=start, window="90 days"))
        elif index % 4 == 0:
            backlog.add(Task(title=f"Do thing {index}."))
        else:
            backlog.add(Proposal(category="rule", target=f"rule-{index}", description="Tighten it. " * 10))
    backlog.commit()


def prepare(root, env, rounds, cards):
    subprocess.run(["git", "init", "-q", root], env=env, check=True)
    write_log(root / ".git/demur", rounds)
    write_cards(root / ".demur", cards)


def run(command, root, env):
    """Seconds, and the peak in MB."""
    started = time.perf_counter()
    child = subprocess.Popen([DEMUR, *command], cwd=root, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def main():
    missed = False
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "DEMUR_DETECT": "0"}
        roots = [Path(home, str(rounds)) for rounds, _ in SIZES]
        for root, size in zip(roots, SIZES, strict=True):
            prepare(root, env, *size)
        for command in COMMANDS:
            turns = [[run(command, root, env) for root in roots] for _ in range(RUNS)]
            small, large = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*turns, strict=True))
            peak = max(megabytes for turn in turns for _, megabytes in turn)
            print(f"{' '.join(command):14}{small:6.2f} s{large:7.2f} s{large / small:6.1f} times{peak:5.0f} MB")
            missed |= large / small > MOST_RATIO or peak >= MOST_MB
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
