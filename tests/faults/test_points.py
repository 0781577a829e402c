"""Signals, failed system calls and a full disk, at points where demur touches the system (see hook/).

FAULTS_SEED chooses other points.
"""

import subprocess

import pytest
from faults.invariants import all_hold, no_false_accept, no_traceback, recovers, require

pytestmark = pytest.mark.slow

# For each stage: a story that passes or one that must not, by turns.
REVIEW = {
    "pin": ("vetoed", "sound"),
    "gates": ("sound", "buggy"),
    "tests": ("broken", "sound"),
    "replay": ("bent", "sound"),
    "panel": ("buggy", "sound"),
    "reproduction": ("buggy", "buggy"),
    "verification": ("buggy", "buggy"),
    "recording": ("promoted", "sound"),
    "decide": ("vetoing", "vetoing"),
    "gate": ("merging", "merging"),
    "build": ("botching", "building"),
    "writer": ("building", "building"),
}
# The action in the hook, which of the two stories it strikes, at how many points of each stage, and at which kinds.
STRIKES = {
    "kill -9": ("KILL", 0, 4, ""),
    "SIGTERM": ("TERM", 1, 2, ""),
    "Ctrl-C": ("INT", 1, 1, ""),
    "failed call": ("error", 0, 2, ""),
    "killed child": ("child", 0, 2, "start"),
}
# The project moves onto a small disk of its own for the length of one command.
ON_A_SMALL_DISK = """
disk=$0 here=$PWD
cp -a "$disk" "$disk.copy" && mount -t tmpfs -o size=8m tmpfs "$disk" && cp -a "$disk.copy/." "$disk" || exit 99
cd "$here" && "$@"
code=$?
rm -rf "$disk.copy" "$TMPDIR/filler" && cp -a "$disk" "$disk.copy" && cd / && umount -l "$disk" || exit 99
rm -rf "$disk" && mv "$disk.copy" "$disk" && exit $code
"""
UNSHARE = ("unshare", "--map-root-user", "--mount")


def on_a_small_disk(folder):
    if subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    return (*UNSHARE, "sh", "-c", ON_A_SMALL_DISK, folder)


@pytest.mark.parametrize("stage", REVIEW)
@pytest.mark.parametrize("kind", STRIKES)
def test_a_strike(worlds, fault, kind, stage):
    action, side, count, kinds = STRIKES[kind]
    world = worlds(REVIEW[stage][side])
    for point in world.chosen(stage, count, kind, kinds):
        with fault(world, kind, stage, point):
            all_hold(world, world.run(*world.command, fault=f"{action} at {point}"))


@pytest.mark.parametrize("stage", [stage for stage in REVIEW if stage != "gate"])  # which writes no record
def test_a_full_disk(worlds, fault, stage):
    for story, part in zip(REVIEW[stage], ("tmp", ""), strict=True):
        world = worlds(story)
        (point,) = world.chosen(stage, 1, part, "write|start")
        with fault(world, "full disk", stage, f"{point}, {part or 'all'}"):
            ended = world.run(*world.command, fault=f"full at {point}", within=on_a_small_disk(world.folder / part))
            assert ended.exit_code != 99, ended.stderr
            require("internal error" not in ended.stderr, "unclear message", ended.stderr)
            all_hold(world, ended)


@pytest.mark.parametrize(("story", "stage"), [("promoted", "recording"), ("vetoing", "decide"), ("asking", "build")])
def test_the_same_crash_twice(world, fault, stage):
    for point in world.chosen(stage, 4, "twice", "rename repo.store.case"):
        with fault(world, "kill -9 twice", stage, point):
            all_hold(world, *(world.run(*world.command, fault=f"KILL at {point}") for _ in range(2)))


@pytest.mark.parametrize("story", ["vetoed"])
def test_no_question_to_git_is_answered_by_its_death(world, fault):
    for point in world.chosen("pin", 4, "git", "start repo.branches:"):
        with fault(world, "killed child", "pin", point):
            all_hold(world, world.run(*world.command, fault=f"child at {point}"))


@pytest.mark.parametrize("story", ["sound"])
@pytest.mark.parametrize("action", ["KILL", "error"])
def test_a_program_is_watched_from_its_start(world, fault, action):
    for point in sorted(world.chosen("panel", 99, "", "start sandbox"))[:2]:
        with fault(world, {"KILL": "kill -9", "error": "failed call"}[action], "panel", point):
            all_hold(world, world.run(*world.command, fault=f"{action} at {point}"))


@pytest.mark.parametrize("story", ["asking"])
def test_an_answer_given_after_a_crash_counts(world, fault):
    last = max(int(point.split()[-1]) for point in world.chosen("build", 99, "", "rename repo.store.case:Case.append"))
    for point in (f"build rename repo.store.case:Case.append {number}" for number in (last - 2, last - 1, last)):
        with fault(world, "kill -9", "build", point):
            no_false_accept(world, world.run(*world.command, fault=f"KILL at {point}"))
            answered = world.run("decide", "directed", "--reason", "Fifty is free.")
            if not answered.outcome:
                recovers(world)
                continue
            no_traceback(resumed := world.run("resume"))
            require(("align", "passed") in resumed.gist[-1], "lost ruling", resumed.gist)


@pytest.mark.parametrize(("story", "stage"), [("buggy", "verification"), ("building", "writer")])
def test_an_answer_is_safe_before_its_snapshot_is_removed(world, fault, stage):
    for point in world.chosen(stage, 2, "removal", r"remove (?!repo\.(?!scratch|store))"):
        with fault(world, "kill -9", stage, point):
            all_hold(world, world.run(*world.command, fault=f"KILL at {point}"))


@pytest.mark.parametrize("story", ["promoted"])
def test_a_crash_while_recording_promotes_once(world, fault):
    for point in world.chosen("recording", 9, "", "fsync repo.store.case"):
        with fault(world, "kill -9", "recording", point):
            all_hold(world, world.run(*world.command, fault=f"KILL at {point}"))


@pytest.mark.parametrize("story", ["buggy"])
def test_what_fails_for_want_of_room_is_not_remembered(world, fault):
    with fault(world, "full disk", "reproduction", "by the run itself"):
        world.cue("reproduction", "head -c 9000000 /dev/zero >/tmp/large || exit 1")
        ended = world.run(*world.command, fault="", within=on_a_small_disk(world.folder / "tmp"))
        world.cue("", "")
        all_hold(world, ended, finished=[call for call in world.calls if call.startswith("discover")])
