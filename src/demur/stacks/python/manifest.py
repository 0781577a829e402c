"""What one project's files say about the package itself: its name, its code and how it is built."""

import ast
import posixpath
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from demur.core.rules.paths import is_within, stays_inside
from demur.stacks.common.parsing import Parsed, parse_ini, parse_toml
from demur.stacks.common.project import Project

_COMPILES = r"ext[_-]modules|cythonize|cffi_modules|rust_extensions|maturin|mesonpy|scikit_build|skbuild"
_VERSION = r"""(?im)^(?:__version__|version)\b[^=\n]*= *["']v?(\d[\w.!+-]*)["']|\A\s*v?(\d[\w.!+-]*)\s*\Z"""
_NOT_SHIPPED = r"(tests?|bench\w*|examples?|docs?)/"
_SAMPLE = 40
# What a backend asks for only once it has started, when the network is closed.
_BACKEND_NEEDS = {"hatchling": ["editables"], "mesonpy": ["ninja", "patchelf"], "scikit_build_core": ["cmake", "ninja"]}


class Manifest:
    """A package's pyproject.toml, setup.cfg, setup.py and Pipfile, read as one."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.pyproject = parse_toml(project.text("pyproject.toml"))
        self.tool = self.pyproject["tool"]
        self.config = parse_ini(project.text("setup.cfg"))
        self.pipfile = parse_toml(project.text("Pipfile"))
        self.setup = _setup_arguments(project.text("setup.py"))

    def _field(self, name: str) -> str:
        tables = (self.pyproject["project"], self.tool["poetry"], self.config["metadata"], self.setup)
        return next(filter(None, (table[name].text for table in tables)), "")

    @cached_property
    def name(self) -> str:
        name = self._field("name")
        return canonical(name) if re.fullmatch(r"[\w.-]+", name) else ""

    @property
    def summary(self) -> str:
        return " ".join(self._field("description").split())

    @property
    def python(self) -> str:
        """The versions of Python that it allows, but for Poetry's own way to say so."""
        fields = (self.pyproject["project.requires-python"], self.config["options.python_requires"])
        return next(filter(None, (field.text for field in (*fields, self.setup["python_requires"]))), "")

    @cached_property
    def version(self) -> str:
        """Its version. Empty if that comes from git's tags, or only running code could tell."""
        if re.fullmatch(r"\d[\w.!+-]*", stated := self._field("version")):
            return stated
        if self.tool["setuptools_scm"] or self.tool["hatch.version.source"].text == "vcs" or self.version_files:
            return ""
        dynamic = self.tool["setuptools.dynamic.version"]
        named = stated.partition(":")[2].strip()
        module = (dynamic["attr"].text or named).rpartition(".")[0].replace(".", "/") or self.name.replace("-", "_")
        ends = (".py", "/__init__.py", "/_version.py", "/version.py", "/__version__.py", "/__about__.py")
        files = [self.tool["hatch.version.path"].text, self.tool["pdm.version.path"].text, *dynamic["file"].lines]
        files += [named, *(f"{root}/{module}{end}" for root in self.roots for end in ends)]
        found = (re.search(_VERSION, self.project.text(file)) for file in files)
        return next((match[1] or match[2] for match in found if match), "")

    @cached_property
    def version_files(self) -> dict[str, str]:
        """Each file that the build writes the version to, with its template if it has one of its own."""
        files: dict[str, str] = {}
        for table in (self.tool["setuptools_scm"], self.setup["use_scm_version"]):
            files |= {table[key].text: table[f"{key}_template"].text for key in ("version_file", "write_to")}
        for hook in (self.tool["hatch.build.hooks.vcs"], self.tool["hatch.build.targets.wheel.hooks.vcs"]):
            files[hook["version-file"].text] = hook["template"].text
        files[self.tool["hatch.build.hooks.version.path"].text] = self.tool["hatch.build.hooks.version.template"].text
        files[self.tool["versioningit.write.file"].text] = self.tool["versioningit.write.template"].text
        if path := self.tool["pdm.version.write_to"].text:
            files[f"{self.roots[0]}/{path}"] = self.tool["pdm.version.write_template"].text or "{}"
        inside = (path for path in files if path and stays_inside(posixpath.normpath(path)))
        return {path: files[path] for path in inside if not self.project.has(path)}

    @cached_property
    def roots(self) -> list[str]:
        """The folders from which its modules are imported, relative to the project."""
        tool, wheel = self.tool, self.tool["hatch.build.targets.wheel"]
        mappings = [*tool["setuptools.package-dir"].items(), *self.setup["package_dir"].items()]
        mappings += [("", Parsed(line[1:])) for line in self.config["options.package_dir"].lines if line[0] == "="]
        keys = "setuptools.packages.find.where pdm.build.package-dir maturin.python-source uv.build-backend.module-root"
        stated = [
            *(posixpath.dirname(folder.text.rstrip("/")) if name else folder.text for name, folder in mappings),
            *(line for key in keys.split() for line in tool[key].lines),
            *map(posixpath.dirname, (*wheel["packages"].lines, *tool["hatch.build.packages"].lines)),
            *wheel["sources"].lines,
            *(package["from"].text for package in tool["poetry.packages"]),
        ]
        roots = [root for root in map(posixpath.normpath, stated) if root == "." or stays_inside(root)]
        return list(dict.fromkeys(roots)) or [next(filter(self._holds_modules, ("src", "lib", "python")), ".")]

    def _holds_modules(self, name: str) -> bool:
        """Whether modules are imported from this folder. If it is itself a package, they could hide others."""
        project, module = self.project, self.name.replace("-", "_")
        if any(project.has(f"{name}/{module}{end}") for end in (".py", "/__init__.py")):
            return True
        if name != "src" or any(map(project.has, ("src/__init__.py", f"{module}/__init__.py", f"{module}.py"))):
            return False
        code = [path for path in project.sources.paths if path.endswith(".py") and is_within(path, project.folder)]
        if not any(is_within(path, project.path(name)) for path in code):
            return False
        sample = (*code[:_SAMPLE], *code[-_SAMPLE:])
        return not any(re.search(r"(?m)^(from|import) src\b", project.sources.text(path)) for path in sample)

    @cached_property
    def entry_points(self) -> dict[str, dict[str, str]]:
        project, poetry = self.pyproject["project"], self.tool["poetry"]
        tables = [("console_scripts", table) for table in (project["scripts"], poetry["scripts"])]
        tables += [("gui_scripts", project["gui-scripts"]), *project["entry-points"].items()]
        tables += [*poetry["plugins"].items(), *self.config["options:entry_points"].items()]
        in_setup = self.setup["entry_points"]
        tables += in_setup.items() or parse_ini("\n".join(in_setup.lines)).items()
        groups: dict[str, dict[str, str]] = {}
        for group, table in tables:
            pairs = [(name, target.text) for name, target in table.items()]
            pairs += [(name.strip(), target.strip()) for name, _, target in (at.partition("=") for at in table.lines)]
            for name, target in pairs:
                if target and re.fullmatch(r"\w[\w.+-]*", name):
                    groups.setdefault(group, {})[name] = target
        return groups

    @property
    def backend(self) -> str:
        return self.pyproject["build-system.build-backend"].text or "setuptools.build_meta:__legacy__"

    @cached_property
    def compiles(self) -> bool:
        is_stated = self.tool["setuptools.ext-modules"] or self.tool["setuptools-rust"] or self.tool["poetry.build"]
        return bool(is_stated or re.search(_COMPILES, self.backend + self.project.text("setup.py")) or self._has("pyx"))

    @cached_property
    def needs_backend(self) -> bool:
        """Whether its build may make files that nothing else can."""
        hooks = (self.tool["hatch.build.hooks.custom"], self.tool["hatch.build.targets.wheel.hooks.custom"])
        has_own_backend = self.pyproject["build-system.backend-path"] or self.project.has("pdm_build.py")
        return bool(self.compiles or any(hooks) or has_own_backend or self._has("c|cc|cpp|cxx"))

    def _has(self, extensions: str) -> bool:
        """Whether such a source lies in a package that it ships, however its build comes to compile that."""
        paths = self.name and self.project.having(rf"^(src/|lib/)?(?!{_NOT_SHIPPED})\w+/.*\.({extensions})$")
        packages = (re.match(r"(src/|lib/)?\w+", path) for path in paths)
        return any(found and self.project.has(f"{found[0]}/__init__.py") for found in packages)

    @property
    def build_requirements(self) -> list[str]:
        if not self.needs_backend:
            return []
        stated = self.pyproject["build-system.requires"].lines
        implied = ["setuptools", *["cython"] * ("Cython" in self.project.text("setup.py"))]
        more = _BACKEND_NEEDS.get(self.backend.partition(".")[0], [])
        return [*(stated or implied), *self.setup["setup_requires"].lines, *more, *["cython"] * self._has("pyx")]


@lru_cache(16)
def _setup_arguments(source: str) -> Parsed:
    """Those of the arguments of `setup()` that are spelled out in setup.py, which is never run to learn them."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Parsed()
    assignments = [node for node in reversed(nodes) if isinstance(node, ast.Assign)]
    names = {target.id: node.value for node in assignments for target in node.targets if isinstance(target, ast.Name)}

    def value(node: ast.AST | None) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if node.id in names:
                names[node.id] = ast.Constant(found := value(names.pop(node.id)))  # read once, and never in a circle
                return found
            case ast.List() | ast.Tuple():
                return [value(item) for item in node.elts]
            case ast.Dict():
                return {str(value(key)): value(item) for key, item in zip(node.keys, node.values, strict=True)}
            case ast.BinOp():
                return [line for side in (node.left, node.right) for line in dict.fromkeys(Parsed(value(side)).lines)]
            case ast.Call() if re.fullmatch(r"dict|(\w+\.)*setup", ast.unparse(node.func)):
                given = {word.arg: value(word.value) for word in node.keywords}
                return {key: item.value for key, item in Parsed(given.pop(None, None)).items()} | given
        return None

    with suppress(RecursionError):
        calls = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"))
        return Parsed(next(filter(None, map(value, calls)), None))
    return Parsed()


def canonical(name: str) -> str:
    """A package's name in the one spelling that installers compare."""
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])
