"""PHP: Composer and PHPUnit."""

import re
from collections.abc import Iterable, Iterator, Sequence

from demur.core.runs import JUNIT
from demur.stacks.common import junit
from demur.stacks.common.declared import Package
from demur.stacks.common.environment import Environment, Folder, Place, Recipe, Toolchain
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import Parsed, parse_json
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Selection, TestRunner, names_of
from demur.stacks.common.stack import Commands, Files, Signs, Stack

_MANIFEST, _LOCK = "composer.json", "composer.lock"
_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
_COMPOSER = "composer --no-interaction --no-plugins --no-scripts"


def _select(tests: Selection, _: Locator) -> list[str]:
    names = names_of(tests, r"\w+")
    return names and ["--filter", rf"/::({'|'.join(names)})\b/"]


_PHPUNIT = TestRunner(
    "phpunit", r"phpunit(?!\S)", junit.read, _select, launchers="php", report=lambda command: ["--log-junit", JUNIT]
)


class Php(Stack):
    name = "php"
    programs = "php|phpunit|composer"
    suites = ("phpunit",)
    runners = (_PHPUNIT,)
    files = Files(
        source="php",
        manifests=(_MANIFEST,),
        tests=r"[a-z](Tests?|IT)\.php$",
        runner_settings=r"(^|/)phpunit(\.dist)?\.xml[^/]*$",
        litter=r"\.phpunit(\.result)?\.cache",
        runner_keys={_MANIFEST: "scripts"},
        interpreters={"php": "php"},
    )
    toolchain = Toolchain(project_programs=("vendor/bin",))
    # Only a run that reaches its last test ends its line of progress with a count.
    signs = Signs(cut_short=r"^[.FEWSIRDN]+$(?=\n\nTime: )", frames=r"^/\S+\.php:\d+$")

    def commands(self, project: Project) -> Commands:
        if "pestphp/pest" in _required(project):  # it has PHPUnit's settings, but PHPUnit cannot run its tests
            return
        if project.has(*_SETTINGS):
            yield "tests", "phpunit"
        elif project.having(r"^tests/.*Test\.php$"):
            yield "tests", "phpunit tests"

    def amend_junit(self, cases: Iterable[JunitCase], locator: Locator) -> Iterable[JunitCase]:
        """The rows of a data provider are one test's parameters: `testTotal with data set #0` is `testTotal[#0]`."""
        for each in cases:
            name, _, row = each.element.get("name", "").partition(" with data set ")
            if row and (path := each.case.path) and path.endswith(".php"):
                owner = each.element.get("classname")
                yield each._replace(case=junit.result(each.element, name, path, path, owner, f"{name}[{row}]"))
            else:
                yield each

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        if not project.has(_MANIFEST):
            return Environment()
        generate = f"{_COMPOSER} --quiet dump-autoload"
        if not _required(project) or project.has("vendor/autoload.php"):
            return Environment(generate=generate)
        for place in places:
            if (vendor := place.folder(project.path("vendor"))) and not _missing(project, place):
                # A copy, since the autoloader finds the project's source from its own real path.
                folder = Folder(project.path("vendor"), vendor, "copy", programs="bin")
                return Environment(folders=(folder,), generate=generate)
        return Environment(lacks=f"{_missing(project, places[0]) or 'vendor'} is not installed")

    def locked(self, name: str, text: str) -> Iterator[Package]:
        for each in _packages(parse_json(text)) if name == _LOCK else ():
            yield Package(each["name"].text, each["version"].text, each["source.url"].text or each["dist.url"].text)

    def place_of(self, package: Package) -> str:
        return package.name

    def recipe(self, project: Project) -> Recipe | None:
        if not project.has(_MANIFEST):
            return None
        inputs = tuple(project.path(name) for name in (_MANIFEST, _LOCK) if project.has(name))
        download = f"{_COMPOSER} install --no-autoloader"
        return Recipe(inputs, download, registries=_registries(project), leftovers=("~/.cache", "~/.composer"))


def _required(project: Project) -> list[str]:
    """The packages that the manifest names, without PHP itself and its extensions."""
    manifest = parse_json(project.text(_MANIFEST))
    return [name.lower() for key in ("require", "require-dev") for name in manifest[key].texts if "/" in name]


def _packages(listing: Parsed) -> list[Parsed]:
    return [*listing["packages"], *listing["packages-dev"]]


def _missing(project: Project, place: Place) -> str | None:
    """The first package that is locked or required, and that the place lacks."""
    installed = _packages(parse_json(place.text(project.path("vendor/composer/installed.json"))))
    versions = {each["name"].text: each["version"].text for each in installed}
    for locked in _packages(parse_json(project.text(_LOCK))):
        if versions.get(name := locked["name"].text) != locked["version"].text:
            return f"{name} {locked['version'].text}"
    provided = {name for each in installed for key in ("provide", "replace") for name in each[key].texts}
    return next((name for name in _required(project) if name not in versions and name not in provided), None)


def _registries(project: Project) -> tuple[str, ...]:
    """The addresses of the manifest's repositories, and the hosts of the locked packages."""
    repositories = parse_json(project.text(_MANIFEST))["repositories"].walk()
    locked = _packages(parse_json(project.text(_LOCK)))
    urls = (url for each in locked for key in ("dist", "source") for url in each[key].walk() if ":" in url)
    hosts = {re.sub(r"(://[^/]*).*", r"\1", url) for url in urls}
    return tuple(sorted(hosts | {text for text in repositories if ":" in text}))


STACK = Php()
