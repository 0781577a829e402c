import pytest
from changes import needs
from harness import PYTHON, Project
from runs import KINDS, run_once, runs_of

from demur.core.runs import Run, RunJob
from demur.repo.masking import learn
from demur.sandbox.threads import side_by_side

UNIQUE = "od -An -N8 -tx8 /dev/urandom"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"a.txt": "one\n", "web/old.xml": "old", ".gitignore": "node_modules\ngen\n"})


@pytest.fixture(params=KINDS)
def run(request, project):
    with runs_of(project, request.param, memory_mb=100) as run:
        yield run


def test_runs_the_edited_tree_and_leaves_the_checkout_alone(run, project):
    done = run("cat a.txt; echo x > a.txt; touch new; pwd >&2; exit 3", {"a.txt": "two\n"})
    assert (done.exit_code, done.output, done.problem) == (3, f"two\n{project.root}\n", None)
    assert project.git("status", "--porcelain") == ""
    assert not list(run.opened.scratch.glob("*/home"))


def test_reports_are_the_plain_files_that_the_command_wrote(run, project):
    private = project.outside("private.xml", "private")
    command = (
        f"printf j > $OUT; printf n > new.xml; mkfifo fifo.xml; ln -s {private} link.xml; ln -s {project.folder} up"
    )
    done = run(command, cwd="web", env={"OUT": "{junit}"}, collect=("*.xml", "up/*.xml"))
    assert done.reports == {"{junit}": "j", "new.xml": "n"}
    assert run(f"ln -s {private} {{junit}}").reports == run("mkfifo {junit}").reports == {}


def test_output_is_short_plain_and_masked(run):
    learn(["made-up-value"])
    done = run(r"printf '\033[31mfirst\033[0m made-up-value\n'; seq 50000; echo made-up-value > {junit}")
    assert done.output.startswith("first [secret]\n") and done.output.endswith("\n50000\n")
    assert len(done.output) < 20_100 and done.reports == {"{junit}": "[secret]\n"}


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        ({"command": "yes"}, "printed more"),
        ({"command": "dd if=/dev/zero of=/dev/null bs=200M"}, "memory"),
        ({"command": "dd if=/dev/zero of={junit} bs=1 count=1 seek=299999999; sleep 99"}, "larger"),
        ({"command": "yes | head -n 1000001 > {junit}"}, "1,000,000 lines"),
        ({"command": "yes '<a/><a/>' | head -n 500001 > {junit}"}, "1,000,000 tags"),
        ({"command": "yes '{},{},' | head -n 500001 > {junit}"}, "1,000,000 objects"),
        (
            {"command": '(echo "<a"; yes \'a="" b = ""\' | head -n 500001 | tr -d "\\n") > {junit}'},
            "1,000,000 attributes",
        ),
        ({"command": "true", "cwd": "absent"}, "could not start"),
        ({"command": "true", "cwd": "../.."}, "outside"),
        ({"command": "true\0"}, "NUL"),
        ({"command": "true", "edits": {"../out": "x"}}, "leave the snapshot"),
    ],
)
def test_what_a_job_does_wrong_is_its_problem(run, job, problem):
    done = run(**job)
    assert done.exit_code is None and problem in done.problem and done.seconds < 60  # its timeout


@pytest.mark.slow
def test_a_run_that_prints_much_keeps_its_exit_code_and_results(run):
    done = run("echo first; head -c 40000000 /dev/zero; echo last; exit 3")
    assert done.exit_code == 3 and done.output.startswith("first") and done.output.endswith("last\n")
    assert "[39,98" in done.output
    noise = "yes $(printf %0999d 0) | head -n 65000"
    for first, last in (("<failure>", "</failure>"), ("ok 1", "not ok 2")):
        report = run(f"(echo '{first}'; {noise}; echo '{last}'; seq 99) >{{junit}} 2>&1").reports["{junit}"]
        assert report.startswith(first) and "[64,940 lines left out]" in report and f"\n{last}\n" in report


def test_timeout(run):
    done = run("echo begun; sleep 60 & sleep 60", timeout=1)
    assert (done.timed_out, done.exit_code, done.output) == (True, None, "begun\n")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_kept_run_is_recalled_until_its_inputs_change(project, kind, monkeypatch):
    def steps(**job):
        with runs_of(project, kind, {"carry": ["gen"]}, env=["DATABASE"]) as run:
            run("true", **job)
            return len(run.steps)

    assert [steps(keep=False), steps(), steps(), steps(attempt=2)] == [1, 1, 0, 1]
    for files in ({"node_modules/a/index.js": ""}, {"node_modules/b/index.js": ""}, {"gen/x": "1"}, {"gen/x": "22"}):
        project.write(files)
        assert [steps(), steps()] == [1, 0]
    project.write({"node_modules/.cache/x": ""})
    assert steps() == 0
    monkeypatch.setenv("DATABASE", "other")
    assert [steps(), steps(cwd="absent"), steps(cwd="absent")] == [1, 1, 1]


def test_identical_jobs_run_once(run):
    assert len({done.output for done in side_by_side(lambda _: run(UNIQUE, keep=False), range(4))}) == 1
    assert run.steps == ["run"]


def test_runs_that_could_meet_take_turns(project):
    command = f"mkdir {project.folder}/port && sleep 0.3 && rmdir {project.folder}/port"
    with runs_of(project, "none") as run:
        assert [done.exit_code for done in side_by_side(lambda name: run(f"{command} # {name}"), "ab")] == [0, 0]


@needs("go")
def test_runs_that_lack_a_download_together_each_get_the_next_environment(tmp_path):
    project = Project(tmp_path, {"go.mod": "module shop\n\ngo 1.20\n\nrequire example.com/absent v1.0.0\n"})
    with runs_of(project, "none") as run:
        runner, job = run.opened.runner, RunJob(run.opened.change.head, "go test", 60)
        chosen, lacking = runner.environments(job), Run(1, "go: module lookup disabled by GOPROXY=off")
        assert all(runner._environments.has_another(job, chosen, lacking) for _ in range(3))


@pytest.mark.parametrize("kind", KINDS)
def test_environment_holds_only_what_the_policy_names(project, kind, monkeypatch):
    for name in ("DATABASE", "SHOP_LOGIN", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "it's set")
    done = run_once(project, kind, 'echo "$DATABASE|$SHOP_LOGIN|$HTTPS_PROXY"; touch ~/x', env=["DATABASE"])
    assert (done.exit_code, done.output) == (0, "it's set||\n")


def test_committed_bytecode_does_not_stand_in_for_source(run):
    assert run("ls __pycache__", {"__pycache__/a.cpython-311.pyc": "old", "__pycache__/kept": "x"}).output == "kept\n"


@pytest.mark.parametrize("kind", KINDS)
def test_a_suite_of_many_processes_compiles_once_where_nothing_can_leak(project, kind):
    done = run_once(project, kind, "python3 -c 'import price' && ls", {"price.py": ""})
    assert (done.exit_code, "__pycache__" in done.output) == (0, kind != "none")


def test_fallback_points_any_python_at_the_snapshot(project):
    project.commit({"src/shop.py": "PRICE = 1"})
    command = f'PYTHONPATH="$PYTHONPATH:{project.root}/src" {PYTHON} -c "import shop; print(shop.PRICE)"'
    assert run_once(project, "none", command, {"src/shop.py": "PRICE = 2"}).output == "2\n"


@pytest.mark.parametrize(
    ("test", "value"),
    [
        ("", "true"),
        ('skipif(os.environ.get("CI"))', ""),
        ("if (process.env.CI) skip()", ""),
        ('"CI" in os.environ', ""),
    ],
)
def test_ci_is_not_set_for_tests_that_could_skip_because_of_it(tmp_path, monkeypatch, test, value):
    monkeypatch.delenv("CI", raising=False)
    assert run_once(Project(tmp_path, {"tests/shop.py": test}), "none", "echo $CI").output == f"{value}\n"
