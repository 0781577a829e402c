"""What reviewers are told, and what they can open."""

import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import Project
from sample import BASE, BUGGY, CHANGE, FIXED, SOURCE, finding, reproduction

from demur.core.pin import ChangedFile
from demur.panel.packages import lock_summary
from demur.stacks.common.declared import Package

SKIPPED = "".join(f"\n\n@pytest.mark.skip(reason='no till')\ndef test_till_{n}():\n    pass\n" for n in range(90))


def ticket(project, criterion, intro=""):
    return project.outside("ticket.md", f"# Shipping\n\n{intro}\n\n## Acceptance criteria\n- {criterion}\n")


def test_a_reviewer_knows_what_demur_knows(tmp_path):
    key = "ghp_" + "Zq3xK9mP2vL7wR4tY8uB1nC6dF5gH0jS2aE9"
    manifest = "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['pytest']\n"
    old = {"pyproject.toml": manifest, "test_till.py": f"import pytest\n{SKIPPED}", "CLAUDE.md": f"Use {key}\n"}
    project = Project(tmp_path, BASE | old)
    project.commit({"shop.py": BUGGY, "CLAUDE.md": "Be brief.\n"})
    project.reviewer("openai")
    project.review("--contract", ticket(project, "Shipping is priced", "Orders of exactly fifty are our commonest."))
    prompt, given = (project.calls()[0][key] for key in ("prompt", "given"))
    assert "exactly fifty are our commonest" in prompt and "shop.py: 7\n" in prompt
    assert "test_till_0 skipped: no till" in prompt and "test_till_89" not in prompt
    assert "`.demur/blind.txt`" in prompt and "test_till_89 skipped" in given[".demur/blind.txt"]
    assert (given[".demur/base/shop.py"], given[".demur/base/CLAUDE.md.inert"]) == (SOURCE, "Use [secret]\n")
    assert key not in json.dumps(given) and "+def shipping" in given[".demur/change.diff"]
    site = Path(pytest.__file__).resolve().parents[1]
    assert f"pytest {pytest.__version__} {site}" in given[".demur/packages.txt"].splitlines()
    assert len(prompt) < 16_000


def test_no_seat_is_paid_to_read_an_empty_diff(tmp_path):
    project = Project(tmp_path, {"uv.lock": uv(("tax", "1.0", "pypi"))}, "true")
    project.reviewer("openai")
    project.commit({"font.woff": b"\0"})
    outcome = project.review("--tier", "M")
    assert outcome["status"] == "passed" and "not_evaluated" in outcome.notes and not project.calls()
    project.commit({"uv.lock": uv(("tax", "2.0", "pypi"))})
    project.review()
    assert project.calls() and all("upgraded tax from 1.0 to 2.0" in call["prompt"] for call in project.calls())
    assert '+version = "2.0"' in project.calls()[0]["given"][".demur/change.diff"]


@pytest.mark.slow
def test_a_later_round_is_blind_first_and_then_sees_what_it_answers(bare):
    bare.commit(CHANGE | {"README.md": "Shipping is free from 50.\n"})
    bare.reviewer("openai", findings=[finding(title="ZEBRA-FINDING", reproduction=reproduction())])
    bare.review("--contract", ticket(bare, "The README explains shipping"))
    before = len(bare.calls())
    bare.commit({"shop.py": FIXED})
    bare.reviewer("openai")
    bare.review()
    bare.review()
    calls = {(call["request"]["seat"], call["request"]["pass"]): call for call in bare.calls()[before:]}
    assert calls.keys() == {("R1", 1), ("R2", 1), ("R1", 2), ("R2", 2)} and len(bare.calls()) == before + 4
    for (_, number), call in calls.items():
        for news in ("ZEBRA-FINDING", "-    return 0 if amount > 50"):
            assert (news in call["prompt"] + "".join(call["given"].values())) == (number == 2)
    assert "README.md" in calls["R1", 1]["request"]["files"] and calls["R2", 1]["request"]["files"] == ["shop.py"]


def uv(*packages):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://{}.example" }}\n\n'
    return "".join(entry.format(*package) for package in packages)


def tarball(name, version, host):
    return f"https://{host}.example/{name}/-/{name}-{version}.tgz"


def npm(*packages):
    entries = {f"node_modules/{each[0]}": {"version": each[1], "resolved": tarball(*each)} for each in packages}
    return json.dumps({"packages": entries})


def yarn(*packages):
    return "".join(f'{n}@^1:\n  version "{v}"\n  resolved "{tarball(n, v, h)}#abc"\n\n' for n, v, h in packages)


def pnpm(*packages):
    entries = (f"  {n}@{v}:\n    resolution: {{tarball: {tarball(n, v, h)}}}\n\n" for n, v, h in packages)
    return f"packages:\n\n{''.join(entries)}"


def cargo(*packages):
    return "".join(
        f'[[package]]\nname = "{n}"\nversion = "{v}"\nsource = "https://{h}.example"\n' for n, v, h in packages
    )


def bundler(*packages):
    return "".join(f"GEM\n  remote: https://{h}.example\n  specs:\n    {n} ({v})\n\n" for n, v, h in packages)


def composer(*packages):
    entries = [{"name": n, "version": v, "source": {"url": f"https://{h}.example"}} for n, v, h in packages]
    return json.dumps({"packages": entries})


def summary(name, old, new, diff=""):
    change = SimpleNamespace(text={"old": old, "new": new}.get, diffs={name: diff})
    return lock_summary(change, ChangedFile(name, "modified", "lock", old_blob="old", blob="new")).splitlines()[1:]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "lock"),
    [
        ("uv.lock", uv),
        ("web/package-lock.json", npm),
        ("yarn.lock", yarn),
        ("pnpm-lock.yaml", pnpm),
        ("Cargo.lock", cargo),
        ("Gemfile.lock", bundler),
        ("composer.lock", composer),
    ],
)
def test_a_lock_files_summary(name, lock, ending):
    old = lock(*((each, "1.9.0", "usual") for each in ("same", "up", "down", "gone", "moved")))
    kept = ("same", "1.9.0", "usual"), ("up", "1.10.0", "usual"), ("down", "1.2.0", "usual")
    new = lock(*kept, ("moved", "1.9.0", "other"), ("new", "3.0.0", "usual"))
    assert summary(name, old, new.replace("\n", ending)) == [
        "hosts that it did not name before: other.example",
        "moved moved from https://usual.example to https://other.example",
        "added new 3.0.0 from https://usual.example",
        "downgraded down from 1.9.0 to 1.2.0",
        "upgraded up from 1.9.0 to 1.10.0",
        "removed gone 1.9.0",
    ]


@pytest.mark.parametrize(
    ("name", "entry", "line"),
    [
        ("go.sum", "a.io/b v{0} h1:x\na.io/b v{0}/go.mod h1:y\n", "upgraded a.io/b from v1.0.0 to v2.0.0"),
        ("gradle.lockfile", "io.a:b:{}=compileClasspath\n", "upgraded io.a:b from 1.0.0 to 2.0.0"),
        ("flake.lock", "{}", "+its diff"),
    ],
)
def test_a_lock_file_that_names_no_sources(name, entry, line):
    assert summary(name, entry.format("1.0.0"), entry.format("2.0.0"), "+its diff\n") == [line]


@pytest.mark.parametrize(
    ("stack", "name", "version", "marker", "source"),
    [
        (
            "python",
            "tax",
            "1.0",
            "lib/python3.12/site-packages/tax-1.0.dist-info/RECORD",
            "lib/python3.12/site-packages",
        ),
        ("node", "@a/tax", "1.0", "@a/tax/package.json", "@a/tax"),
        ("go", "a.io/Tax", "v1.0.0", "a.io/!tax@v1.0.0/go.mod", "a.io/!tax@v1.0.0"),
        ("rust", "tax", "1.0.0", "src/index-1a/tax-1.0.0/Cargo.toml", "src/index-1a/tax-1.0.0"),
        ("ruby", "tax", "1.0", "3.3.0/gems/tax-1.0/tax.rb", "3.3.0/gems/tax-1.0"),
        ("php", "a/tax", "1.0", "a/tax/composer.json", "a/tax"),
    ],
)
def test_where_a_packages_source_is(tmp_path, stack, name, version, marker, source):
    (tmp_path / marker).parent.mkdir(parents=True)
    (tmp_path / marker).write_text(json.dumps({"version": version}))
    package, stack = Package(name, version), import_module(f"demur.stacks.{stack}").STACK
    locked = [package, Package("..", ""), Package("/", "*"), Package("*", "*")]
    assert list(stack.installed(tmp_path, locked)) == [(package, tmp_path / source)]
