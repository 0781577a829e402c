"""Runs take files and bytecode over from earlier ones. No run may decide what a later one executes."""

import re
import sys

import pytest
from harness import PYTHON, Project
from runs import SANDBOXES, runs_of

OWN_PYTHON = [sys.prefix, sys.base_prefix]
LISTING = """git diff-index --quiet HEAD && git status --porcelain --ignored && echo clean; git config core.fsmonitor
git cat-file --batch-check --batch-all-objects | cksum; ls -A ~ "$TMPDIR"/ | grep -c planted
find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort
find . -path ./.git -prune -o -type f -print | sort | xargs cat
"""
MAPPED = "import mmap; f = open('lib/a.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = m[0] + 1"
ACTS = {
    "rewrites a file and sets its time back": "cp -p lib/a.txt ~/a; echo A > lib/a.txt; touch -r ~/a lib/a.txt",
    "writes through a mapping": f'{PYTHON} -c "{MAPPED}"',
    "adds files": "mkdir new; touch conftest.py lib/b.py ~/planted $TMPDIR/planted",
    "swaps files": "mv lib/a.txt x; mv lib/b.txt lib/a.txt; mv x lib/b.txt",
    "puts a link in a folder's place": "mv lib real; ln -s real lib; echo A > real/a.txt",
    "changes modes": "chmod +x lib/a.txt; chmod 500 lib",
    "tampers with git": "git config core.fsmonitor ./x; git commit -qm x --allow-empty; chmod -R u+w .git; "
    "for pack in .git/objects/pack/*.pack; do echo > $pack; done",
    "leaves a daemon": "setsid sh -c 'while :; do echo A > lib/a.txt; done' >/dev/null 2>&1 & sleep 0.05",
}
EDITS = {"lib/a.txt": "edited\n", "lib/b.txt": None, "other/c.txt": None, "other": "now a file\n", "new/d": ""}


@pytest.mark.parametrize("kind", SANDBOXES)
@pytest.mark.slow
def test_a_later_run_gets_the_same_snapshot_whatever_came_before(tmp_path, kind, request):
    project = Project(tmp_path, {"lib/a.txt": "a\n", "lib/b.txt": "b\n", "other/c.txt": "c\n"})
    with runs_of(project, kind, read=OWN_PYTHON) as run:
        fresh = run(LISTING, keep=False).output
        assert fresh.startswith("clean\n") and fresh.endswith("a\nb\nc\n")
        for attempt, name in enumerate([*ACTS, "edits"], 2):
            done = run(ACTS[name]) if name in ACTS else run("cat lib/* other", EDITS)
            assert done.exit_code == 0 and (name in ACTS or done.output == "edited\nnow a file\n"), name
            assert run(LISTING, keep=False, attempt=attempt).output == fresh, name
            request.node.user_properties.append(("fault", ("run leaves something", "tests", f"{kind} {name}", True)))


@pytest.mark.parametrize("kind", SANDBOXES)
def test_files_that_a_run_left_alone_are_not_written_again(tmp_path, kind, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/var/tmp")  # a disk, which /tmp need not be
    with runs_of(Project(tmp_path, {"kept": "", "edited": ""}), kind) as run:
        before, after = (run("stat -c %y kept edited", {"edited": text}).output.split("\n") for text in "12")
    assert before[0] == after[0] and before[1] != after[1]


FILLER = "".join(f"def unused_{number}():\n    return {number}\n" for number in range(600))
SHOP = {
    "shop.py": f"PRICE = 1\n{FILLER}",
    "warns.py": "SAME = 1 is 1\n",
    "test_shop.py": f"import shop, warns\ndef test_price():\n    assert shop.PRICE == 1\n{FILLER}",
}
PYTEST = f"{PYTHON} -m pytest -q --disable-plugin-autoload -p no:cacheprovider"
# A checked hash of the real source, over other code.
POISON = f"""{PYTHON} -c "import glob, marshal
for name in glob.glob('__pycache__/*'):
    start = open(name, 'rb').read(16)
    open(name, 'wb').write(start + marshal.dumps(compile('PRICE = 1\\ndef test_price(): pass', name, 'exec')))"
"""


@pytest.mark.parametrize("kind", SANDBOXES)
@pytest.mark.slow
def test_bytecode_comes_only_from_the_same_source_and_never_from_a_run(tmp_path, kind, request):
    project, given = Project(tmp_path, SHOP), "ls __pycache__ | sed 's/[.].*pytest.*/ rewritten/; s/[.].*//'"
    project.write({"sitecustomize.py": "import builtins\nbuiltins.compile = None\n"})
    with runs_of(project, kind, read=OWN_PYTHON) as run:
        assert run(f"{PYTEST} && {POISON}").exit_code == 0
        assert run(f"{given} && {POISON}").output == "shop\ntest_shop rewritten\n"
        mutant = run(f"{given}; {PYTEST}", {"shop.py": SHOP["shop.py"].replace("1", "2", 1)})
        assert mutant.output.startswith("test_shop rewritten\n") and "assert 2 == 1" in mutant.output
    with runs_of(project, kind, read=OWN_PYTHON) as run:
        stamps = "stat -c %y __pycache__/*shop*"
        later = run(f"{stamps}; {PYTEST} -k price >/dev/null && {stamps}; grep -l unused_599 __pycache__/* | wc -l")
        assert re.fullmatch(r"(.+\n.+\n)\1 *2\n", later.output) and run.steps == ["run"]
    request.node.user_properties.append(("fault", ("run leaves something", "tests", f"{kind} bytecode", True)))
