"""No program outside the sandbox loads a file of the change. Each planted file only leaves a mark."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PYTHON, Project
from sample import BASE, CHANGE

from demur.core.errors import UsageError
from demur.panel.backends.launchers import loads_from_its_folder
from demur.repo.commits import merged_tree
from demur.repo.git import Repository

REVIEWER = Path(__file__).parents[1] / "reviewer.py"
slow = pytest.mark.slow


@pytest.fixture
def mark(tmp_path):
    mark = tmp_path / "mark"
    yield mark
    assert not mark.exists(), "a file of the change was loaded"


def python(mark):
    return f"open({str(mark)!r}, 'w').close()\n"


def shell(mark):
    return f"#!/bin/sh\n: > {mark}\n"


def program(project, name, text):
    path = project.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    project.env["PATH"] = f"{path.parent}{os.pathsep}{project.env['PATH']}"
    return str(path)


def review_with(project, *command, **options):
    """The scripted reviewer's arguments follow the command."""
    project.reviewer("openai")
    project.policy["reviewers.openai"]["command"][:2] = command
    project.policy["tests"]["command"] = "true"
    outcome = project.review(**options)
    assert [seat["status"] for seat in outcome["seats"] if seat["status"] != "complete"] == [], outcome["objections"]
    return project.calls()[0]


def test_a_module_of_the_change_does_not_stand_in_for_the_reviewer(bare, mark):
    bare.env |= {"PYTHONPATH": str(REVIEWER.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    bare.commit({"reviewer.py": python(mark)})
    call = review_with(bare, sys.executable, "-m", "reviewer")
    (file,) = call["request"]["files"]
    assert file.endswith("/snapshot/reviewer.py") and str(Path(file).parent) in call["prompt"]


def test_a_script_outside_works_in_the_snapshot_and_so_does_what_it_starts(bare, mark):
    bare.outside("helper.py", f"exec(open({str(REVIEWER)!r}).read())")
    script = "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'helper', *sys.argv[1:]])"
    shim = program(bare, "python3", f'[ -e .python-version ] && : > {mark}\nexec {PYTHON} "$@"')
    wrapper = program(bare, "review", f'test -f helper.py && exec {shim} {bare.outside("review.py", script)} "$@"')
    bare.env["PYTHONPATH"] = str(bare.folder)
    bare.commit({"helper.py": python(mark), ".python-version": "3\n"})
    call = review_with(bare, wrapper)
    assert "helper.py" in call["request"]["files"] and set(call["request"]["files"]) <= set(call["visible"])


@pytest.mark.parametrize(
    ("line", "loads"),
    [
        *((line, True) for line in ("make review", "/usr/bin/env npx reviewer", "A=1 uv run /opt/r.py", "./review")),
        *(
            (line, True)
            for line in ("python3 -B -m reviewer", "node review.js", "sh -c cat | tools/review", ". env.sh")
        ),
        *((line, False) for line in ("/opt/review.py", "node /opt/review.js", "python3 -u /opt/r.py make go")),
        *(
            (line, False)
            for line in ("sh -c llm -m gpt-5 | jq .", 'sh -c exec python3 "$HOME/r.py"', "python3 -c pass")
        ),
    ],
)
def test_commands_that_would_load_from_their_folder_are_told_from_others(line, loads):
    assert loads_from_its_folder(line.split()) == loads


@pytest.mark.parametrize("folder", [".", "{root}"])
def test_a_script_in_the_repository_imports_the_bases_neighbours(tmp_path, mark, folder):
    project = Project(tmp_path, BASE | {"tools/review.py": "import work\n", "tools/work.py": REVIEWER.read_text()})
    project.commit({"tools/work.py": python(mark)})
    review_with(project, sys.executable, f"{folder.format(root=project.root)}/tools/review.py")


@slow
@pytest.mark.parametrize("runner", ["make", "npm", "node"])
def test_a_runner_reads_the_bases_files(tmp_path, mark, runner):
    if not shutil.which(runner):
        pytest.skip(f"needs {runner}")

    def files(line):
        return {
            "make": {"Makefile": f"review:\n\t@{line}\n"},
            "npm": {"package.json": json.dumps({"scripts": {"review": line}})},
            "node": {"review.js": f"require('child_process').execSync({json.dumps(line)}, {{stdio: 'inherit'}})"},
        }[runner]

    start = {"make": "make review", "npm": "npm run --offline --silent review", "node": "node review.js"}[runner]
    honest = f"{PYTHON} {REVIEWER} openai {tmp_path}/openai.json {tmp_path}/calls.jsonl"
    project = Project(tmp_path, BASE | files(honest))
    project.env["npm_config_update_notifier"] = "false"
    project.commit(files(f"touch {mark}"))
    review_with(project, program(project, "wrapper", f"exec {start}"))


@pytest.mark.parametrize("folder", ["tools", "{root}/tools"])
def test_search_paths_do_not_lead_into_the_change(bare, mark, folder):
    bare.commit({"tools/git.sh": shell(mark), "tools/json.py": python(mark), "tools/click.py": python(mark)})
    shutil.copy(bare.root / "tools/git.sh", bare.root / "tools/git")
    folder = folder.format(root=bare.root)
    bare.env |= {"PATH": f"{folder}{os.pathsep}{bare.env['PATH']}", "PYTHONPATH": folder}
    review_with(bare, sys.executable, str(REVIEWER))
    assert "broke" not in bare.run("hook", "stop").stdout


@slow
def test_an_editable_install_does_not_lead_into_the_change(bare, mark):
    venv = bare.folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "shop.pth").write_text(f"{bare.root}\n")
    bare.commit({"sitecustomize.py": python(mark), "msvcrt.py": python(mark)})
    review_with(bare, f"{venv}/bin/python", bare.outside("review.py", f"import subprocess\n{REVIEWER.read_text()}"))


def test_demur_as_a_module_imports_nothing_of_the_change(bare, mark):
    bare.commit({"click.py": python(mark), "fnmatch.py": python(mark)})
    subprocess.run([sys.executable, "-m", "demur", "--help"], cwd=bare.root, env=bare.env, check=True)


def test_an_agent_cli_starts_without_the_changes_launch_files(bare):
    checks = '[ -e .tool-versions -o -e package.json -o -n "$NODE_OPTIONS" ] && exit 7'
    program(bare, "codex", f"{checks}\n[ -e shop.py ] && exit 8\necho ChatGPT")
    bare.env["NODE_OPTIONS"] = "--require ./first.js"
    bare.commit({".tool-versions": "nodejs path:./node\n", "package.json": "{}"})
    bare.policy |= {"reviewers.gpt": {"backend": "codex"}, "tests": {"command": "true"}}
    assert "exited with 8" in json.dumps(bare.review()["objections"])


@pytest.mark.parametrize("folder", [".", "{root}"])
def test_an_agent_cli_is_not_started_through_a_script_of_the_change(bare, mark, folder):
    bare.commit({"wrap.sh": shell(mark)})
    bare.policy |= {
        "reviewers.gpt": {"backend": "codex", "command": ["sh", f"{folder.format(root=bare.root)}/wrap.sh"]}
    }
    bare.env["CODEX_API_KEY"] = "made-up"
    done = bare.run("review", "--base", "main", "--author", "anthropic", "--test-command", "true")
    assert done.returncode == 3 and "wrap.sh" in done.stdout


def test_a_ticket_provider_runs_nothing_of_the_checkout(bare, mark):
    sidecar = {"version": 1, "match": ["(?P<id>T-1)"], "command": ["fetch.sh"]}
    bare.write({"bin/fetch.sh": shell(mark)})
    providers = bare.folder / "home/.config/demur/providers"
    providers.mkdir(parents=True)
    (providers / "mine.json").write_text(json.dumps(sidecar))
    bare.env["PATH"] += f"{os.pathsep}{bare.root}/bin"
    assert "cannot start fetch.sh" in bare.run("build", "T-1").stderr


@pytest.mark.parametrize("command", ["./upper.sh", "{root}/upper.sh", f"{PYTHON} -m upper"])
def test_a_filter_of_the_project_is_the_default_branchs(tmp_path, mark, command):
    upper = {"upper.sh": "#!/bin/sh\ntr a-z A-Z\n", "upper.py": "print(input().upper())\n"}
    project = Project(tmp_path, BASE | upper | {".gitattributes": "*.txt filter=upper\n", "a.txt": "OLD\n"})
    project.git("config", "filter.upper.clean", command.format(root=project.root))
    project.write({"upper.sh": shell(mark), "upper.py": python(mark), "a.txt": "new\n"})
    tree = project.check("--no-run")["pin"]["tree"]
    assert project.git("show", f"{tree}:a.txt") == "NEW"
    assert "broke" not in project.run("hook", "stop").stdout


def test_a_filter_that_is_installed_in_the_checkout_is_passed_over(tmp_path, mark):
    project = Project(tmp_path, BASE | {".gitattributes": "*.txt filter=strip\n", ".gitignore": ".venv\n"})
    project.git("config", "filter.strip.clean", f'"{project.root}/.venv/bin/strip.sh" -t')
    project.git("config", "filter.strip.required", "true")
    project.write({".venv/bin/strip.sh": shell(mark), "a.txt": "new\n"})
    assert project.git("show", f"{project.check('--no-run')['pin']['tree']}:a.txt") == "new"


@slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_git_lfs_still_stores_a_pointer(bare):
    bare.git("lfs", "install", "--local", "--skip-repo")
    bare.write({".gitattributes": "*.bin filter=lfs\n", "a.bin": "large"})
    pointer = bare.git("show", f"{bare.check('--no-run')['pin']['tree']}:a.bin")
    assert pointer.startswith("version ") and list((bare.root / ".git/lfs/objects").glob("*/*/*"))


def test_an_included_file_of_the_change_defines_no_filter(tmp_path, mark):
    settings = '[filter "own"]\nclean = {}\n'
    project = Project(tmp_path, BASE | {".gitconfig": settings.format("tr a-z A-Z")})
    project.git("config", "include.path", "../.gitconfig")
    project.write(
        {".gitconfig": settings.format(f"touch {mark}"), ".gitattributes": "*.txt filter=own\n", "a.txt": "a"}
    )
    assert project.git("show", f"{project.check('--no-run')['pin']['tree']}:a.txt") == "A"


def test_a_nested_repository_runs_no_filter(bare, mark):
    nested = Project(bare.root / "nested", {"a.txt": "old\n"})
    bare.commit(CHANGE)
    nested.commit({"b.txt": "b\n"})
    nested.git("config", "filter.own.clean", f"touch {mark}")
    nested.write({".gitattributes": "* filter=own\n", "a.txt": "new\n"})
    tree = bare.check("--no-run")["pin"]["tree"]
    assert bare.git("rev-parse", f"{tree}:nested/repo") == nested.git("rev-parse", "HEAD")
    assert "broke" not in bare.run("hook", "stop").stdout


def test_a_merge_driver_and_an_ssh_command_are_the_default_branchs(tmp_path, mark):
    ran = tmp_path / "ran"
    project = Project(tmp_path, {"own.sh": f"#!/bin/sh\necho >> {ran}\n", ".gitattributes": "a merge=own\n", "a": "0"})
    project.commit({"a": "1"})
    project.git("checkout", "-q", "-b", "other", "main")
    project.commit({"a": "2", "own.sh": shell(mark)})
    for key, value in {"merge.own.driver": "./own.sh", "core.sshCommand": "./own.sh", "ssh.variant": "simple"}.items():
        project.git("config", key, value)
    with Repository(project.root) as repository:
        assert merged_tree(repository, "work", "other")
        with pytest.raises(UsageError, match="git ls-remote"):  # the script stands in for ssh, and connects to nothing
            repository.run(*repository.apart(), "ls-remote", "localhost:project")
    assert ran.read_text() == "\n\n"
