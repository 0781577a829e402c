"""Go: modules, workspaces and `go test`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from demur.repo import unconfined
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import TestRunner, Tests, names_of
from demur.stacks.common.scripts import lines_running
from demur.stacks.common.stack import Commands, Files, Signs, Stack
from demur.stacks.go import modules, report

_BUILD_FLAGS = r"""(?<= )--?(?:race|trimpath|tags[= ](?:[\w,.]+|"[\w,. ]+"|'[\w,. ]+'))(?!\S)"""
# A test that imports all that the project does, since `go test` also vets every package behind it.
_PRECOMPILE = r"""
list() { go list -e -buildvcs=false "$@"; }
imports='{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}'
used=$(list "$@" -f "$imports" $(list -m -f '{{.Path}}/...'))
if list "$@" -deps -f '{{.Error}}' $used | grep GOPROXY=off; then exit 1; fi
found=$(list "$@" -f '{{if and .Dir (not .Incomplete)}}{{.Dir}}/ {{.ImportPath}}{{end}}' testing $used)
cd "$(list -m -f '{{.Dir}}' | head -n 1)"
keep_manifests
echo "$found" | grep -vF "$top/" | awk 'BEGIN { print "package all" } { print "import _ \"" $NF "\"" }' > all_test.go
go test "$@" -count=1 -exec=true .
"""


def _select(tests: Tests, _: Locator) -> list[str]:
    names = names_of(tests, r"\w+")
    return names and ["-run", f"^({'|'.join(names)})$"]


class Go(Stack):
    name = "go"
    programs = "go|gotestsum"
    own_name = modules.OWN_NAME
    runners = (TestRunner("go", r"go test(?!\S)", report.read, _select, report=lambda command: ["-json"], prints=True),)
    files = Files(
        source="go",
        manifests=("go.mod",),
        locks=r"^go(\.work)?\.sum$",
        config=r"\.(mod|work)$",
        test_imports=r"""['"]testing['"]""",
        runner_settings=r"(^|/)go\.(work|env)$",
    )
    toolchain = Toolchain(
        parts={"pkg/tool": "pkg src go.env VERSION"},
        prefixes=("GOROOT",),
        stores={"go/pkg/mod": ("GOMODCACHE", "GOPATH/pkg/mod")},
        registry_variables="GO(PROXY|SUMDB|NOSUMDB|PRIVATE)",
        registry_files=(".netrc",),
        always={"GOCACHE": "{home}/.cache/go-build"},  # on macOS too
        offline={"GOPROXY": "off"},
    )
    signs = Signs(
        missing=r"no required module provides package ([^\s;]+)|go: downloading (\S+)"
        r"|missing go.sum entry for module providing package (\S+)",
        # Go's own lines, plain or as its JSON for a build. What a test prints is in a line of another form.
        not_downloaded=r'^(?:go: |\t|[^\s"]+\.go:\d+:\d+: |\{"ImportPath":).*module lookup disabled by GOPROXY=off'
        r"|^go: download go\S+ for \S+ toolchain not available"
        r'|^(?:go: |[^\s"]+\.go:\d+:\d+: |\{"ImportPath":).*/pkg/mod/cache\S*: (?:read-only file|permission denied)',
        cut_short="^panic: .*",
    )

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        from demur.stacks.go.imports import imported

        return imported(path, locator)

    def commands(self, project: Project) -> Commands:
        if project.has("go.mod"):
            if project.having(r"_test\.go$"):
                yield "tests", " ".join(["go test", *_own_flags(project), "./..."])
            yield "lint", "go vet ./..."

    def workspace(self, project: Project) -> Project:
        workspace = modules.workspace_of(project)
        return workspace if workspace and project.folder in modules.used_by(workspace) else project

    def needs(self, project: Project) -> list[str]:
        """A workspace's modules import each other without requiring each other."""
        return modules.used_by(self.workspace(project))

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        return Environment(env=modules.variables(project) if project.has("go.mod") or project.has("go.work") else {})

    def recipe(self, project: Project) -> Recipe | None:
        return modules.recipe(project)

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        if not (any(map(project.has, modules.MANIFESTS)) and re.search(r"\b(go +test|gotestsum|make)\b", command)):
            return None
        flags = shlex.join(shlex.split(" ".join(re.findall(_BUILD_FLAGS, command))))
        compilers = (Path(unconfined.which("go") or "/").resolve(),)
        return Precompiled(
            (*modules.MANIFESTS, "modules.txt"), f"set -- {flags}{_PRECOMPILE}", "~/.cache/go-build", compilers
        )


def _own_flags(project: Project) -> list[str]:
    """Those of the project's first run of all its tests. Tags for tests that need services are left out."""
    line = next((line for line in lines_running(project, "go test") if "./..." in line), "")
    flags = re.findall(_BUILD_FLAGS, line)
    unwanted = "integration|e2e|acceptance" + ("" if unconfined.which("cc") else "|race")
    return [flag for flag in flags if not re.search(unwanted, flag)]


STACK = Go()
