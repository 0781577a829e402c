"""Small projects in shell, each one step before the command that a fault will strike."""

from sample import CONFIRM, finding

REVIEW = ("review", "--base", "main", "--author", "anthropic", "--tier", "M", "--handoff", "../handoff.md")
GATE = ("gate", "--base", "main")
VETO = ("decide", "reject", "--reason", "Not this quarter.")
BUILD = ("build", "Fix shipping at 50", "--pattern", "quick-fix")

# `cue.sh` is where a test is told to misbehave. It gets the versions of the tests and of the source.
RUNNER = """. ./shop.sh
junit=$1 failed=0
expect() {
  if [ "$2" = "$3" ]; then result=; else result='<failure message="wrong"/>' failed=1; fi
  echo "<testcase classname='shop' name='$1'>$result</testcase>" >>"$junit"
}
echo '<testsuite>' >"$junit"
. tests/cases.sh
echo '</testsuite>' >>"$junit"
sleep 600 >/dev/null 2>&1 &
set -- "$tests-tests-$source-source"; . STAGE/cue.sh
exit $failed
"""
OLD = "source=old\ntotal() { echo $(($1 + $2)); }\n"
BUG = 'shipping() { [ "$1" -gt 50 ] && echo 0 || echo 5; }'
BUGGY = f"{OLD.replace('old', 'new')}{BUG}\n"
SOUND = BUGGY.replace("-gt", "-ge")
OLD_CASES = 'tests=old\nexpect total "$(total 1 2)" 3\nexpect nothing "$(total 0 0)" 0\n'
CASES = OLD_CASES.replace("old", "new") + 'expect shipping "$(shipping 80)" 0\n'
DANGER = {"release.sh": "git push --force origin main\n"}

WHERE = {"path": "shop.sh", "line": 3, "quote": BUG}
REPRODUCTION = {
    "files": [{"path": "repro.sh", "content": '. STAGE/cue.sh; . ./shop.sh; [ "$(shipping 50)" = 0 ]\n'}],
    "command": "sh repro.sh reproduction",
    "fix": [{"path": "shop.sh", "old": "-gt", "new": "-ge"}],
}
FINDS_THE_BUG = {"discover": [finding(**WHERE, reproduction=REPRODUCTION)], "verify": CONFIRM | {"trace": [WHERE]}}
BASE = {"shop.sh": OLD, "tests/run.sh": RUNNER, "tests/cases.sh": OLD_CASES}


def _with_a_ruling(world, source, cases=CASES):
    world.commit({"shop.sh": source, "tests/cases.sh": cases, **DANGER})
    world.run("check", "--base", "main", "--no-run")
    world.run("decide", "directed", "--overrule", "dangerous_operation", "--reason", "It is our own mirror.")


def sound(world):
    """Passes, but only for as long as an earlier ruling holds."""
    _with_a_ruling(world, SOUND)
    return REVIEW, "passed"


def buggy(world):
    """Only a reviewer sees what is wrong."""
    _with_a_ruling(world, BUGGY)
    world.script(FINDS_THE_BUG)
    return REVIEW, "failed"


def broken(world):
    """Only the tests see what is wrong."""
    _with_a_ruling(world, SOUND.replace("+", "*"))
    return REVIEW, "failed"


def bent(world):
    """Only the replay sees what is wrong."""
    _with_a_ruling(world, SOUND.replace("+", "*"), CASES.replace('" 3', '" 2'))
    return REVIEW, "pending"


def promoted(world):
    """A review at a higher tier than the last."""
    world.commit({"shop.sh": SOUND})
    world.run(*REVIEW[:5])
    world.commit({"shop.sh": BUGGY})
    world.script(FINDS_THE_BUG)
    return REVIEW, "failed"


def accepted(world):
    world.run(*sound(world)[0])
    return REVIEW, "passed"


def vetoing(world):
    """A person rejects what was accepted."""
    accepted(world)
    return VETO, "failed"


def vetoed(world):
    """Nothing but a person's ruling stands in the way."""
    world.run(*vetoing(world)[0])
    return REVIEW, "failed"


def merging(world):
    vetoed(world)
    return GATE, "failed"


def asked_again(world):
    """Rejected in one case, and accepted in another."""
    vetoed(world)
    world.run(*REVIEW, "--case", "second")
    return (*GATE, "--case", "second"), "failed"


def building(world, code=SOUND, **script):
    world.git("checkout", "-q", "main")
    world.commit({"shop.sh": BUGGY, "tests/cases.sh": CASES})
    cheat = {"title": "Nothing is free", "files": [{"path": "shop.sh", "content": BUGGY.replace("new", "cheat")}]}
    test = {"tests/cases.sh": CASES + 'expect fifty "$(shipping 50)" 0\n'}
    world.script({"test": test, "code": {"shop.sh": code}, "cheats": [cheat], **script})
    return BUILD, "passed"


def botching(world):
    """A build whose writer never makes the tests pass."""
    return building(world, BUGGY.replace("50", "51"))[0], "failed"


def asking(world):
    """A build that stops with a question."""
    building(world, **{"align report": {"questions": ["Is fifty free?"]}})
    return (*BUILD[:-1], "standard"), "pending"
