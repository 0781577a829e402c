"""Ruby: Bundler and system gems; Minitest, test-unit and RSpec."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from demur.core.runs import JUNIT
from demur.stacks import kind_of
from demur.stacks.common.declared import Package
from demur.stacks.common.environment import Environment, Folder, Place, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project
from demur.stacks.common.runner import RunPlan, Selection
from demur.stacks.common.stack import Commands, Files, Signs, Stack
from demur.stacks.ruby import report

_STARTS_RUBY = r"(^|[;&|(] *)(\w+=\S* +)*(bundle exec +)?(\S*/)?(ruby|rake|rspec|rails)(\s|$)"
_RUNS_TESTS = r"\brake( (test|spec|default))?$|\brspec\b|\brails test\b"
_NO_BUNDLE = "Bundler has not installed this Gemfile, so the installed gems are used"
_LOCK = "Gemfile.lock"
_VENDORED = "vendor/bundle"
_SETTINGS = ("BUNDLE_PATH", "BUNDLE_WITH", "BUNDLE_WITHOUT", "BUNDLE_ONLY", "BUNDLE_FORCE_RUBY_PLATFORM")
_SETTING = r"""(?m)^(BUNDLE_\w+): *["']?([^"'\n]*)"""
_REGISTRY = (
    r"""(?m)(?:^\s*remote: (?=\w+[:@])|\b(?:source|git|github|gist|bitbucket)\b[\s(:=>]*["'])"""
    r"""([^\s"']+?)/?(?:["']| *$)"""
)
_RAKEFILES = ("Rakefile", "rakefile", "Rakefile.rb")
_TEST_FILE = (
    r"^(tests?|specs?)/(.*/)?((test|spec|tc)_(?!helper)[^/]*|[^/]*_(test|spec))\.rb$|^[^/]*(test|spec)[^/]*\.rb$"
)
_NOT_TESTS = r"cop|standard|lint|style|format|yard|doc|steep|rbs|sorbet|reek|audit|spell|coverage|install|release"
# Where the versions do not fit, the real Bundler runs and says what it lacks.
_SYSTEM_GEMS = f"""[ -f Gemfile.lock ] || bundle check >/dev/null 2>&1 || ! ruby ~/.versions.rb || {{
echo '{_NO_BUNDLE}.'; bundle() {{ shift; "$@"; }}; }}
"""
_DEFAULT = r"""\btask[ (]+:?["']?default["']?\s*(?::|=>)\s*(%[iIwW][\[(][^\])]*|\[[^\]]*|[^\n#]*)"""
_DEFAULT_BLOCK = r"""(?ms)^task[ (]+:?["']?default["']?\)? do$(.*?)^end"""
_STOCK_TASK = r"""(?m)RSpec::Core::RakeTask\.new[ (]*:?["']?(\w*)["']?\)?\s*$"""
_TASKS = {
    "test": r"""TestTask\.(new|create)(?![ (]*[:"'])|(TestTask\.\w+|task)[ (]+:?["']?test\b(?!:\w)""",
    "spec": r"""RSpec::Core::RakeTask\.new(?![ (]*[:"'])|(Task\.\w+|task)[ (]+:?["']?spec\b(?!:\w)""",
}


class Ruby(Stack):
    name = "ruby"
    programs = "ruby|bundle|rake|rspec|rails"
    suites = ("rspec",)
    linters = r"rubocop(?!.* -[aA]\b)|standardrb"
    files = Files(
        source="rb erb rake",
        manifests=("Gemfile",),
        config=r"^(gem|rake)file\b \.gemspec$",
        tests=r"(^|/)spec/.*\.rb$",
        runner_settings=r"(^|/)\.rspec$",
        generated="rb",
        interpreters={"rb": "ruby"},
        preparations={"migrate": {"config/database.yml": "RAILS_ENV=test bundle exec rake db:migrate"}},
    )
    toolchain = Toolchain(
        parts={"specifications": "specifications gems extensions bundler plugins"},
        managers={"RBENV_ROOT": ".rbenv"},
        prefixes=("GEM_HOME",),
        active=("GEM_HOME",),
        variables=("RBENV_VERSION", "ASDF_RUBY_VERSION", "GEM_PATH"),
        # Never the folders above these, which hold the key that publishes gems.
        stores={".gem/ruby": (), ".local/share/gem/ruby": ("XDG_DATA_HOME/gem/ruby",)},
        package_stores=(".gem/ruby", ".local/share/gem/ruby"),
        system=("/var/lib/gems", "/Library/Ruby/Gems"),
        installs=("ruby/*/specifications", "gems/*/specifications", "lib/ruby/gems/*/specifications"),
        always={"BUNDLE_SILENCE_ROOT_WARNING": "1"},  # it would stand before the cause of a failure
        registry_variables=r"BUNDLE_(MIRROR__\w+|SSL_CA_CERT)",
    )
    signs = Signs(
        missing=r"cannot load such file -- (\w[\w-]*)",
        not_downloaded=r"Bundler::(GemNotFound|GitError)|^Could not find (gem '|\S+-\d.* in )|is not yet checked out"
        rf"|^{_NO_BUNDLE}(?s:.*)(LoadError:\s+cannot load such file -- \w|-- \w\S* \(LoadError\)$"
        r"|(rake|rspec): (command )?not found$|Don't know how to build task)",
        caveat=r"^The tests run (with the installed .+)",
        cut_short=r"^rake stopped before .+",
        heading=r"RSpec::\S+:$",
        in_set_up=r"\.rb:\d+:in [`'](\S+#)?(before_)?setup'",
        frames=r"^\s*(?:# |from )?\S+:\d+:in .*",
        exception=r"^\s*Errno::\w+\b(?!\.)",
    )

    def commands(self, project: Project) -> Commands:
        if _is_ruby(project) and (command := _test_command(project)):
            yield "tests", command

    def plan(self, command: str, locator: Locator, only: Selection) -> RunPlan | None:
        if JUNIT in command or not re.search(_STARTS_RUBY, command):
            return None
        project = Project.at(locator, locator.cwd)
        texts = project.text("Gemfile", *_helpers(project), *project.having(_TEST_FILE)[:3])
        is_due = re.search(_RUNS_TESTS, command) and re.search(r"(?i)minitest|rspec|test[/-]unit", texts)
        may_lack_bundle = command.startswith("bundle exec ") and command.count("bundle") == 1
        script = _SYSTEM_GEMS + command if may_lack_bundle and not project.has(_LOCK) else command
        return RunPlan(script, report.read, {"TEST_REPORT_FILE": JUNIT}, is_optional=not is_due)

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        if not _is_ruby(project):
            return Environment()
        found = _gems(project, places) if project.has("Gemfile") else Environment()
        scripts = {f"~/.{name}": Path(__file__).with_name(name).read_text() for name in ("report.rb", "versions.rb")}
        return replace(found, env=found.env | scripts | {"RUBYOPT": "-r{home}/.report.rb"})

    def locked(self, name: str, text: str) -> Iterator[Package]:
        for section in text.split("\n\n") if name == _LOCK else ():
            source = " ".join(re.findall(r"(?m)^  (?:remote|revision): (.+)", section))
            for gem, version in re.findall(r"(?m)^    (\S+) \((\S+)\)$", section):
                yield Package(gem, version, source)

    def place_of(self, package: Package) -> str:
        return f"*/gems/{package.name}-{package.version}"

    def recipe(self, project: Project) -> Recipe | None:
        """A Gemfile is code, so Bundler cannot download without running the project's. Gems are compiled offline."""
        if not project.has("Gemfile"):
            return None
        inputs = project.having(rf"^({_LOCK}|Gemfile|\.ruby-version)$|\.gemspec$")
        bundle = f"BUNDLE_PATH={_VENDORED} BUNDLE_CACHE_PATH=.downloaded bundle"
        return Recipe(
            tuple(map(project.path, inputs)),
            download_running_code=f"{bundle} cache --no-install",
            needs_checkout=True,  # most gemspecs ask git for their files
            build=f"{bundle} install --local",
            registries=tuple(sorted(set(re.findall(_REGISTRY, project.text("Gemfile", _LOCK))))),
            leftovers=(project.path(".downloaded"), "~/.bundle", ".git"),
        )


def _gems(project: Project, places: Sequence[Place]) -> Environment:
    """The gems of the first place where Bundler has been used. Bundler itself checks them against the lock file."""
    for place in places:
        settings, lock = _settings(project, place), place.text(project.path(_LOCK))
        path = settings.pop("BUNDLE_PATH", _VENDORED)
        if path.startswith(("/", "~/")) and not place.is_made:
            gems = folder if (folder := Path(path).expanduser() / "ruby").is_dir() else None
        else:
            gems = place.folder(project.path(f"{path}/ruby")) if ".." not in path and path[:1] != "/" else None
        if not gems and not lock:
            continue
        folders = (Folder("~/.bundled/ruby", gems),) if gems else ()
        env = settings | ({"BUNDLE_PATH": "{home}/.bundled"} if gems else {})
        if project.has(_LOCK) or not lock:
            return Environment(folders=folders, env=env)
        # Libraries ignore their lock file, but it still says which versions the developer runs.
        return Environment(folders=folders, env=env | {f"~/{_LOCK}": lock}, generate=f'cp "$HOME/{_LOCK}" .')
    return Environment()


def _settings(project: Project, place: Place) -> dict[str, str]:
    """Bundler's settings for where gems are and which are wanted. It keeps logins in the same files."""
    local = dict(re.findall(_SETTING, place.text(project.path(".bundle/config"))))
    own = {} if place.is_made else dict(re.findall(_SETTING, read_file(place.home / ".bundle/config"))) | os.environ
    return {name: source[name] for source in (own, local) for name in _SETTINGS if source.get(name)}


def _is_ruby(project: Project) -> bool:
    return any(name.endswith((".rb", "Rakefile", "Gemfile")) for name in project.files)


def _test_command(project: Project) -> str | None:
    # A folder with a Gemfile or Rakefile of its own is a vendored tool, or a suite apart.
    apart = tuple(f"{posixpath.dirname(path)}/" for path in project.having(r"(?i)/(Gem|Rake)file$"))
    tests = [path for path in project.having(_TEST_FILE) if not path.startswith(apart)]
    has_source = any(kind_of(path) != "test" for path in project.having(r"\.rb$|^(Gem|[Rr]ake)file$"))
    if not has_source and all(path.count("/") > 1 for path in tests):
        return None  # they came with a vendored test framework
    rakefile = re.sub(r"(?m)^\s*#.*", "", project.text(*_RAKEFILES, *project.having(r"^(rakelib|tasks)/.*\.rake$")))
    uses_rspec = any(path.endswith("_spec.rb") for path in tests) and (
        project.has(".rspec") or not re.search("minitest|test/unit", project.text(*_helpers(project), *tests[:3]))
    )
    if project.has("config/application.rb") and project.has("bin/rails"):
        command = "rspec" if uses_rspec else "ruby bin/rails test" if tests else None
    elif tasks := _tasks(rakefile):
        tasks = ["compile"] * ("ExtensionTask" in rakefile and "compile" not in tasks) + tasks
        # The stock task adds nothing to RSpec, and the Rakefile may load tools that are not installed.
        stock = [name or "spec" for name in re.findall(_STOCK_TASK, rakefile)]
        is_extended = re.search(rf"""task[ (]+:?["']?{re.escape(tasks[0])}\b|Task\[""", rakefile)
        command = "rspec" if tasks == stock and not is_extended else shlex.join(["rake", *tasks])
    elif uses_rspec:
        command = "rspec"
    else:
        command = _loading(tests) if tests else None
    return f"bundle exec {command}" if command and project.has("Gemfile") else command


def _helpers(project: Project) -> list[str]:
    return project.having(r"^(tests?|specs?)/[^/]*helper\.rb$")


def _tasks(rakefile: str) -> list[str]:
    """What the default task runs, less linters and documents, if tests are among it; else the task for tests."""
    defaults = (re.sub(r"^%\w|\b(do|if|unless)\b.*", "", text) for text in re.findall(_DEFAULT, rakefile))
    names = dict.fromkeys(name for text in defaults for name in re.findall(r"\w+(?:[:-]\w+)*", text))
    wanted = [name for name in names if not re.search(_NOT_TESTS, name)]
    if any(re.search(r"test|(?<!gem)spec", name) for name in wanted):
        return wanted
    block = "".join(re.findall(_DEFAULT_BLOCK, rakefile))
    if re.search(r"test|(?<!gem)spec", block) and not re.search(_NOT_TESTS, block):  # it may run each file alone
        return ["default"]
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


STACK = Ruby()
