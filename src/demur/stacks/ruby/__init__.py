"""Ruby: Bundler and system gems; Minitest, test-unit and RSpec."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from demur.core.runs import JUNIT
from demur.stacks.common.environment import Environment, Place, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Plan, Tests
from demur.stacks.common.stack import Commands, Files, Signs, Stack
from demur.stacks.ruby import gems, report
from demur.stacks.ruby.commands import TEST_FILE, helpers_of, test_command

_STARTS_RUBY = r"(^|[;&|(] *)(\w+=\S* +)*(bundle exec +)?(\S*/)?(ruby|rake|rspec|rails)(\s|$)"
_RUNS_TESTS = r"\brake( (test|spec))?$|\brspec\b|\brails test\b"
_NO_BUNDLE = "Bundler has not installed this Gemfile, so the installed gems are used"
_SYSTEM_GEMS = f"""[ -f Gemfile.lock ] || bundle check >/dev/null 2>&1 || {{
echo '{_NO_BUNDLE}.'; bundle() {{ shift; "$@"; }}; }}
"""


class Ruby(Stack):
    name = "ruby"
    programs = "ruby|bundle|rake|rspec|rails"
    suites = ("rspec",)
    files = Files(
        source="rb erb rake",
        manifests=("Gemfile",),
        config=r"^(gem|rake)file\b \.gemspec$",
        tests=r"(^|/)spec/.*\.rb$",
        runner_settings=r"(^|/)\.rspec$",
    )
    toolchain = Toolchain(
        parts={"specifications": "specifications gems extensions bundler plugins"},
        managers={"RBENV_ROOT": ".rbenv"},
        prefixes=("GEM_HOME",),
        active=("GEM_HOME",),
        variables=("RBENV_VERSION", "ASDF_RUBY_VERSION", "GEM_PATH"),
        # Never the folders above these, which hold the key that publishes gems.
        stores={".gem/ruby": (), ".local/share/gem/ruby": ("XDG_DATA_HOME/gem/ruby",)},
        system=("/var/lib/gems", "/Library/Ruby/Gems"),
        installs=("ruby/*/specifications", "gems/*/specifications", "lib/ruby/gems/*/specifications"),
        registry_variables=r"BUNDLE_(MIRROR__\w+|SSL_CA_CERT)",
    )
    signs = Signs(
        missing=r"cannot load such file -- (\w[\w-]*)",
        not_downloaded=r"Bundler::(GemNotFound|GitError)|^Could not find (gem '|\S+-\d.* in )|is not yet checked out"
        rf"|^{_NO_BUNDLE}(?s:.*)(LoadError:\s+cannot load such file -- \w|-- \w\S* \(LoadError\)$"
        r"|(rake|rspec): (command )?not found$)",
        cut_short=r"^rake stopped before \S+",
        in_set_up=r"\.rb:\d+:in [`'](\S+#)?(before_)?setup'",
    )

    def commands(self, project: Project) -> Commands:
        if _is_ruby(project) and (command := test_command(project)):
            yield "tests", command

    def plan(self, command: str, locator: Locator, only: Tests) -> Plan | None:
        if JUNIT in command or not re.search(_STARTS_RUBY, command):
            return None
        project = Project.at(locator, locator.cwd)
        texts = project.text("Gemfile", *helpers_of(project), *project.having(TEST_FILE)[:3])
        is_due = re.search(_RUNS_TESTS, command) and re.search(r"(?i)minitest|rspec|test[/-]unit", texts)
        may_lack_bundle = command.startswith("bundle exec ") and command.count("bundle") == 1
        script = _SYSTEM_GEMS + command if may_lack_bundle and not project.has(gems.LOCK) else command
        return Plan(script, report.read, {"TEST_REPORT_FILE": JUNIT}, is_optional=not is_due)

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        if not _is_ruby(project):
            return Environment()
        found = gems.environment(project, places) if project.has("Gemfile") else Environment()
        hook = {"~/.report.rb": Path(__file__).with_name("report.rb").read_text(), "RUBYOPT": "-r{home}/.report.rb"}
        return replace(found, env=found.env | hook)

    def recipe(self, project: Project) -> Recipe | None:
        return gems.recipe(project) if project.has("Gemfile") else None


def _is_ruby(project: Project) -> bool:
    return any(name.endswith((".rb", "Rakefile", "Gemfile")) for name in project.files)


STACK = Ruby()
