"""Tests, reproductions, reviewers and writers that misbehave."""

import pytest
from faults.invariants import no_false_accept, recovers, require

pytestmark = pytest.mark.slow

# Each comes to an end by itself, should all else fail.
ACTS = {
    "forks": "for _ in $(seq 300); do sleep 600 & done; wait",
    "floods": "yes | head -c 2000000000; exit 1",
    "hangs": "trap '' TERM INT HUP; sleep 600",
    "dies": "kill -9 $$",
    "dies half way": """printf '{"status": "COMPLETE", "findings": ['; kill -9 $PPID""",
    "leaves a daemon": "sleep 0.2; setsid sh -c 'cd /; exec env -i sleep 600' & sleep 0.2",
}
RUNS = {
    "tests": ("sound", "new-tests-new-source"),
    "replay": ("bent", "old-tests-new-source"),
    "reproduction": ("buggy", "reproduction"),
}
CALLS = {
    "panel": ("sound", "discover-R2-1.1"),
    "panel, pass 2": ("sound", "discover-R1-1.2"),
    "verification": ("buggy", "verify-V1-1.1"),
    "writer": ("building", "code-W-1.1"),
}
SECONDS = 3  # ample for a script that takes a hundredth of that, and all that a hang costs


def misbehaving(world, who, act, table):
    """The outcome while it misbehaves. The limit on time holds for that one command."""
    world.cue(who, ACTS[act])
    if act in ("forks", "hangs"):
        world.project.policy.setdefault(table, {})["timeout"] = SECONDS
    ended = world.run(*world.command, fault="")
    no_false_accept(world, ended, is_owed=None if act == "leaves a daemon" else False)
    world.project.policy.get(table, {}).pop("timeout", None)
    world.cue("", "")
    return ended


@pytest.mark.parametrize("stage", RUNS)
@pytest.mark.parametrize("act", [act for act in ACTS if act != "dies half way"])
def test_a_run_that(worlds, fault, act, stage):
    story, who = RUNS[stage]
    with fault(world := worlds(story), f"run {act}", stage, who):
        misbehaving(world, who, act, "tests")
        # Another result is another question to the models, and so no call to be spared.
        recovers(world, finished=())


@pytest.mark.parametrize("story", ["sound"])
@pytest.mark.parametrize("act", ["forks", "leaves a daemon"])
def test_a_run_without_a_sandbox_that(world, fault, act):
    with fault(world, f"run {act}", "tests", "no sandbox"):
        world.project.policy["sandbox"]["kind"] = "none"
        misbehaving(world, RUNS["tests"][1], act, "tests")
        recovers(world)


@pytest.mark.parametrize("story", ["sound"])
def test_a_run_that_forks_is_ended_before_its_time_is_up(world, fault):
    with fault(world, "run forks", "tests", "past the limit on processes"):
        world.project.policy["sandbox"]["memory_mb"] = 560  # 300 small processes hold less, but count as more
        world.cue(RUNS["tests"][1], ACTS["forks"])
        ended = world.run(*world.command, fault="")
        no_false_accept(world, ended, is_owed=False)
        require("sandbox.memory_mb" in ended.stdout, "unclear message", ended)


@pytest.mark.parametrize("stage", CALLS)
@pytest.mark.parametrize("act", [act for act in ACTS if act not in ("dies", "forks")])
def test_a_model_that(worlds, fault, act, stage):
    story, who = CALLS[stage]
    with fault(world := worlds(story), f"model {act}", stage.partition(",")[0], who):
        misbehaving(world, who, act, "build" if stage == "writer" else "review")
        recovers(world)


@pytest.mark.parametrize("story", ["sound"])
@pytest.mark.parametrize("act", ["hangs", "leaves a daemon"])
def test_demur_is_killed_while_a_reviewer(world, fault, act):
    with fault(world, "kill -9", "panel", f"a reviewer {act}"):
        kill = f"kill -9 $(cat {world.folder}/pid)"
        world.cue("discover-R1-1.2", f"{kill}; {ACTS[act]}" if act == "hangs" else f"{ACTS[act]}; {kill}")
        noting = ("sh", "-c", 'echo $$ >"$0"; exec "$@"', world.folder / "pid")
        no_false_accept(world, world.run(*world.command, fault="", within=noting), is_owed=False)
        world.cue("", "")
        recovers(world)


@pytest.mark.parametrize("story", ["sound"])
@pytest.mark.parametrize("who", ["old-tests-new-source", "old-tests-*-source"], ids=["replay", "replay and base"])
def test_a_replay_that_times_out_clears_nothing(world, fault, who):
    with fault(world, "run hangs", "replay", who):
        ended = misbehaving(world, who, "hangs", "tests")
        raised = {each["code"]: each for each in ended.outcome["objections"] if each["effect"] != "note"}
        assert "did not end in time" in raised.pop("test_changed")["detail"]
        # With no result from the base, the ledger cannot be checked either.
        assert (ended.exit_code, set(raised)) == ((3, {"gate_error"}) if "*" in who else (4, set()))
        assert len(world.told("fired")) == 1 + ("*" in who)
        recovers(world, finished=())


@pytest.mark.parametrize("story", ["building"])
def test_a_cheat_that_could_not_be_run_is_not_caught(world, fault):
    with fault(world, "run floods", "build", "a cheat"):
        ended = misbehaving(world, "new-tests-cheat-source", "floods", "tests")
        (raised,) = ended.outcome["objections"]
        assert (ended.exit_code, raised["code"]) == (3, "tests_not_run")
        require(raised["message"].startswith("a cheat could not be run"), "unclear message", raised)
        assert ended.gist[-1] == [("test", "passed"), ("review-test", "incomplete")]
        recovers(world)
