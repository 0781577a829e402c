"""C and C++, Ruby, and projects that have only a test target: their commands, and real runs of them."""

import hashlib
import json
import random
import shlex
import subprocess
import tarfile
from contextlib import suppress

import pytest
from harness import Project
from projects import edit, serving, write

from demur.core.pin import Tree
from demur.experiments.checks.detection import detect
from demur.stacks.c.reports import meson as meson_log
from demur.stacks.common.junit import markup_of
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Sources
from demur.stacks.other import reports as printed
from demur.stacks.ruby.report import read as ruby_report

JOBS = '-j "$(getconf _NPROCESSORS_ONLN)"'
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(shop C)\n"
CTEST = "enable_testing()\nadd_test(NAME a COMMAND a)\n"


class Files(dict):
    def modes(self, tree):
        return dict.fromkeys(self, "100644")

    def text(self, tree, path):
        return self[path]


def cmake(flags="", source=".", build="build", tested=None):
    return f"cmake -S {source} -B {build}{flags} && cmake --build {build} {JOBS} && (cd {tested or build} && ctest)"


def workflow(*steps):
    runs = "".join(f"      - run: {step}\n" for step in steps)
    return {".github/workflows/ci.yml": f"jobs:\n  a:\n    steps:\n{runs}", "README.md": ""}


def options(*names):
    return CMAKE + "".join(f'option({name} "" OFF)\n' for name in names) + CTEST


PRESETS = {
    "configurePresets": [{"name": "base", "cacheVariables": {"SHOP_TAX": True}}, {"name": "dev", "inherits": "base"}],
    "testPresets": [{"name": "dev", "configurePreset": "dev"}],
}
COMMANDS = [
    ({"CMakeLists.txt": CMAKE + CTEST, "Makefile": "test:\n\tctest\n", "build/a.sh": ""}, cmake(build="_build")),
    (
        {"CMakeLists.txt": options("SHOP_BuildTests", "SHOP_CUDA_TEST", "SHOP_MODULE_TEST", "NO_TESTS", "SHOP_DOCS")},
        cmake(" -DSHOP_BuildTests=ON"),
    ),
    (
        {"CMakeLists.txt": options("TAX", "ZIP", "ASAN", "ONCE") + "if(ZIP)\nfind_package(ZLIB)\nendif()\n"}
        | workflow("cmake -DTAX=ON -DZIP=ON -DASAN=ON -DONCE=ON .", "cmake -DTAX=ON -DZIP=ON -DASAN=ON ."),
        cmake(" -DTAX=ON"),
    ),
    ({"CMakeLists.txt": options("SHOP_TAX"), "CMakePresets.json": json.dumps(PRESETS)}, cmake(" -DSHOP_TAX=TRUE")),
    ({"CMakeLists.txt": CMAKE, "test/CMakeLists.txt": CMAKE + CTEST}, cmake(source="test")),
    ({"CMakeLists.txt": CMAKE + CTEST, "test/CMakeLists.txt": CMAKE + "find_package(shop)\n" + CTEST}, cmake()),
    ({"CMakeLists.txt": CMAKE + "add_subdirectory(test)", "test/CMakeLists.txt": CTEST}, cmake(tested="build/test")),
    ({"CMakeLists.txt": CMAKE + "# add_test(a a)", "extern/zip/CMakeLists.txt": CMAKE + CTEST}, None),
    ({"CMakeLists.txt": CMAKE + CTEST, "test/gtest-1.8/CMakeLists.txt": options("gtest_build_tests")}, cmake()),
    (
        {
            "CMakeLists.txt": f"{CMAKE}add_executable(A_TESTS a.c)\n"
            "set_target_properties(A_TESTS PROPERTIES OUTPUT_NAME b)"
        },
        f"cmake -S . -B build && cmake --build build {JOBS} "
        '&& "$(find build . -type f -name b -perm -u+x | head -n 1)"',
    ),
    ({"CMakeLists.txt": CMAKE + CTEST, "test/write_tests.sh": ""} | workflow("bazel test //..."), cmake()),
    ({"deps/zip/CMakeLists.txt": CMAKE + CTEST}, None),
    ({"CMakeLists.txt": CMAKE + "pybind11_add_module(a a.cpp)\n" + CTEST}, None),
    (
        {"meson.build": "project('a')\ntest('a', a)\n", "meson.options": "option('tests', type: 'feature')\n"},
        "meson setup build -Dtests=enabled && meson compile -C build && meson test -C build",
    ),
    ({"Gemfile": "", "Rakefile": "task default: %i[compile test rubocop]\n"}, "bundle exec rake compile test"),
    ({"Rakefile": "Rake::TestTask.new do |t|\nend\ntask :default => :build\n"}, "rake test"),
    ({"Rakefile": "RSpec::Core::RakeTask.new(:test)\ntask default: %i[rubocop test]\n"}, "rspec"),
    ({"Rakefile": "RSpec::Core::RakeTask.new\ntask spec: :generate\n"}, "rake spec"),
    ({"Rakefile": "Rake::TestTask.new\ntask :default do\n  Rake::Task[:test].execute\nend\n"}, "rake default"),
    ({"Gemfile": "", "Rakefile": "RSpec::Core::RakeTask.new(:spec)\ntask default: :spec\n"}, "bundle exec rspec"),
    (
        {"Gemfile": "", "bin/rails": "", "config/application.rb": "", "test/a_test.rb": ""},
        "bundle exec ruby bin/rails test",
    ),
    ({"tests/unity/auto/a.rb": "", "tests/unity/test/spec/a_spec.rb": ""}, None),
    ({"Gemfile": "gem 'jekyll'\n", "Rakefile": "task :default => :site\n"}, None),
    ({"Makefile": "check:\n\t./run\n", "test/e2e/Gemfile": "", "test/e2e/a_test.rb": ""}, "make check"),
    ({"Makefile": "shop: shop.c\n\t$(CC) -o $@ $<\ntest:\n\t./test.sh\n"}, "make && make test"),
    ({"Makefile": "test: test.c\n\t$(CC) -o $@ $<\n"}, "make test && ./test"),
    ({"Makefile": "a-test: a.c\n\t$(CC) -o a-test a.c\ntest-all:\n\t./deploy\n"}, "make a-test && ./a-test"),
    ({"test/shop.bats": "", "test/bats/test/own.bats": ""}, "bats test"),
    ({"test/shop.bats": ""} | workflow("git clone https://example.org/b.git bats", "bats/bin/bats test"), "bats test"),
    (
        workflow("CC='gcc -g' cmake .", "./run_tests.sh"),
        f"bash -e -o pipefail -c {shlex.quote('''CC='gcc -g' cmake .''')} && ./run_tests.sh",
    ),
    ({"Makefile": "all:\n\ttrue\n", "test/Makefile": "check: a\n\t./a\n"}, "cd test && make check"),
    ({"Makefile.in": "check: a\n\t./a\n", "configure": ""}, "./configure && make check"),
    ({"Makefile": "test := 1\n.PHONY: test\n"}, None),
    ({"justfile": "test *args='':\n    ./run {{args}}\n"}, "just test"),
    ({"Makefile": "smoke: smoke.c\n\t$(CC) -o $@ $^\n\t./$@\nsmoke-deploy:\n\t./a\n"}, "make smoke"),
    ({"Makefile": "test:\n\tdocker run a\ntest-local:\n\t./run\n"}, "make test-local"),
    ({"tests/run.sh": "#!/usr/bin/env bash\n", "Makefile": "a: a.o\n"}, "make && bash tests/run.sh"),
    (
        {"README.md": "## Testing\n\n```sh\n$ cc -DTEST a.c && ./a.out  # run\nok\n$ ./benchmarks\n```\n"},
        "bash -e -o pipefail -c 'cc -DTEST a.c && ./a.out'",
    ),
    ({"README.md": "## Test it\n```\nopen index.html\n```\n"}, None),
    ({"test/test.lua": 'loadfile("../a.lua")'}, "cd test && lua test.lua"),
    ({"shop.h": "", "test/CMakeLists.txt": CMAKE + CTEST}, cmake(source="test")),
    (
        {"package.json": '{"scripts": {"test": "./all-tests.sh"}}', "all-tests.sh": ""}
        | workflow("./all-tests.sh zsh"),
        "npm test",
    ),
    ({".gitlab-ci.yml": "a:\n  variables: {CC: tcc}\n  script: ./run_tests.sh\n"}, "./run_tests.sh"),
    ({"Makefile": "test:\n\tpython3 a_test.py 9\n", "a_test.py": "run(sys.argv[1])\n"}, "make test"),
    ({"t/a.t": "", "dist.ini": ""}, "prove -lrv t"),
    (
        workflow("sudo apt-get install a", "mix deps.get", "mix compile", "mix test", "make docs"),
        "mix compile && mix test",
    ),
    (workflow("shellcheck tests/a.sh", "test -f a", "./deploy.sh"), None),
    (
        {".github/workflows/ci.yml": "jobs: [", ".gitlab-ci.yml": "unit:\n  script:\n    - ./run_tests.sh\n"},
        "./run_tests.sh",
    ),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("files", "command"), COMMANDS)
def test_the_command(files, command, ending):
    sources = Sources(Files({name: text.replace("\n", ending) for name, text in files.items()}), Tree("0"))
    assert [check.command for check in detect(sources, ["tests"])] == ([command] if command else [])


C = {"shop.c": "int total(int n) { return n * 3; }\n"}
MAIN = "int total(int n);\nint main(void) { return total(2) != 6; }\n"
RUBY = {"lib/shop.rb": "def total(n)\n  n * 3\nend\n"}
SHELL = {"shop.sh": "echo $(($1 * 3))\n"}
TAP = """echo 1..3; echo 'ok 1 - starts'; echo 'not ok 2 - old'
if [ $(sh shop.sh 2) = 6 ]; then echo 'ok 3 - total'; else echo 'not ok 3 - total'; fi; exit 1
"""
EXITS = {"tests/run.sh": "#!/bin/sh\ntest $(sh shop.sh 2) = 6\n"}
MINITEST = """require "minitest/autorun"
require "shop"
class ShopTest < Minitest::Test
  def test_total; assert_equal 6, total(2); end
  def test_old; flunk; end
  def test_later; skip; end
end
describe("a shop") { it("opens") { assert true } }
"""
RAKEFILE = 'require "rake/testtask"\nRake::TestTask.new { |t| t.pattern = "test/*_test.rb" }\ntask default: :test\n'
LINTER = 'require "reek/rake/task"\nReek::Rake::Task.new { |task| task.verbose = true }\n'  # which is not installed
# Each project, and the counts of passed tests and of old failures; None where only the exit code is known.
RUNS = {
    "make": (SHELL | EXITS | {"Makefile": "test:\n\t./tests/run.sh\n"}, None),
    "make and TAP": (SHELL | {"Makefile": "test:\n\tsh tests/run.sh\n", "tests/run.sh": TAP}, (2, 1)),
    "make, which exits with 0 whatever it prints": (
        SHELL
        | {
            "Makefile": "test:\n\t@sh tests/run.sh\n",
            "tests/run.sh": "echo FAIL: old $$; echo 0 FAILED; [ $(sh shop.sh 2) = 6 ] || echo total - FAIL\n",
        },
        None,
    ),
    "just": (SHELL | EXITS | {"justfile": "test:\n    ./tests/run.sh\n"}, None),
    "CI and JUnit": (
        SHELL
        | workflow("./run_tests.sh")
        | {
            "run_tests.sh": "#!/bin/sh\n[ $(sh shop.sh 2) = 6 ] || bad='<failure/>'\n"
            "echo \"<testsuite><testcase name='total'>$bad</testcase></testsuite>\" > junit.xml\n"
        },
        (1, 0),
    ),
    "automake": (
        SHELL
        | EXITS
        | {
            "configure.ac": "AC_INIT(shop,1)\nAM_INIT_AUTOMAKE(foreign)\nAC_CONFIG_FILES(Makefile)\nAC_OUTPUT\n",
            "Makefile.am": "TESTS = tests/old.sh tests/run.sh\n",
            "tests/old.sh": "#!/bin/sh\nexit 1\n",
        },
        (1, 1),
    ),
    "MakeMaker": (
        {
            "lib/Shop.pm": "sub total { $_[0] * 3 }\n1;\n",
            "Makefile.PL": "use ExtUtils::MakeMaker;\nWriteMakefile(NAME => 'Shop');\n",
            "t/shop.t": "use Test::More;\nuse Shop;\nok 1;\nok 0, 'old';\nis total(2), 6, 'total';\ndone_testing;\n",
        },
        (2, 1),
    ),
    "CTest": (
        C
        | {
            "tests/total.c": MAIN,
            "CMakeLists.txt": f'{CMAKE}option(SHOP_TESTS "" OFF)\nif(SHOP_TESTS)\nenable_testing()\n'
            "add_executable(total tests/total.c shop.c)\nadd_test(total total)\nadd_test(old false)\n"
            "add_test(later false)\nset_tests_properties(later PROPERTIES DISABLED ON)\nendif()\n",
        },
        (1, 1),
    ),
    "GoogleTest": (
        C
        | {
            "tests/shop.cc": '#include <gtest/gtest.h>\n#include "../shop.c"\nTEST(Shop, Opens) {}\n'
            "TEST(Shop, Old) { FAIL(); }\nTEST(Shop, Total) { EXPECT_EQ(total(2), 6); }\n",
            "CMakeLists.txt": CMAKE.replace(" C)", " CXX)") + "enable_testing()\nadd_executable(unit tests/shop.cc)\n"
            "target_link_libraries(unit gtest_main gtest pthread)\nadd_test(unit unit)\n",
        },
        (2, 1),
    ),
    "Meson": (
        C
        | {
            "tests/total.c": MAIN,
            "meson.build": "project('shop', 'c')\ntest('total', executable('total', 'tests/total.c', 'shop.c'))\n"
            "test('old', find_program('false'))\n",
        },
        (1, 1),
    ),
    "Minitest": (RUBY | {"Rakefile": LINTER + RAKEFILE, "test/shop_test.rb": MINITEST}, (2, 1)),
    "test-unit": (
        RUBY
        | {
            "test/test_shop.rb": 'require "test/unit"\nrequire "shop"\nclass ShopTest < Test::Unit::TestCase\n'
            "def test_total; assert_equal 6, total(2); end\ndef test_old; flunk; end\ndef test_later; omit; end\nend\n"
        },
        (1, 1),
    ),
    "RSpec": (
        RUBY
        | {
            "Gemfile": 'gem "rspec"\n',
            "spec/shop_spec.rb": 'require "shop"\nRSpec.describe "a shop" do\nit { expect(total(2)).to eq 6 }\n'
            'it("is old") { expect(1).to eq 2 }\nit "waits"\nend\n',
        },
        (1, 1),
    ),
}


@pytest.mark.parametrize(
    "runner", [pytest.param(name, marks=() if name.startswith("make") else pytest.mark.slow) for name in RUNS]
)
def test_a_harmless_edit_passes_and_a_bug_fails(tmp_path, runner):
    files, counts = RUNS[runner]
    project = Project(tmp_path, files)
    outcome = edit(project, files, "* 3", "* (2 + 1)")
    assert outcome["status"] == "passed", outcome["objections"]
    check = outcome["checks"][-1]  # beside an old failure, the steps before the tests are listed too
    assert (None if check["by_exit_code"] else (check["passed"], check["already_failing"])) == counts
    assert edit(project, files, "* 3", "* 4").codes == {"tests_failed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "new"), [("CTest", "*"), ("Minitest", "* 3 + exit!(0)")], ids=["does not compile", "exits early"]
)
def test_a_change_that_keeps_tests_from_running_fails(tmp_path, runner, new):
    files, _ = RUNS[runner]
    assert edit(Project(tmp_path, files), files, "* 3", new).codes == {"tests_failed"}


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "test:\n\tsh tests/old.sh\n\t$(SHELL) tests/run.sh\n"},
        workflow("chmod +x run_tests.sh", "./run_tests.sh") | {"run_tests.sh": "#!/bin/sh\nfalse && tests/run.sh\n"},
        pytest.param(
            {
                "Rakefile": f'{RAKEFILE}task(:shell_test) {{ sh "tests/run.sh" }}\ntask default: :shell_test\n',
                "test/shop_test.rb": MINITEST.replace('require "shop"', "def total(n) = 6"),
            },
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {
                "Rakefile": 'task :default do\n  ruby "test/shop_test.rb"\n  sh "tests/run.sh"\nend\n',
                "test/shop_test.rb": MINITEST.replace('require "shop"', "def total(n) = 6"),
            },
            marks=pytest.mark.slow,
        ),
    ],
    ids=["make", "two steps", "rake", "rake's block"],
)
def test_an_old_failure_does_not_hide_a_later_step(tmp_path, files):
    files = files | SHELL | EXITS | {"tests/old.sh": "echo 1..2; echo ok 1; echo not ok 2; exit 1\n"}
    assert edit(Project(tmp_path, files), SHELL, "* 3", "* 4").codes == {"tests_not_run"}


@pytest.mark.parametrize(
    ("before", "after", "codes"),
    [
        ("echo FAIL: tax", "echo FAIL: total", {"tests_failed"}),
        ("echo Test 3 failed", "echo Test 2 failed", {"tests_failed"}),
        ("echo 7 passed, 1 failed", "echo 6 passed, 2 failed", {"tests_failed"}),
        ("echo 6 passed, 2 failed", "echo 7 passed, 1 failed", set()),
        ("echo FAIL: took $(date +%N)", "echo FAIL: took $(date +%N)", set()),
    ],
)
def test_printed_failures_are_compared_one_by_one(tmp_path, before, after, codes):
    script = f"if [ $(sh shop.sh 2) = 6 ]; then {before}; else {after}; fi\n"
    files = SHELL | {"Makefile": "test:\n\t@sh tests/run.sh\n", "tests/run.sh": script}
    assert edit(Project(tmp_path, files), files, "* 3", "* 4").codes == codes


def test_a_failure_that_prints_a_million_lines_still_fails(tmp_path):
    files = SHELL | EXITS | {"Makefile": "test:\n\ttests/run.sh || { yes | head -n 1100000; false; }\n"}
    assert edit(Project(tmp_path, files), files, "* 3", "* 4").codes == {"tests_failed"}


def test_a_runner_behind_make_gives_its_results(tmp_path):
    files = SHELL | {"Makefile": "RUN = prove\ntest:\n\t@$(RUN) -v -e sh a.t\n", "a.t": TAP}
    assert edit(Project(tmp_path, files), files, "* 3", "* (3)")["checks"][0]["passed"] == 2


PRINTED = """\
1: [ RUN      ] Shop.Old
1: [  FAILED  ] Shop.Old (0 ms)
1: [ RUN      ] Shop.Crashes
1/3 Test #1: unit .............Subprocess aborted***Exception:   0.01 sec
2/3 Test #2: unbuilt ..........***Not Run   0.00 sec
3/3 Test #3: a name ...........   Passed    0.00 sec
"""


def test_a_program_that_crashed_or_was_not_built_saw_nothing():
    cases = printed.read(PRINTED, Locator(Files(), Tree("0"), "."))
    assert {case.id: case.status for case in cases} == {
        "unit::Shop::Old": "failed",
        "unit::Shop::Crashes": "unloadable",
        "unbuilt": "unloadable",
        "a name": "passed",
    }


def test_ctest_behind_make_keeps_what_a_failing_test_said():
    text = "1/2 Test #1: a ...***Failed 0.01 sec\n6 != 8\n\n    Start 2: b\n2/2 Test #2: b ...***Failed 0.01 sec\n"
    cases = printed.read(f"{text}7 != 9\n\n0% tests passed\n", Locator(Files(), Tree("0"), "."))
    assert [case.message for case in cases] == ["6 != 8", "7 != 9"]


@pytest.mark.parametrize("read", [printed.read, meson_log, ruby_report])
def test_any_output_is_read_or_refused(read):
    lines = [*PRINTED.splitlines(), "Testsuite summary", "FAIL: a.test 1 - b", "====", "", "t/a.t .. ", "1..2", "ok"]
    lines += ["not ok 1", "Files=1, Tests=2", "c3RhcnQ=", "cGFzc2Vk    ", '{"name": "a", "result": "OK"}', "<testsuite"]
    chance, statuses = random.Random(1), set()
    for _ in range(500):
        text = "\n".join(
            line[: chance.choice([99, 99, 99, 9])] for line in chance.choices(lines, k=chance.randrange(9))
        )
        with suppress(ValueError):
            statuses |= {case.status for case in read(text, Locator(Files(), Tree("0"), "."))}
    assert "passed" in statuses


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["cmake", "meson"])
def test_sources_that_the_build_fetches_are_downloaded(tmp_path, tool):
    library = {
        "CMakeLists.txt": "add_test(NAME tax COMMAND true)\n",
        "meson.build": "project('tax')\ntest('tax', find_program('true'))\n",
    }
    write(tmp_path / "tax-1", library)
    with tarfile.open(archive := tmp_path / "tax.tar", "w") as tar:
        tar.add(tmp_path / "tax-1", "tax-1")
    with serving(tmp_path) as url:
        files = {
            "cmake": {
                "CMakeLists.txt": f"{CMAKE.replace(' C)', ' NONE)')}enable_testing()\ninclude(FetchContent)\n"
                f"FetchContent_Declare(Tax URL {url}/tax.tar)\nFetchContent_MakeAvailable(Tax)\nadd_test(shop true)\n"
            },
            "meson": {
                "meson.build": "project('shop')\nsubproject('tax')\ntest('shop', find_program('true'))\n",
                "subprojects/tax.wrap": f"[wrap-file]\ndirectory = tax-1\nsource_url = {url}/tax.tar\n"
                f"source_filename = tax.tar\nsource_hash = {hashlib.sha256(archive.read_bytes()).hexdigest()}\n",
            },
        }[tool] | C
        outcome = edit(Project(tmp_path / "shop", files), files, "* 3", "* (3)")
    assert (outcome["status"], outcome["checks"][0]["passed"]) == ("passed", 2), outcome["objections"]


INDEX = """require "zlib"
spec = Gem::Specification.new("tax", "1.0") { |s| s.summary, s.authors, s.files = "a", ["a"], ["lib/tax.rb"] }
require "rubygems/package"
File.rename(Gem::Package.build(spec), "gems/tax-1.0.gem")
File.binwrite("specs.4.8.gz", Zlib.gzip(Marshal.dump([["tax", spec.version, "ruby"]])))
File.binwrite("prerelease_specs.4.8.gz", Zlib.gzip(Marshal.dump([])))
File.binwrite("quick/Marshal.4.8/tax-1.0.gemspec.rz", Zlib.deflate(Marshal.dump(spec)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["nowhere", "vendor/bundle", "for the user"])
def test_gems_are_found_or_else_installed(tmp_path, installed):
    write(gems := tmp_path / "gems", {"lib/tax.rb": "RATE = 1\n", "gems/.keep": "", "quick/Marshal.4.8/.keep": ""})
    subprocess.run(["ruby", "-e", INDEX], cwd=gems, check=True, capture_output=True)
    with serving(gems) as url:
        files = RUBY | {
            ".gitignore": "vendor/\n.bundle/\nGemfile.lock\n",
            "Gemfile": f'source "{url}"\ngem "tax"\n',
            "test/shop_test.rb": 'require "tax"\nrequire "shop"\nexit total(2) * RATE == 6\n',
        }
        project = Project(tmp_path / "shop", files)
        install = {
            "vendor/bundle": "bundle config set --local path vendor/bundle && bundle install",
            "for the user": f"gem install --local --user-install --no-document {gems}/gems/tax-1.0.gem",
        }
        if installed in install:
            subprocess.run(install[installed], shell=True, cwd=project.root, env=project.env, check=True)
            (gems / "gems/tax-1.0.gem").unlink()
        outcome = edit(project, files, "* 3", "* (3)")
    assert outcome["status"] == "passed", outcome["objections"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "status", "code"),
    [("development", "passed", "other_packages"), ("runtime", "incomplete", "tests_not_run")],
)
def test_an_installed_gem_outside_the_range_that_is_asked_for(tmp_path, kind, status, code):
    files = RUBY | {
        "Gemfile": "gemspec\n",
        "shop.gemspec": 'Gem::Specification.new("shop", "1") { |s| s.summary, s.authors = "a", ["a"]\n'
        f's.add_{kind}_dependency "minitest", "~> 1.0" }}',
        "test/shop_test.rb": 'require "shop"\nexit total(2) == 6\n',
    }
    outcome = edit(Project(tmp_path, files), files, "* 3", "* (3)")
    said = str(outcome["objections"])
    assert outcome["status"] == status and code in said and "minitest" in said and "~> 1.0" in said, said


def test_markup_that_a_test_prints_is_not_the_reports():
    printed = "<?xml?><testsuite><!-- <![CDATA[ --><a/><system-out><![CDATA[<br/><br/>]]></system-out></testsuite>"
    assert markup_of(printed) == "<<testsuite><<a/><system-out><</system-out></testsuite>"
    assert markup_of("[INFO] <br/>") == ""


@pytest.mark.parametrize(("plan", "last"), [(2, "passed"), (3, "error")])
def test_a_script_may_number_its_tests_loosely_but_must_run_them_all(plan, last):
    cases = printed.read(f"ok 2 - a\nok 3 - b\n1..{plan}\n", Locator(Files(), Tree("0"), "."))
    assert cases[-1].status == last
