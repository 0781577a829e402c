"""What a project and its tests depend on, whichever tool its files are written for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from demur.core.rules.paths import is_within
from demur.stacks import kind_of
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.parsing import Parsed, parse_toml
from demur.stacks.common.project import Project
from demur.stacks.python import STACK, tasks
from demur.stacks.python.locks import HASH, LOCKS, constraints_in, from_git, hashes_in, requirements_in, specifier
from demur.stacks.python.manifest import Manifest, canonical, name_in

NeededTo = Literal["run", "test", "develop"]

_TEST = r"(unit-?)?test(s|ing)?"
_DEVELOP = r"dev(el|elop|elopment)?|local"
_NOT_FOR_TESTS = r"doc|lint|style|release|publish|bench|typ(e|ing)|mypy|format|pre-commit|build|gpu|cuda|min|example"
_MAIN_FILE = r"requirements\.txt|requirements/(base|main|common|requirements|app|runtime)\.txt"
_GROUP_FILE = (
    r"(?:requirements[-_./]({0})|(?:requirements/)?({0})[-_./]requirements|requirements/requirements[-_]({0}))\.txt"
)
_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt", "requirements/base.txt")
_INDEX_OPTION = r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =]*(https?://\S+)"


def workspace_of(project: Project) -> Project:
    """The uv workspace that it is a member of; or, if it declares nothing itself, the nearest folder that does."""
    declares = project.has(*_DECLARING) and not project.has("__init__.py")
    for above in project.above()[1:]:
        if _is_member(project.folder, above) or (not declares and above.has(*_DECLARING)) or _extends(above, project):
            return workspace_of(Project.at(project.sources, above.folder))
    return project


def _extends(above: Project, project: Project) -> bool:
    """Whether all that a project declares is a list, which a folder above includes in its own for development."""
    if project.has("pyproject.toml", "setup.py", "setup.cfg", "Pipfile"):
        return False
    path = re.escape(posixpath.relpath(project.path("requirements.txt"), above.folder))
    lists = ("requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements-test.txt")
    return bool(re.search(rf"(?m)^-r *(\./)?{path}", above.text(*lists)))


def _main_files(project: Project) -> list[str]:
    """Without a requirements.txt that only points a host at the list for production, if developers have their own."""
    lines = re.findall(r"(?m)^[^#\s].*", project.text("requirements.txt"))
    is_for_a_host = all(re.match(r"-r *\S*(prod|heroku|deploy)", line) for line in lines)
    has_own = "-r" in project.text(*_files(project, _GROUP_FILE.format(f"{_TEST}|{_DEVELOP}")))
    return [
        path for path in _files(project, _MAIN_FILE) if not (path == "requirements.txt" and is_for_a_host and has_own)
    ]


def _is_member(folder: str, root: Project) -> bool:
    workspace = parse_toml(root.text("pyproject.toml"))["tool.uv.workspace"]
    listed, excluded = (
        any(fnmatchcase(folder, glob) and folder.count("/") == glob.count("/") for glob in globs)
        for globs in (map(root.path, workspace[key].lines) for key in ("members", "exclude"))
    )
    return listed and not excluded


class Dependencies:
    """A workspace's requirements, with every package of the tree replaced by what that package needs."""

    def __init__(self, project: Project) -> None:
        self.project, self.manifest = project, Manifest(project)
        self.wanted: dict[NeededTo, list[str]] = defaultdict(list)
        self.packages: dict[str, Manifest] = {}
        """The tree's own packages, by folder."""
        self.indexes: list[tuple[str, str]] = []
        """The URL of each further index, after pip's option for it."""
        self.mentioned: list[str] = []
        """The names of the packages that CI or nox installs by hand."""
        self._seen: set[tuple[str, ...]] = set()
        self.lock = next(filter(project.has, LOCKS), "")
        self.constraints = [*constraints_in(self.lock, project.text(self.lock))] if self.lock else []
        self.hashes = {**hashes_in(self.lock, project.text(self.lock))} if self.lock else {}
        """For a pin such as `a==1.0`, the hashes that its files may have."""
        self.overrides = self.manifest.tool["uv.override-dependencies"].lines
        members = [self.manifest, *(Manifest(Project.at(project.sources, folder)) for folder in self._members())]
        # A package of the tree that is asked for by name alone is not the registry's, unless a lock file says so.
        others = (Manifest(other) for other in projects_of(STACK, project.sources) if not self.lock)
        self._named = {each.name: each for each in (*others, *members) if each.name}
        for member in members:
            self._add_package(member, (), "run")
            self._add_development(member)
        for folder in project.inner:
            inner = Manifest(Project.at(project.sources, project.path(folder)))
            if inner.project.folder not in self.packages and self._is_tested_from_here(inner):
                self._add_package(inner, (), "develop")
        self._add_indexes()

    @cached_property
    def imports(self) -> set[str]:
        """What the tests import as they load."""
        tests = (self.project.text(path) for path in self.project.having(r"\.py$") if kind_of(path) == "test")
        return imports_in(tests)

    def _is_tested_from_here(self, inner: Manifest) -> bool:
        """Whether a project within this one has no tests of its own, and this one's import it."""
        files = inner.project.having(r"\.py$")
        names = {inner.name, *(canonical(re.split(r"[/.]", path.removeprefix("src/"))[0]) for path in files)}
        names.add(canonical(posixpath.relpath(inner.project.folder, self.project.folder).partition("/")[0]))
        return "test" not in map(kind_of, files) and not self.imports.isdisjoint(names)

    @property
    def offered(self) -> list[str]:
        """The plain requirements of every extra, group and list, whether or not anything asks for it."""
        tables = (table for package in self.packages.values() for table in (extras_of(package), groups_of(package)))
        lines = [
            line for table in tables for name in table if not re.search(_NOT_FOR_TESTS, name) for line in table[name]
        ]
        # Another list may be for other versions, such as the oldest that work, so only its names count.
        for text in map(self.project.text, self.project.having(r"requirements.*\.(txt|in)$")):
            if not re.search(r"(?m)^-(i|f|-\S*index|-find-links)", text):
                lines += re.findall(r"(?m)^\w[\w.-]*(?= *(?:$|[<>=~!#]))", text)
        # The registry may have a stranger's package under the name of one that comes from elsewhere.
        elsewhere = {canonical(name) for each in self.packages.values() for name, _ in each.tool["uv.sources"].items()}
        plain = (line for line in lines if re.fullmatch(r"\w[^@/]*", line))
        return [line for line in plain if name_in(line) not in elsewhere and name_in(line) not in self._named]

    @property
    def all(self) -> list[str]:
        return [line for lines in self.wanted.values() for line in lines]

    @property
    def python(self) -> str:
        packages = self.packages.values() if self.project.has(*_DECLARING) else ()
        stated = (at.python or specifier(at.tool["poetry.dependencies.python"].text) for at in packages)
        return ",".join(dict.fromkeys(filter(None, stated)))

    def _members(self) -> list[str]:
        """The folders of the workspace's members. If it declares nothing, those are the projects within it."""
        if not self.project.has(*_DECLARING):
            return [self.project.path(folder) for folder in self.project.inner]
        if not self.manifest.tool["uv.workspace"]:
            return []
        folders = (posixpath.dirname(path) for path in self.project.sources.paths if path.endswith("/pyproject.toml"))
        return sorted(folder for folder in folders if _is_member(folder, self.project))

    def _is_new(self, *key: str) -> bool:
        known = key in self._seen
        self._seen.add(key)
        return not known

    def _add_package(self, package: Manifest, extras: Iterable[str], purpose: NeededTo) -> None:
        project, tool = package.project, package.tool
        self.packages.setdefault(project.folder, package)
        if self._is_new("package", project.folder):
            stated = [
                *package.pyproject["project.dependencies"].lines,
                *_included(tool["setuptools.dynamic.dependencies.file"].lines),
                *package.config["options.install_requires"].lines,
                *package.setup["install_requires"].lines,
            ]
            known = set(map(name_in, stated))  # a Pipfile may be left from earlier days, and contradict them
            stated += (line for line in requirements_in(package.pipfile["packages"]) if name_in(line) not in known)
            self._add(stated or requirements_in(tool["poetry.dependencies"]), package, purpose)
            is_complete = stated or tool["poetry.dependencies"]
            if not (is_complete and self.lock):  # beside a lock file, it is only an export
                self._add(_included(_main_files(project)), package, "develop" if is_complete else purpose)
        for extra in map(canonical, extras):
            if self._is_new("extra", project.folder, extra):
                self._add(extras_of(package).get(extra, ()), package, purpose)

    def _add_development(self, package: Manifest) -> None:
        """Add the extras, groups and files that a contributor installs in order to run the tests."""
        project, groups, extras = package.project, groups_of(package), extras_of(package)
        asked = tasks.installed_for_tests(package)
        self.mentioned += asked.packages
        everything = "--all-extras" in asked.names or self.lock == "pdm.lock"
        purposes: tuple[tuple[NeededTo, str], ...] = (("test", _TEST), ("develop", _DEVELOP))
        files = {purpose: _files(project, _GROUP_FILE.format(pattern)) for purpose, pattern in purposes}
        # Beside locked groups, lists are exports or leftovers, and may contradict the lock file.
        is_locked = self.lock and any(groups[name] for name in groups if re.fullmatch(f"{_TEST}|{_DEVELOP}", name))
        files = {"test": [], "develop": []} if is_locked else files
        for purpose, pattern in purposes:
            self._add_package(package, [name for name in extras if re.fullmatch(pattern, name)], purpose)
            lines = (line for name in groups if re.fullmatch(pattern, name) for line in groups[name])
            self._add(lines, package, purpose)
        self._add([*_included(files["test"]), *package.setup["tests_require"].lines], package, "test")
        self._add(_included(() if files["test"] else files["develop"]), package, "develop")
        named = [*asked.names, *package.tool["uv.default-groups"].lines, *(extras if everything else ())]
        named += (name for name, group in package.tool["poetry.group"].items() if not group["optional"].value)
        usual = {name for name in map(canonical, named) if not re.search(_NOT_FOR_TESTS, name)}
        self._add_package(package, sorted(usual & extras.keys()), "develop")
        self._add((line for name in sorted(usual & groups.keys()) for line in groups[name]), package, "develop")
        if not is_locked and not any(files.values()):
            paths = (path for path in asked.files if not re.search(_NOT_FOR_TESTS, path))
            self._add(_included(paths), package, "develop")
        # tox's list is for its matrix too, so it only adds to what the project states elsewhere.
        known = set(map(name_in, self.all))
        self._add((line for line in asked.requirements if name_in(line) not in known), package, "develop")

    def _add(self, lines: Iterable[str], package: Manifest, purpose: NeededTo | None, folder: str = "") -> None:
        """Add lines as in a requirements file that lies in `folder`. With no purpose, they are constraints."""
        project = package.project
        for line in lines:
            if pin := re.match(r"[^#;]*?== *([\w.!+]+)([^#]*--hash[^#]*)", line):
                self.hashes[f"{name_in(line)}=={pin[1]}"] = re.findall(rf"--hash[= ]({HASH})", pin[2])
            line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)[= ].*|^(-e|--editable)[ =]*", "", line).strip()
            line = re.sub(r"file:(//)?/?(\$\{PROJECT_ROOT\}|\{root:uri\})|\{root:uri\}", ".", line)
            if included := re.fullmatch(r"(-r|--requirement|-c|--constraint|file:(?= ))[ =]*(\S+)", line):
                path = posixpath.normpath(f"{folder or project.folder}/{included[2]}")
                inner = None if included[1] in ("-c", "--constraint") else purpose
                if self._is_new("file", path, str(inner is None)):
                    text = re.sub(r"\A\\xff\\xfe|\0\r?", "", project.sources.text(path))  # PowerShell writes UTF-16
                    self._add(text.replace("\\\n", " ").splitlines(), package, inner, posixpath.dirname(path) or ".")
            elif index := re.fullmatch(_INDEX_OPTION, line):
                self.indexes.append((index[1], index[2]))
            elif egg := re.fullmatch(r"(\w[\w+]*://\S+?)[#&]egg=([\w.\[\],-]+)(\S*)", line):
                self._add([f"{egg[2]} @ {egg[1]}{egg[3].replace('&', '#', 1)}"], package, purpose)
            elif repository := re.fullmatch(r"git\+\w+://[^/]+/[^\s@#]*?([\w.-]+?)(\.git)?([@#]\S*)?", line):
                self._add([f"{repository[1]} @ {line}"], package, purpose)  # a package is most often named after it
            elif purpose is None:
                self.constraints.append(line)
            elif line and not line.startswith("-"):
                self._add_requirement(line, package, purpose)

    def _add_requirement(self, line: str, package: Manifest, purpose: NeededTo) -> None:
        name, project = name_in(line), package.project
        extras = re.findall(r"[\w.-]+", "".join(re.findall(r"^[^;]*?\[(.*?)\]", line)))
        sources = ((each, source) for each in (package, self.manifest) for source in each.tool["uv.sources"].items())
        owner, source = next(((each, at) for each, (key, at) in sources if canonical(key) == name), (package, Parsed()))
        path = re.match(r"(?:[^@;]+@ *)?(?:file:)?(\.[^\s\[#;]*|[\w-]+/[^\s\[#;]*)", line)
        if path or source["path"]:
            folder = project.path(path[1]) if path else owner.project.path(source["path"].text)
            local = Project(project.sources, folder)
            if local.has(*_DECLARING):
                self._add_package(self.packages.get(folder) or Manifest(Project.at(*local[:2])), extras, purpose)
        elif name in self._named or name == package.name:
            self._add_package(self._named.get(name, package), extras, purpose)
        elif source["git"] and not self.lock:
            revision = source["rev"].text or source["tag"].text or source["branch"].text
            self.wanted[purpose].append(name + from_git(source["git"].text, revision, source["subdirectory"].text))
        elif source["url"] and not self.lock:
            self.wanted[purpose].append(f"{name} @ {source['url'].text}")
        else:
            self.wanted[purpose].append(line)

    def _add_indexes(self) -> None:
        tool, pipfile = self.manifest.tool, self.manifest.pipfile
        in_uv_toml = parse_toml(self.project.text("uv.toml"))["index"]
        tables = (tool["uv.index"], tool["poetry.source"], tool["pdm.source"], in_uv_toml, pipfile["source"])
        for index in (index for table in tables for index in table if not index["publish-url"]):
            words = (index["name"].text.lower(), index["priority"].text)
            is_default = index["default"].value is True or "pypi" in words or "default" in words
            if re.fullmatch(r"https?://\S+", url := index["url"].text):
                self.indexes.append(("--index-url" if is_default else "--extra-index-url", url))


def imports_in(sources: Iterable[str]) -> set[str]:
    return {canonical(name) for text in sources for name in re.findall(r"(?m)^(?:import|from) (\w+)", text)}


def _included(paths: Iterable[str]) -> list[str]:
    return [f"-r {path}" for path in paths]


def _files(project: Project, pattern: str) -> list[str]:
    paths = (path for path in project.sources.paths if path.endswith(".txt") and is_within(path, project.folder))
    names = (path.removeprefix(f"{project.folder}/") for path in paths)
    return sorted(name for name in names if re.fullmatch(pattern, name) and not re.search(_NOT_FOR_TESTS, name))


def extras_of(package: Manifest) -> dict[str, list[str]]:
    tables = (package.pyproject["project.optional-dependencies"], package.config["options:extras_require"])
    extras = {
        name: lines.lines for table in (*tables, package.setup["extras_require"]) for name, lines in table.items()
    }
    for name, dynamic in package.tool["setuptools.dynamic.optional-dependencies"].items():
        extras[name] = _included(dynamic["file"].lines)
    optional = list(requirements_in(package.tool["poetry.dependencies"], optional=True))
    for name, names in package.tool["poetry.extras"].items():
        extras[name] = [line for line in optional if name_in(line) in map(name_in, names.lines)]
    return {canonical(name): lines for name, lines in extras.items()}


def groups_of(package: Manifest) -> dict[str, list[str]]:
    tool, pipfile = package.tool, package.pipfile
    standard = {canonical(name): group for name, group in package.pyproject["dependency-groups"].items()}

    def expanded(name: str) -> Iterator[str]:
        names = [name]
        for each in names:
            yield from standard.get(each, Parsed()).lines
            included = (canonical(entry["include-group"].text) for entry in standard.get(each, Parsed()))
            names += [other for other in included if other not in names]

    groups = defaultdict(list, {name: list(expanded(name)) for name in standard})
    for name, group in tool["pdm.dev-dependencies"].items():
        groups[canonical(name)] += group.lines
    for name, group in tool["poetry.group"].items():
        groups[canonical(name)] += requirements_in(group["dependencies"])
    groups["dev"] += tool["uv.dev-dependencies"].lines
    for table in (tool["poetry.dev-dependencies"], pipfile["dev-packages"]):
        groups["dev"] += requirements_in(table)
    return groups
