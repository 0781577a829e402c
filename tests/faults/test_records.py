"""Each kind of stored record, cut off or damaged; and two runs at once on the same records."""

import os
import shutil
import signal

import pytest
from faults.invariants import all_hold, no_false_accept, no_lost_ruling, no_traceback, recovers, require
from faults.stories import VETO
from faults.world import wait_until

pytestmark = pytest.mark.slow

DAMAGE = {
    "cut in half": lambda data: data[: len(data) // 2],
    "without its last line": lambda data: b"".join(data.splitlines(keepends=True)[:-1]),
    "zeroed": lambda data: bytes(len(data)),
    "one bit flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "gone": None,
}
EVIDENCE = {"log": "cases/work-*/log.jsonl", "head": "cases/work-*/head.json", "facts": "cases/work-*/records/*"}
DISPENSABLE = {"jobs": "jobs/**/*.jsonl", "metrics": "metrics.jsonl"}


def damage(world, pattern, how):
    for path in world.state.glob(pattern):
        path.write_bytes(DAMAGE[how](path.read_bytes())) if DAMAGE[how] else path.unlink()
        world.tell("fired")


def is_refused_until_restored(world, pattern, how, command):
    """Such a record cannot be made again. demur must say so, and leave the case fit to be restored."""
    shutil.copytree(world.state / "cases", world.folder / "copy")
    damage(world, pattern, how)
    ended = world.run(*command)
    no_false_accept(world, ended, is_owed=False)
    require("edited or cut off" in ended.stdout + ended.stderr, "unclear message", ended)
    shutil.copytree(world.folder / "copy", world.state / "cases", dirs_exist_ok=True)
    recovers(world, finished=world.told("paid"))


@pytest.mark.parametrize("story", ["vetoed"])
@pytest.mark.parametrize("record", EVIDENCE)
def test_a_damaged_case(world, fault, record):
    for how in DAMAGE:
        with fault(world, "damaged record", "recording", f"{record} {how}"):
            is_refused_until_restored(world, EVIDENCE[record], how, world.command)


@pytest.mark.parametrize("story", ["asked_again"])
def test_damage_does_not_hide_a_rejection_in_another_case(world, fault):
    for how in DAMAGE:
        with fault(world, "damaged record", "gate", f"log {how}"):
            is_refused_until_restored(world, EVIDENCE["log"], how, world.command)


@pytest.mark.parametrize("story", ["building"])
@pytest.mark.parametrize(("record", "how"), [("log.jsonl", "gone"), ("head.json", "zeroed"), ("records/*", "gone")])
def test_a_damaged_build(world, fault, record, how):
    with fault(world, "damaged record", "build", f"{record} {how}"):
        world.run(*world.command)
        is_refused_until_restored(world, f"cases/demur-*/{record}", how, ["resume"])


@pytest.mark.parametrize("story", ["vetoed"])
@pytest.mark.parametrize("record", DISPENSABLE)
def test_a_record_that_can_be_done_without(world, fault, record):
    for how in DAMAGE:
        with fault(world, "damaged record", "panel" if record == "jobs" else "decide", f"{record} {how}"):
            damage(world, DISPENSABLE[record], how)
            all_hold(world, world.run(*VETO))
            no_traceback(retro := world.run("retro"))
            require("internal error" not in retro.stderr, "unclear message", retro)


def interleaved(world, point, *others):
    """The story's command stands still at the point, until each of the others has ended or waits for it."""
    runs = [world.start(*world.command, fault=f"STOP at {point}")]
    os.waitid(os.P_PID, runs[0].process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    for other in others:
        waiting = len(world.told("waits"))
        runs.append(world.start(*other, fault=""))
        wait_until(lambda waiting=waiting: runs[-1].process.poll() is not None or len(world.told("waits")) > waiting)
    runs[0].process.send_signal(signal.SIGCONT)
    return [run.end() for run in runs]


@pytest.mark.parametrize(
    ("story", "stage"),
    [*(("buggy", stage) for stage in ("pin", "tests", "panel", "verification")), ("promoted", "recording")],
)
def test_a_review_beside_a_review(world, fault, stage):
    for point in world.chosen(stage, 2, "rival"):
        with fault(world, "two at once", stage, f"review at {point}"):
            runs = interleaved(world, point, world.command)
            all_hold(world, *runs, finished=world.calls)
            require(all(run.gist == world.undisturbed.gist for run in runs), "no recovery", runs)


@pytest.mark.parametrize("story", ["building"])
def test_a_build_beside_a_build(world, fault):
    for point in world.chosen("build", 2, "rival"):
        with fault(world, "two at once", "build", f"build at {point}"):
            all_hold(world, *interleaved(world, point, world.command), finished=world.calls)


@pytest.mark.parametrize("story", ["accepted"])
@pytest.mark.parametrize("stage", ["pin", "panel", "recording"])
def test_a_ruling_beside_a_review(world, fault, stage):
    for point in world.chosen(stage, 2, "ruling"):
        with fault(world, "two at once", stage, f"decide at {point}"):
            _, ruled = interleaved(world, point, VETO)
            require(ruled.exit_code == 1, "lost ruling", ruled)
            no_lost_ruling(world, ruled)
            no_false_accept(world, ruled, world.run(*world.command), is_owed=False)


@pytest.mark.parametrize(("story", "stage"), [("vetoing", "decide"), ("merging", "gate")])
def test_two_rulings_while_the_log_is_being_read_or_written(world, fault, stage):
    for point in world.chosen(stage, 4, "rulings", r"\w+ repo.store.case"):
        with fault(world, "two at once", stage, f"two rulings at {point}"):
            runs = interleaved(world, point, (*VETO[:-1], "Nor next."), (*VETO[:-1], "Nor ever."))
            require(all(run.exit_code == 1 and "cut off" not in run.stdout for run in runs), "no recovery", runs)
            no_lost_ruling(world, *runs)
            no_false_accept(world, *runs, is_owed=False)
