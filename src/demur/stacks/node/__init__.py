"""Node: its files, toolchain and runners. The rest is loaded on first use, which keeps demur's start-up short."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

from demur.stacks.common.declared import Declared, Package
from demur.stacks.common.environment import Environment, Place, Recipe, Toolchain
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import parse_json, read_file
from demur.stacks.common.project import Project
from demur.stacks.common.runner import RunPlan, Selection
from demur.stacks.common.stack import Commands, Driver, Files, LeftOut, Signs, Stack
from demur.stacks.node.runners import RUNNERS, runners_named, with_files

NODE_MODULES = "node_modules"

_STARTS_NODE = r"(?:^|[;&|(\n])\s*(?:\w+=\S* +)*(?:node|npm|npx|pnpm|yarn|bunx?|tsx|turbo|nx|lerna|nyc|c8|run-[sp]) "
_TEST_FRAME = (
    r"(?<![a-z])(?:test|spec)s?(?![a-z])[^/]*$|/_*(?:test|spec)s?_*/(?:[^/]+/)?[^/]+$"
    r"|/node_modules/@?(?:vitest|jest|expect|chai|should)"
)
_SPECIFIER = r"""\b(?:from|import|require|[mM]ock|\w+Actual)\s*\(?\s*(['"])([^'"\n]+)\1"""
_INDIRECT = r"""\b(?:require|import)\s*\(\s*(?!['"][^'"\n]*['"]\s*\))|child_process|worker_threads|execa|meta\.glob"""
_BUILT_IN = """assert async_hooks buffer bun child_process cluster console constants crypto dgram diagnostics_channel
    dns domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring readline
    repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib"""
_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".json", ".vue", ".svelte")
_MAX_SCRIPT_BYTES = 10_000


class Node(Stack):
    name = "node"
    programs = "node|npm|npx|pnpm|yarn|bunx?|tsx|tsc|jest|vitest|mocha|ava|tape?|borp|eslint"
    own_name = r'"name"\s*:\s*"([^"]+)"'
    runners = RUNNERS
    driver = Driver(Path(__file__).with_name("behaviour"), 'node "$DEMUR_BEHAVIOUR"/main.cjs')
    linters = (
        r"\b(?:eslint|oxlint|xo|standard|stylelint|biome (?:check|ci|lint))(?![\w-]|.* --(?:fix|write|apply))"
        r"|\b(?:tsd|tstyche|type-coverage|knip|publint)\b|(?:tsc|tsgo|vue-tsc)(?=.* --noEmit)"
        r"|prettier(?=.* (?:--check|-c))|(?:npm run|pnpm|yarn)(?: run)? lint(?!:)"
    )
    files = Files(
        source="js jsx mjs cjs ts tsx mts cts vue svelte astro",
        manifests=("package.json",),
        locks=r"^npm-shrinkwrap\.json$",
        tests=r"""(^|/)__(test|spec|mock|snapshot|fixture)s?__/ (^|/)(test[_-][^/]*|tests?|conftest)\.[cm]?[jt]s$
            [._-]test-d\.(?!json|ya?ml|md)\w+$ (^|/)spec/.*\.[cm]?[jt]sx?$""",
        runner_settings=r"""(^|/)(package\.json|bunfig\.toml)$ (^|/)\.(mocharc|nycrc|c8rc)[^/]*$ (^|/)setupTests\.[^/]*$
            (^|/)(jest|vitest|vite|playwright|karma|cypress)\.(config|setup|workspace|conf)\.[^/]*$
            (^|/)\.(npmrc|yarnrc(\.yml)?|pnpmfile\.cjs|taprc)$ (^|/)(node|ava|wdio)\.config\.\w+$
            (^|/)node_modules/\.bin/""",
        litter=r"node_modules \.nyc_output",
        test_modules=r"\.(test|spec)\.[cm]?[jt]sx?$",
        test_imports=r"""['"](node:(test|assert)\S*|vitest|chai)['"]""",
        runner_keys={"package.json": "scripts jest vitest mocha ava tap nyc c8 workspaces"},
        generated="js mjs cjs",
        builds=dict.fromkeys(("js", "mjs", "cjs"), "js jsx mjs cjs ts tsx mts cts vue svelte"),
        interpreters={"js": "node", "mjs": "node"},
        preparations={
            "generate": {"prisma/schema.prisma": "prisma generate"},
            "migrate": {"prisma/schema.prisma": "prisma migrate deploy"},
        },
    )
    toolchain = Toolchain(
        parts={"bin/volta-shim": "tools layout.*", "bin/pnpm.cjs": "dist package.json", "bin/yarn.js": "package.json"},
        managers={"VOLTA_HOME": ".volta"},
        stores={".cache/node/corepack": ("COREPACK_HOME",), ".cache/ms-playwright": ("PLAYWRIGHT_BROWSERS_PATH",)},
        project_programs=("node_modules/.bin",),
        registry_variables="NODE_EXTRA_CA_CERTS|npm_config_(registry|cafile)|(COREPACK_NPM|YARN)_REGISTRY"
        "|YARN_NPM_REGISTRY_SERVER",
        registry_files=(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc"),
        always={"npm_config_update_notifier": "false"},
        offline={"npm_config_offline": "true"},
    )
    signs = Signs(
        missing=r"""(?:Cannot find (?:module|package)|Failed to (?:resolve import|load url)) """
        r"""['"]?((?:@[\w.-]+/)?\w[\w.-]*)""",
        # Yarn 1 cannot be told to go on to the next package. Of Nx's tasks, one may have failed without a report.
        cut_short=r"^Arguments: \S*yarn\S* run test.*|Failed tasks:\s+- \S+\s+- \S+|Tasks not run because.*",
        old_toolchain=r"^package\.json asks for Node .{1,99}, but this is v[\d.]+\. Put a newer one first on PATH\.$",
        in_set_up="^hookFailed$|to be called but received zero assertion calls"
        "|^Received promise rejected instead of resolved|promise rejected .* instead of resolving"
        r"|^ *'(?:Error thrown in test|Rejected promise returned by test\. Reason):': \|-\n *(?!Assert)\w*Error \{",
        exception=r"^(?:Error: )?(?:thrown: |Timeout of \d|[Tt]est timed out )"
        "|No test ended in time|no new tests completed",
        exception_by_frames=rf"\AError: .*(?:\n(?!\s*at ).*){{0,40}}\n\s*at (?!.*(?:{_TEST_FRAME}))",
        remedies={r"Executable doesn't exist at \S*ms-playwright": "Run `npx playwright install` in the project."},
        frames=r"^\s*\u276f .*",
        heading="●",
    )

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        text = locator.text(path)
        if re.search(_INDIRECT, text):
            return None
        found: set[str] = set()
        for _, specifier in re.findall(_SPECIFIER, text):
            if specifier.startswith("."):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
                stems = (target, re.sub(r"\.[cm]?jsx?$", "", target), f"{target}/index".removeprefix("./"))
                files = {stem + suffix for stem in stems for suffix in _SUFFIXES} & locator.paths.keys()
                if not files or f"{target}/package.json".removeprefix("./") in locator.paths:
                    return None  # it is built from source, or a manifest says what it is
                found |= files
            elif _may_be_own(specifier, locator):
                return None
        return found

    def programs_behind(self, folder: Path) -> Iterator[Path]:
        """pnpm installs a program, and so itself, as a shell script that names the real one."""
        for script in (folder / "pnpm", folder / "yarn"):
            if script.is_file() and script.stat().st_size < _MAX_SCRIPT_BYTES:
                named = re.findall(r'"\$basedir/([^"$]+)" +"\$@"', read_file(script))
                yield from (Path(posixpath.normpath(folder / each)) for each in named)

    def commands(self, project: Project) -> Commands:
        from demur.stacks.node.scripts import commands

        return commands(project)

    def left_out(self, project: Project, commands: str) -> Iterable[LeftOut]:
        from demur.stacks.node.further import left_out

        return left_out(project, commands)

    def scripts(self, project: Project) -> Iterable[tuple[str, str]]:
        return ((name, f"npm run {name}") for name in parse_json(project.text("package.json"))["scripts"].texts)

    def amend_junit(self, cases: Iterable[JunitCase], locator: Locator) -> Iterable[JunitCase]:
        return with_files(cases, locator)

    def plan(self, command: str, locator: Locator, only: Selection) -> RunPlan | None:
        if not re.search(_STARTS_NODE, command) and not (runners_named(command) and locator.named("package.json")):
            return None
        from demur.stacks.node.hooked import plan

        return plan(command, locator, only)

    def steps(self, command: str, locator: Locator) -> list[str] | None:
        from demur.stacks.node.scripts import steps_of

        return steps_of(command, Project(locator, locator.cwd))

    def workspace(self, project: Project) -> Project:
        from demur.stacks.node.manifest import root_of

        return root_of(project)

    def enters(self, project: Project, command: str) -> Iterable[str]:
        from demur.stacks.node.scripts import entered

        return entered(command, project)

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        folders = (place.folder(name) for place in places for name in (NODE_MODULES, project.path(NODE_MODULES)))
        if not project.has("package.json") and not any(folders):
            return Environment()
        from demur.stacks.node.installed import environment

        return environment(project, places)

    def declared(self, project: Project, command: str) -> Declared | None:
        from demur.stacks.node.declared import declared_by

        return declared_by(project)

    def locked(self, name: str, text: str) -> Iterable[Package]:
        from demur.stacks.node.locks import packages_in

        return packages_in(text) if name.startswith(("package-", "npm-", "pnpm-", "yarn.", "bun.")) else ()

    def installed(self, folder: Path, locked: Iterable[Package]) -> Iterator[tuple[Package, Path]]:
        for manifest in (*folder.glob("*/package.json"), *folder.glob("@*/*/package.json")):
            name, version = manifest.parent.relative_to(folder), parse_json(read_file(manifest))["version"].text
            yield Package(str(name), version), manifest.parent

    def package_of(self, module: str) -> str | None:
        found = re.fullmatch(r"((?:@\w[\w.-]*/)?[a-z\d][\w.-]*)(/.*)?", module)
        return found[1] if found and found[1] not in _BUILT_IN.split() else None

    def recipe(self, project: Project) -> Recipe | None:
        from demur.stacks.node.recipe import recipe

        return recipe(project)

    def older_recipe(self, project: Project, day: date, base: Project) -> Recipe | None:
        """npm has one day for all packages, so it cannot give today's version for a range that the change adds."""
        from demur.stacks.node.manifest import NPM, manager_of, manifest_of, members_of
        from demur.stacks.node.recipe import recipe

        def asked(root: Project) -> set[tuple[str, str]]:
            return {pair for each in (root, *members_of(root)) for pair in manifest_of(each).dependencies.items()}

        is_open = manager_of(project).program == NPM.program and not any(at.has(*NPM.locks) for at in (project, base))
        are_exact = all(re.fullmatch(r"\d+\.\d+\.\d+", wanted) for _, wanted in asked(project) - asked(base))
        return recipe(project, day) if is_open and are_exact else None


def _may_be_own(specifier: str, locator: Locator) -> bool:
    """Whether it could be an alias or a workspace's package, as against one of Node's or a dependency."""
    if specifier.startswith("node:") or specifier in ("assert", "fs", "http", "net", "os", "path", "url", "util"):
        return False
    name = re.escape("/".join(specifier.split("/")[: 1 + specifier.startswith("@")]))
    manifests = "".join(map(locator.text, locator.named("package.json")))
    is_dependency = re.search(rf'"{name}"\s*:\s*"[\^~>=\d]', manifests)
    return not is_dependency or bool(re.search(rf'"name"\s*:\s*"{name}"', manifests))


STACK = Node()
