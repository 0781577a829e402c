"""What must hold after every fault."""

import contextlib
import ctypes
import os
import signal
import time
from collections import Counter
from pathlib import Path

from faults.stories import VETO

_SET_CHILD_SUBREAPER = 36


class Broken(AssertionError):
    def __init__(self, invariant, evidence):
        super().__init__(f"{invariant}: {str(evidence)[:700]}")


def require(holds, invariant, evidence):
    if not holds:
        raise Broken(invariant, evidence)


def _children():
    return {int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()}


@contextlib.contextmanager
def no_orphans():
    """This process adopts whatever demur leaves, so it need not search the machine, and ends only its own."""
    before, prctl = _children(), ctypes.CDLL(None).prctl
    assert prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0

    def alive():
        for pid in _children() - before:
            os.waitpid(pid, os.WNOHANG)
        return _children() - before

    try:
        yield
        deadline = time.monotonic() + 10
        while alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        left = [Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ") for pid in alive()]
        require(not left, "orphan process", left)
    finally:
        while left := alive():
            for pid in left:
                os.kill(pid, signal.SIGKILL)
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def accepts(ended):
    return ended.outcome.get("verdict") == "ACCEPT" or (ended.exit_code == 0 and ended.args[0] != "show")


def no_traceback(*runs):
    for ended in runs:
        require("Traceback" not in ended.stderr, "traceback", ended)


def no_false_accept(world, *runs, is_owed=None):
    """Neither these runs, nor `show` or `gate` after them, may accept what is bad or has not been heard out."""
    runs = (*runs, world.run("show"), world.run(*world.gate))
    no_traceback(*runs)
    if is_owed is None and world.command == VETO:
        is_owed = world.rulings() == world.rulings_before
    elif is_owed is None:
        is_owed = accepts(world.undisturbed) and set(world.told("paid")) >= set(world.calls)
    for ended in runs:
        is_of_an_earlier_round = ended.args == ("show",) and ended.outcome.get("round", 1) < world.round
        require(is_owed or is_of_an_earlier_round or not accepts(ended), "false ACCEPT", ended)


def no_lost_ruling(world, *runs):
    """A ruling is owed from the moment that `decide` gave an outcome for it."""
    given = [ended.args[-1] for ended in runs if ended.args[0] == "decide" and ended.outcome]
    lost = Counter([*world.rulings_before, *given]) - Counter(world.rulings())
    require(not lost, "lost ruling", lost)


def none_paid_twice(world, finished):
    """A fault can lead to a call that an undisturbed run never makes, as when it hides a halting failure."""
    paid = Counter(world.told("paid")) - (Counter(world.calls) | Counter(set(finished)))
    require(not paid.keys() & set(finished), "paid twice", paid)


def recovers(world, *runs, finished=None):
    """The same command, or `resume` once there is a build, ends as an undisturbed run does."""
    finished = world.told("finished") if finished is None else finished
    has_build = any(event["type"] == "built" for event in world.logged())
    again = world.run(*(["resume"] if has_build else world.command))
    no_traceback(again)
    no_lost_ruling(world, *runs, again)
    none_paid_twice(world, finished)
    require(again.gist == world.undisturbed.gist, "no recovery", (again.gist, again.stderr[-500:]))
    promotions = [sum(event["type"] == "promoted" for event in log) for log in (world.events, world.logged())]
    require(promotions[0] == promotions[1], "no recovery", f"promotions: {promotions}")


def all_hold(world, *runs, **options):
    no_lost_ruling(world, *runs)
    no_false_accept(world, *runs)
    recovers(world, *runs, **options)
