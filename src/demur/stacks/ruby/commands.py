"""The command that runs a Ruby project's tests."""

import posixpath
import re
import shlex

from demur.stacks import kind_of
from demur.stacks.common.project import Project

_RAKEFILES = ("Rakefile", "rakefile", "Rakefile.rb")
TEST_FILE = (
    r"^(tests?|specs?)/(.*/)?((test|spec|tc)_(?!helper)[^/]*|[^/]*_(test|spec))\.rb$|^[^/]*(test|spec)[^/]*\.rb$"
)
_NOT_TESTS = r"cop|standard|lint|style|format|yard|doc|steep|rbs|sorbet|reek|audit|spell|coverage|install|release"
_DEFAULT = r"""\btask[ (]+:?["']?default["']?\s*(?::|=>)\s*(%[iIwW][\[(][^\])]*|\[[^\]]*|[^\n#]*)"""
_TASKS = {
    "test": r"""TestTask\.(new|create)(?![ (]*[:"'])|(TestTask\.\w+|task)[ (]+:?["']?test\b(?!:\w)""",
    "spec": r"""RSpec::Core::RakeTask\.new(?![ (]*[:"'])|(Task\.\w+|task)[ (]+:?["']?spec\b(?!:\w)""",
}


def test_command(project: Project) -> str | None:
    # A folder with a Gemfile or Rakefile of its own is a vendored tool, or a suite apart.
    apart = tuple(f"{posixpath.dirname(path)}/" for path in project.having(r"(?i)/(Gem|Rake)file$"))
    tests = [path for path in project.having(TEST_FILE) if not path.startswith(apart)]
    has_source = any(kind_of(path) != "test" for path in project.having(r"\.rb$|^(Gem|[Rr]ake)file$"))
    if not has_source and all(path.count("/") > 1 for path in tests):
        return None  # they came with a vendored test framework
    rakefile = re.sub(r"(?m)^\s*#.*", "", project.text(*_RAKEFILES, *project.having(r"^(rakelib|tasks)/.*\.rake$")))
    uses_rspec = any(path.endswith("_spec.rb") for path in tests) and (
        project.has(".rspec") or not re.search("minitest|test/unit", project.text(*helpers_of(project), *tests[:3]))
    )
    if project.has("config/application.rb") and project.has("bin/rails"):
        command = "rspec" if uses_rspec else "ruby bin/rails test" if tests else None
    elif tasks := _tasks(rakefile):
        tasks = ["compile"] * ("ExtensionTask" in rakefile and "compile" not in tasks) + tasks
        # The stock task adds nothing to RSpec, and the Rakefile may load tools that are not installed.
        is_stock = re.search(r"(?m)RSpec::Core::RakeTask\.new[ (]*(:spec)?\)?\s*$", rakefile)
        is_alone = tasks == ["spec"] and not re.search(r"task[ (]+:?spec\b|Task\[", rakefile)
        command = "rspec" if is_stock and is_alone else shlex.join(["rake", *tasks])
    elif uses_rspec:
        command = "rspec"
    else:
        command = _loading(tests) if tests else None
    return f"bundle exec {command}" if command and project.has("Gemfile") else command


def helpers_of(project: Project) -> list[str]:
    return project.having(r"^(tests?|specs?)/[^/]*helper\.rb$")


def _tasks(rakefile: str) -> list[str]:
    """What the default task runs, less linters and documents, if tests are among it; else the task for tests."""
    defaults = (re.sub(r"^%\w|\b(do|if|unless)\b.*", "", text) for text in re.findall(_DEFAULT, rakefile))
    names = dict.fromkeys(name for text in defaults for name in re.findall(r"\w+(?:[:-]\w+)*", text))
    wanted = [name for name in names if not re.search(_NOT_TESTS, name)]
    if any(re.search(r"test|(?<!gem)spec", name) for name in wanted):
        return wanted
    return [name for name, pattern in _TASKS.items() if re.search(pattern, rakefile)][:1]


def _loading(tests: list[str]) -> str:
    """A command that loads the test files by pattern, so that a new one is loaded too."""
    folders = sorted({path.partition("/")[0] if "/" in path else "." for path in tests})
    globs = (
        "*{test,spec}*.rb" if folder == "." else f"{folder}/**/{{test_*,spec_*,tc_*,*_test,*_spec}}.rb"
        for folder in folders
        if re.fullmatch(r"[\w.-]+", folder)
    )
    script = f'Dir[*%w[{" ".join(globs)}]].sort.uniq.each {{ |file| require "./#{{file}}" }}'
    return shlex.join(["ruby", "-Ilib", *(f"-I{folder}" for folder in folders), "-e", script])
