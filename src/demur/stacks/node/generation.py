"""Shell lines that make the files that git ignores and the tests need: what installing and building a project make."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from demur.core.rules.paths import is_within
from demur.stacks import kind_of
from demur.stacks.common.project import Project
from demur.stacks.node.manifest import MANIFEST, call, manifest_of, members_of, root_of
from demur.stacks.node.scripts import chain, delegated, with_scripts

NODE_HEADERS = """export npm_config_nodedir="$(node -p 'path.resolve(process.execPath, "../..")')\""""

_LIFECYCLE = ("install", "postinstall", "prepublish", "prepare")
# These set up a developer's git hooks, or belong to installing the dependencies.
_NOT_GENERATING = (
    r"\b(husky|simple-git-hooks|lefthook|git config|patch-package|only-allow|opencollective|bootstrap"
    r"|(npm|pnpm|yarn|bun|playwright|cypress)( --\S+)* (install|ci|i)|yarn(?=( +--\S+)* *($|[;&|\n])))\b"
)
_FORGET_PRISMA = "rm -rf node_modules/.prisma/client node_modules/.[bp]*/@prisma*/node_modules/.prisma/client"
_INSTRUCTIONS = ("README.md", "readme.md", "Readme.md", "CONTRIBUTING.md")
_COPIES_SAMPLE = (
    r"(?i:\b(?:cp|mv|copy|rename)\b).{0,30}?(?<![\w.-])([\w.-]*env\b[\w.-]*\w)"
    r".{1,40}?(?<![\w.-])(\.env(?:\.(?:local|test|development))*)(?!\.?\w)"
)
_BUILD_SCRIPTS = ("build", "compile")
_OUTPUT_FOLDERS = ("dist", "build", "lib", "out")
_DEFAULT_OUTPUTS = ("index", "main", "bundle", "manifest", "style")
_BUILD_SETTINGS = r"(?i)(^|/)package\.json$|config|build|bundle|gulp|grunt|rollup|webpack|makefile|(^|/)scripts/"
_TEST_FILE_KEYS = (("mocha", "spec"), ("ava", "files"), ("tap", "files"))
_MAX_TESTS_READ = 200


def after_install(root: Project) -> list[str]:
    """What a developer and the package manager do for the project itself once its dependencies are in place."""
    packages = [*_in_order(members_of(root)), root]
    lines = [line for package in packages for line in (*_sample_settings(package, root), *_lifecycle(package, root))]
    return [_FORGET_PRISMA, *lines] if any(map(uses_prisma, packages)) else lines


def uses_prisma(package: Project) -> bool:
    return {"prisma", "@prisma/client"} <= manifest_of(package).dependencies.keys()


def builds(project: Project, commands: str) -> Iterator[str]:
    """Lines that build what the commands will import and do not build themselves: siblings, and the package itself."""
    root, is_building = root_of(project), re.search(r"\b(?:build|compile)(?![\w/])", commands)
    if re.search(r"\b(turbo|nx|lage|moon)\b", commands) or (is_building and root is project):
        return
    needed = _siblings([project, *(members_of(root) if root is project else ())], root)
    for package in _in_order([*needed, project, *delegated(commands, root)]):
        script = _build_script(package)
        is_needed = any(package.folder == other.folder for other in needed)
        if is_needed:
            output = next(_missing_entries(package), None)
        else:
            output = _imported_output(package, commands) if script and not is_building else None
        builder = package if script else root
        if output and (script := _build_script(builder)):
            exists = f"ls -d {_path(project, package.path(output))}* >/dev/null 2>&1"
            yield f"{exists} || {_within(project, builder, call(builder, script))}"


def _sample_settings(package: Project, root: Project) -> Iterator[str]:
    """Lines that copy a sample such as `.env.example`, where the project's instructions say to."""
    told = package.text(*_INSTRUCTIONS)
    for sample, name in dict.fromkeys(re.findall(_COPIES_SAMPLE, told)):
        if package.has(sample) and not package.has(name):
            yield _within(root, package, f"(test -e {name} || cp ./{sample} {name})")


def _lifecycle(package: Project, root: Project) -> list[str]:
    scripts = manifest_of(package).scripts
    if package.has("binding.gyp") and "install" not in scripts:
        scripts = scripts | {"install": "node-gyp rebuild"}
    steps = [
        step for name in _LIFECYCLE for step in chain(scripts.get(name, "")) if name != "prepublish" or "build" in step
    ]
    steps = [step for step in steps if not re.search(_NOT_GENERATING, with_scripts(step, package))]
    if uses_prisma(package) and not any("prisma generate" in with_scripts(step, package) for step in steps):
        steps.insert(0, "prisma generate")
    # Only npm knows where its node-gyp is, but it is slow to start.
    start = 'PATH="$PWD/node_modules/.bin:$PATH" INIT_CWD="$PWD" sh'
    start = f"{NODE_HEADERS} && npm exec" if package.has("binding.gyp") else start
    return [_within(root, package, f"{start} -c {shlex.quote(step)}") for step in steps]


def _within(here: Project, package: Project, command: str) -> str:
    """A line that runs a command in a package. A failure is only shown, since the tests may not need its output."""
    return f'log=$(cd {_path(here, package.folder)} && {command} 2>&1) || printf "%s\\n" "$log"'


def _path(here: Project, path: str) -> str:
    return shlex.quote(f"./{posixpath.relpath(path, here.folder)}")


def _build_script(package: Project) -> str | None:
    return next(filter(manifest_of(package).scripts.__contains__, _BUILD_SCRIPTS), None)


def _siblings(packages: list[Project], root: Project) -> list[Project]:
    """The workspace's packages that these depend on, however indirectly."""
    by_name = {manifest_of(package).name: package for package in (root, *members_of(root))}
    found = list(packages)
    for user in found:
        names = manifest_of(user).dependencies | manifest_of(user)["peerDependencies"].texts
        found += [by_name.pop(name) for name in names if name in by_name]
    return found[len(packages) :]


def _in_order(packages: list[Project]) -> list[Project]:
    """Each package once, after those that it depends on."""
    by_folder = {package.folder: package for package in reversed(packages)}
    folders = {manifest_of(package).name: folder for folder, package in by_folder.items()}
    graph = {
        folder: [folders[name] for name in manifest_of(package).dependencies if folders.get(name, folder) != folder]
        for folder, package in sorted(by_folder.items())
    }
    try:
        return [by_folder[folder] for folder in TopologicalSorter(graph).static_order()]
    except CycleError:
        return [by_folder[folder] for folder in graph]


def _entries(package: Project) -> list[str]:
    """The files that its manifest offers to others."""
    named = (text for key in ("main", "exports", "module", "bin") for text in manifest_of(package)[key].walk())
    return [posixpath.normpath(entry) for entry in named if "*" not in entry and not entry.endswith(MANIFEST)]


def _missing_entries(package: Project) -> Iterator[str]:
    ends = ("", ".js", ".ts", "/index.js")
    return (entry for entry in _entries(package) if not package.has(*(entry + end for end in ends)))


def _imported_output(package: Project, commands: str) -> str | None:
    """Something that the build makes, if the package's commands, tests or committed entry points name it."""
    paths = [path for path in package.sources.paths if is_within(path, package.folder)]
    manifest, missing = manifest_of(package), list(_missing_entries(package))
    folders = [name for name in _OUTPUT_FOLDERS if not any(is_within(path, package.path(name)) for path in paths)]
    tests = [path for path in paths if path.endswith(("js", "ts", "jsx", "tsx")) and kind_of(path) == "test"]
    output = "|".join(folders) or "(?!)"
    # A path may be put together from parts, as in `join(root, "dist", "cli.js")`.
    offered = "|".join(each for each in folders if any(is_within(entry, each) for entry in missing)) or "(?!)"
    chosen = (text for runner, key in _TEST_FILE_KEYS for text in manifest[runner][key].walk())
    if named := re.search(rf"""[ '"](?:\./)?({output})/""", " ".join((commands, *chosen))):
        return f"{named[1]}/"
    texts = {
        path: package.sources.text(path) for path in (*tests[:_MAX_TESTS_READ], *map(package.path, _entries(package)))
    }
    for path, text in texts.items():
        specifiers = re.findall(r"""(?:from|import|require)[ (]+['"]([^'"\n]+)""", text)
        if missing and any(_is_package(specifier, path, package) for specifier in specifiers):
            return missing[0]
        for found in re.finditer(
            rf"""(?:(?:['"`]\.|\}})[./]*/({output})|['"`]({offered}))(?=[/'"`])([\w./-]*)""", text
        ):
            if found[0].startswith("}") or "../" in found[0] or _may_be_built(found[3], package):
                return f"{found[1] or found[2]}/"
    return None


def _is_package(specifier: str, importer: str, package: Project) -> bool:
    """Whether an import goes through the package's manifest."""
    if specifier.startswith("."):
        return posixpath.normpath(f"{posixpath.dirname(importer) or '.'}/{specifier}") == package.folder
    return f"{specifier}/".startswith(f"{manifest_of(package).name}/")


def _may_be_built(path: str, package: Project) -> bool:
    """A path in a test may be mere data. A file that the build makes is named after a source, or in the settings."""
    stem, _, extension = posixpath.basename(path).partition(".")
    if not extension or stem in _DEFAULT_OUTPUTS:
        return True
    own = [each for each in package.sources.paths if is_within(each, package.folder) and kind_of(each) != "test"]
    settings = (package.sources.text(each) for each in own if re.search(_BUILD_SETTINGS, each))
    return any(stem in text for text in (*own, *settings))
