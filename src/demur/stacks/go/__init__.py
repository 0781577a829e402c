"""Go: modules, workspaces and `go test`."""

import os
import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from demur.core.rules.paths import is_within
from demur.stacks.common.declared import Package
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Selection, TestRunner, names_of
from demur.stacks.common.stack import Commands, Files, LeftOut, Signs, Stack
from demur.stacks.common.targets import Targets
from demur.stacks.common.workflows import lines_running
from demur.stacks.go import report, tags

_NO_INLINING = r"""gcflags[= ](?:(?:all=)?-l|"(?:all=)?-[Nl -]+"|'(?:all=)?-[Nl -]+')"""  # to patch functions in tests
_BUILD_FLAGS = rf"(?<= )--?(?:race|trimpath|vet=off|{_NO_INLINING}|{tags.FLAG})(?!\S)"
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
mkdir untested && echo 'package untested; func F() { println() }' >untested/f.go  # what covered lines need
go test "$@" -count=1 -exec=true -coverprofile=profile -coverpkg=./untested . ./untested || true
"""
_APART = r"(?<![^/])(e2e|integration(?:[-_]?tests?)?|acceptance|functional|smoke|tests?)/"
_MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")

# A run gets none of the second kind: with GOPRIVATE, Go would try the network in spite of GOPROXY=off.
_FOR_BUILDING = r"GO(FLAGS|TOOLCHAIN|EXPERIMENT)|CGO_\w+"
_FOR_DOWNLOADING = r"GO(TOOLCHAIN|(NO)?PROXY|(NO)?SUMDB|PRIVATE|INSECURE|VCS)"
# `direct` would reach any host that a change names. Modules under the user's GOPRIVATE still come straight from theirs.
_DOWNLOAD = """GOENV=~/go.env; export GOENV
GOPROXY=$(GOTOOLCHAIN=local go env GOPROXY | sed 's/[,|]direct$//') go mod download -modcacherw"""


def _select(tests: Selection, _: Locator) -> list[str]:
    names = names_of(tests, r"\w+")
    return names and ["-run", f"^({'|'.join(names)})$"]


class Go(Stack):
    name = "go"
    programs = "go|gotestsum"
    own_name = report.MODULE_NAME
    runners = (TestRunner("go", r"go test(?!\S)", report.read, _select, report=lambda command: ["-json"], prints=True),)
    linters = "go vet|golangci-lint run|staticcheck|golint|revive|gofmt(?!.* -w)"
    variants = r"(?<![\w-])(?!GO|CGO|SHELL)[A-Z][A-Z_\d]+=\S+|-(?:fuzz|bench|args)\b"
    own_options = r"""\bflag\.\w+\((?:&[\w.]+, *)?"([\w.-]+)\""""
    files = Files(
        source="go",
        manifests=("go.mod",),
        locks=r"^go(\.work)?\.sum$",
        config=r"\.(mod|work)$",
        test_imports=r"""['"]testing['"]""",
        runner_settings=r"(^|/)go\.(work|env)$",
        generated="go",
        builds={"native": "go"},
        preparations={"generate": {"go.mod": "go generate ./..."}},
    )
    toolchain = Toolchain(
        parts={"pkg/tool": "pkg src go.env VERSION"},
        prefixes=("GOROOT",),
        stores={"go/pkg/mod": ("GOMODCACHE", "GOPATH/pkg/mod")},
        package_stores=("go/pkg/mod",),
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
        remedies={"missing go.sum entry": "Run `go mod tidy`, and commit what it writes."},
        printed=r'^\{[^{]*"Action":"output"(?!.*"Output":"(?:panic: |FAIL))',
        frames=r"^goroutine \d+ \[(?s:.*)",
        heading=r"# \S+|\S+\.go:\d+:$",
        exception=r"^\s*panic: ",
    )

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        """The files of its own package, and of each package whose path it holds."""
        text, own = locator.text(path), posixpath.dirname(path)
        if '"os/exec"' in text or '"plugin"' in text:
            return None
        folders = {own}
        for module, folder in report.modules_in(locator):
            inner = re.findall(rf'["`]{re.escape(module)}((?:/[^"`\s]*)?)["`]', text)
            folders |= {f"{'' if folder == '.' else folder}{each}".strip("/") for each in inner}
        files = (file for file in locator.paths if file.endswith(".go") and file.rpartition("/")[0] in folders)
        tested = own if path.endswith("_test.go") else None
        return {file for file in files if not file.endswith("_test.go") or file.rpartition("/")[0] == tested}

    def commands(self, project: Project) -> Commands:
        if project.has("go.mod"):
            if project.having(r"_test\.go$"):
                yield "tests", " ".join(["go test", *_own_flags(project), _packages(_set_apart(project), "-vE")])
            yield "lint", "go vet ./..."

    def left_out(self, project: Project, commands: str) -> Iterator[LeftOut]:
        yield from tags.left_out(project, commands)
        names = _set_apart(project)
        if names and _packages(names, "-vE") in commands and (rest := _packages(names, "-E")) not in commands:
            yield LeftOut(project.having(rf"(^|/)({'|'.join(names)})/.*_test\.go$"), f"go test {rest}")

    def workspace(self, project: Project) -> Project:
        workspace = _work_file(project)
        return workspace if workspace and project.folder in _used_by(workspace) else project

    def needs(self, project: Project) -> list[str]:
        """A workspace's modules import each other without requiring each other."""
        return _used_by(self.workspace(project))

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        """Go itself checks the downloads in its store, so only its settings are needed here."""
        if not project.has("go.mod", "go.work"):
            return Environment()
        return Environment(env=_settings(_FOR_BUILDING) | ({"GOWORK": "off"} if _is_left_out(project) else {}))

    def locked(self, name: str, text: str) -> Iterator[Package]:
        """Without the modules of which only the `go.mod` is used."""
        if name in ("go.sum", "go.work.sum"):
            yield from (Package(*entry) for entry in re.findall(r"(?m)^(\S+) (v[^\s/]+) ", text))

    def place_of(self, package: Package) -> str:
        return re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", f"{package.name}@{package.version}")

    def recipe(self, project: Project) -> Recipe | None:
        if not project.has("go.mod", "go.work"):
            return None
        # Any other module in the tree may be the target of a `replace`.
        inputs = project.sources.files_named(*_MANIFESTS)
        settings = "".join(f"{name}={value}\n" for name, value in _settings(_FOR_DOWNLOADING).items())
        download = "export GOWORK=off\n" * _is_left_out(project) + _DOWNLOAD
        # A vendored module needs at most its toolchain.
        if project.has("vendor/modules.txt"):
            download = download.replace("mod download -modcacherw", "version")
        return Recipe(inputs, download, files={"~/go.env": settings}, leftovers=("~/go.env", "~/.cache", "~/.config"))

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        if not (project.has(*_MANIFESTS) and re.search(r"\b(go +test|gotestsum|make)\b", command)):
            return None
        # The tags of a few packages' tests seldom touch a dependency, and are not worth compiling them all again.
        kept = (flag for flag in re.findall(_BUILD_FLAGS, command) if "..." in command or "-tags" not in flag)
        flags = shlex.join(shlex.split(" ".join(kept)))
        compilers = (Path(project.sources.which("go") or "/").resolve(),)
        return Precompiled((*_MANIFESTS, "modules.txt"), f"set -- {flags}{_PRECOMPILE}", "~/.cache/go-build", compilers)


def _work_file(project: Project) -> Project | None:
    """The nearest folder at or above the project that has a go.work, whether or not that uses the project."""
    return next((each for each in project.above() if each.has("go.work")), None)


def _used_by(workspace: Project) -> list[str]:
    """The folders of a workspace's modules."""
    text = re.sub(r"//.*", "", workspace.text("go.work"))
    lists = re.findall(r"(?m)^[ \t]*use\b[ \t]*(\([^()]*\)|\S+)", text)
    return [workspace.path(name) for name in re.findall(r'[^\s()"`]+', " ".join(lists))]


def _is_left_out(project: Project) -> bool:
    """Whether the module lies under a workspace that does not use it."""
    workspace = _work_file(project)
    return bool(workspace and workspace.folder != project.folder and project.folder not in _used_by(workspace))


def _settings(names: str) -> dict[str, str]:
    """What `go env -w` saved, unless a variable overrides it."""
    usual = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    folder = Path.home() / "Library/Application Support" if sys.platform == "darwin" else Path(usual)
    lines = read_file(Path(os.environ.get("GOENV") or folder / "go/env")).splitlines()
    pairs = (*(line.partition("=")[::2] for line in lines), *sorted(os.environ.items()))
    return {name: value for name, value in pairs if value and re.fullmatch(names, name)}


def _set_apart(project: Project) -> list[str]:
    """The names of folders such as `e2e` whose tests the project's test target keeps out of its run."""
    names = {name for path in project.having(r"_test\.go$") for name in re.findall(_APART, path)}
    names -= set(re.findall(r"[\w-]+", "".join(re.findall(report.MODULE_NAME, project.text("go.mod")))))
    targets = Targets(project, "make")
    lines = targets.likely_lines(name) if names and (name := targets.for_tests()) else []
    runs = " ".join(run for _, line in lines for run in re.findall(r"\bgo test (.*)", line))
    if filters := " ".join(re.findall(r"\bgo list \./\.\.\..*?grep +-\w*v(.*)", runs)):
        return sorted(name for name in names if name in filters)
    is_listed = re.search(r"(^| )\.(/| |$)", runs) and not re.search(r"\./\.\.\.|\$", runs)
    return sorted(name for name in names if is_listed and not _names_folder(project, runs, name))


def _names_folder(project: Project, arguments: str, name: str) -> bool:
    folders = [posixpath.normpath(word.removesuffix("...")) for word in arguments.split() if word.startswith("./")]
    return any(is_within(path, folder) for path in project.having(rf"(^|/){name}/.*_test\.go$") for folder in folders)


def _packages(names: list[str], option: str) -> str:
    """All packages, or those that `grep` with this option picks by their folders' names."""
    return f"$(go list -e ./... | grep {option} '/({'|'.join(names)})(/|$)')" if names else "./..."


def _own_flags(project: Project) -> list[str]:
    """The build flags of the project's first run of all its tests, less tags for tests that may need services."""
    lines = list(lines_running(project, "go test"))
    flags = re.findall(_BUILD_FLAGS, next((line for line in lines if "./..." in line), ""))
    if lines and all("-short" in line.split() for line in lines):  # then nobody keeps the long tests passing
        flags.append("-short")
    if any(re.search(r" -p[= ]1\b", line) for line in lines):  # its packages' tests share a port or a database
        flags.append("-p=1")
    unwanted = "integration|e2e|acceptance" + ("" if project.sources.which("cc") else "|race")
    return [flag for flag in flags if not re.search(unwanted, flag)]


STACK = Go()
