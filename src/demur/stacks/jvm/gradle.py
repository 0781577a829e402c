"""Gradle: its home folder in a run, the dependencies that a build spells out, downloads, and what its log adds."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from demur.core.runs import TestCase
from demur.stacks.common import junit
from demur.stacks.common.environment import Environment, Folder, Place, Recipe
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import Parsed, parse_toml, read_file
from demur.stacks.common.project import Project
from demur.stacks.common.runner import ARGUMENTS, Selection, TestRunner
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.workflows import lines_anywhere
from demur.stacks.jvm.maven import classes_of
from demur.stacks.jvm.wrappers import Wrapper

SETTINGS = ("settings.gradle", "settings.gradle.kts")
MANIFESTS = ("build.gradle", "build.gradle.kts", *SETTINGS)
WRAPPER = Wrapper(
    "gradle", "gradlew", "gradle/wrapper/gradle-wrapper.properties", ".gradle/wrapper", "GRADLE_USER_HOME"
)
# Gradle writes to its home folder, so a run has one of its own, and reads the downloads as a shared cache.
RUN_HOME = ".gradle-run"

_INPUTS = r"(^|/)(buildSrc|build-logic)/|^(?!(.*/)?src/).*\.(gradle|gradle\.kts|properties|toml|lockfile)$"
_FURTHER_SET = r"(?:^|/)src/((?:i|int|integ|integration|func|functional|e2e|acceptance|system|smoke)Test)/"
_FAILED_TASK = r"(?m)^Execution failed for task '([^'\n]+)'.*\n((?:[> ].*\n)*)"
_COMPLAINT = r"(?m)^(?:e: |\S.*?:\d+: error: ).*"
_PROPERTIES = """org.gradle.daemon=false
org.gradle.vfs.watch=false
org.gradle.welcome=never
kotlin.compiler.execution.strategy=in-process
"""
# `--tests` would fail in each subproject that has none of them.
_SELECTING = """def chosen = System.getProperty('demur.tests')
if (chosen) allprojects {
    tasks.withType(Test).configureEach { task ->
        task.filter.failOnNoMatchingTests = false
        chosen.split(',').each { task.filter.includeTestsMatching(it) }
    }
}
"""
# Tests that are a program of their own leave no report. The log tells only if they fail.
_PROGRAMS = """allprojects {
    [JavaExec, Exec].each { type ->
        tasks.withType(type).configureEach { task ->
            def line = "Test program passed: $task.path".toString()
            if (task.name ==~ /(?i)(run|unit|all)*tests?(suite|runner)?/) task.doLast { println "\\n$line" }
        }
    }
}
"""
_RESOLVING = """allprojects { project ->
    project.tasks.register('downloadForTests') {
        doLast {
            project.configurations.findAll { it.canBeResolved }.each { configuration ->
                def isNeeded = configuration.name ==~ /(compile|testCompile|testRuntime)Classpath/
                try {
                    configuration.incoming.artifactView { view ->
                        view.lenient(!isNeeded)
                        view.componentFilter { !(it instanceof ProjectComponentIdentifier) }
                    }.files.files
                } catch (error) {
                    if (isNeeded) throw error
                }
            }
        }
    }
}
"""
_KEEP_DOWNLOADS = """find . -mindepth 1 -delete
find ~/.gradle ~/.gradle/caches -mindepth 1 -maxdepth 1 ! -name caches ! -name modules-2 ! -name wrapper \\
    -prune -exec rm -rf {} +
"""
_DOWNLOAD = """tool --quiet --init-script ~/download.gradle -Dorg.gradle.configuration-cache=false \\
    -Dorg.gradle.unsafe.configuration-cache=false downloadForTests || exit
"""
# A build that loads nothing of the project's. Each coordinate is resolved alone, and then along with the platforms.
_TOP_UP_BUILD = """apply plugin: 'java'
repositories {
    file('repositories').eachLine { line ->
        if (line.startsWith('http')) maven { url = line; allowInsecureProtocol = true } else "$line"()
    }
}
def all = file('coordinates').readLines(), versioned = all.findAll { it.count(':') == 2 }
def platforms = versioned.findAll { it =~ /[:-](bom|dependencies|platform):/ }
(versioned.collect { [it] } + [all]).eachWithIndex { names, number ->
    ['java-api', 'java-runtime'].each { usage ->
        def wanted = configurations.create("$usage$number")
        wanted.attributes.attribute(Usage.USAGE_ATTRIBUTE, objects.named(Usage, usage))
        names.each { dependencies.add(wanted.name, it in platforms ? dependencies.platform(it) : it) }
        wanted.incoming.artifactView { it.lenient(true) }.files.files
    }
}
"""
_TOP_UP = """for own in ~/.gradle/wrapper/dists/*/*/*/bin; do test ! -d "$own" || PATH=$own:$PATH; done
gradle --quiet help
"""
_QUOTED = r"""["']([^"'\s]+)["']"""
# Each gives the parts of a coordinate: as one string, or as named arguments.
_LIBRARIES = (
    r"""["']([\w.-]+):([\w.-]+)(?::([^"'\s:@]+))?["']""",
    rf"group *[:=] *{_QUOTED}, *name *[:=] *{_QUOTED}(?:, *version *[:=] *{_QUOTED})?",
)
_PLUGIN = rf"\bid[ (]+{_QUOTED}[ ).]+version[ (]+{_QUOTED}"
_ASSIGNMENT = r"""(?m)(\w+)["']?\]? *[=:,] *["']?(\d[\w.+-]*)["']?[ \t,;)\]]*(?://.*)?$"""
_REPOSITORY = r"""\bmaven\s*(?:\(|\{[^{}]*?\b(?:url|setUrl))[\s=(]*(?:url *= *)?(?:uri\()?["'](https?://[^"'\s$]+)"""
_PUBLISHING = r"(?ms)^([ \t]*)publishing *\{ *$.*?^\1\}"


def test_tasks(project: Project) -> str:
    """Kotlin Multiplatform has no `test`, but a task for each target."""
    scripts = project.text(*project.having(r"\.gradle(\.kts)?$"))
    if project.having(r"(^|/)src/(common|jvm)Test/") and re.search(r"\bjvm *(\(\)|\{)", scripts):
        return "test jvmTest" if project.having(r"(^|/)src/test/") else "jvmTest"
    return "test"


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    """The source sets that have a task of their own, such as `integrationTest`."""
    names = sorted({name for path in project.files for name in re.findall(_FURTHER_SET, path)[:1]})
    for name in (name for name in names if not re.search(rf"gradlew? .*\b({name}|check|build)\b", commands)):
        is_task = re.search(rf"\b{name}\b", project.text(*project.having(r"\.gradle(\.kts)?$")))
        is_run = any(re.search(rf"\b({name}|check|build)\b", line) for line in lines_anywhere(project, "gradlew?"))
        yield LeftOut(project.having(rf"(^|/)src/{name}/"), f"gradle --offline {name}" if is_task and is_run else "")


def has_no_downloads(project: Project, places: Sequence[Place]) -> bool:
    """Whether a run is sure to lack its dependencies, so that starting Gradle to learn it would be a waste."""
    own = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle", "caches/modules-2")
    if own.is_dir() or any(place.is_made or place.is_wrapped for place in places):
        return False
    return any("repositories" in project.text(name) for name in MANIFESTS)


def environment(project: Project, places: Sequence[Place]) -> Environment:
    env = {
        "GRADLE_USER_HOME": f"{{home}}/{RUN_HOME}",
        "GRADLE_RO_DEP_CACHE": "{home}/.gradle/caches",
        f"~/{RUN_HOME}/gradle.properties": _PROPERTIES,
        f"~/{RUN_HOME}/init.d/select.gradle": _SELECTING,
        f"~/{RUN_HOME}/init.d/programs.gradle": _PROGRAMS,
    }
    if not (found := WRAPPER.installed(project, places)):
        return Environment(env=env)
    # The wrapper takes a lock beside its distribution.
    name = WRAPPER.distribution(project)
    place, source = f"~/{RUN_HOME}/wrapper/dists/{name}", found[0] / "dists" / name
    folder = Folder(place, source, caches=(f"{name}.zip.lck",), origin=source, opened=("*",))
    return Environment(folders=(folder,), env=env | WRAPPER.variables(project, places))


def recipe(project: Project) -> Recipe:
    files = {path: project.text(path) for path in sorted(Project.at(project.sources, project.folder).having(_INPUTS))}
    return Recipe(
        tuple(map(project.path, files)),
        download_running_code=WRAPPER.choosing(project) + _DOWNLOAD + _KEEP_DOWNLOADS,
        needs_checkout=True,
        top_up=_top_up(files),
        registries=tuple(repositories_in(files)),
        files={"~/download.gradle": _RESOLVING, "~/.gradle/gradle.properties": _PROPERTIES + _proxies()},
        borrows=WRAPPER.borrows(project),
        leftovers=(".git",),
    )


def _top_up(files: dict[str, str]) -> str:
    """Downloads the dependencies that the build's files spell out. Those reach Gradle only as lists."""
    coordinates, scripts = coordinates_in(files), "\n".join(files.values())
    built_in = [name for name in ("mavenCentral", "google", "gradlePluginPortal") if f"{name}()" in scripts]
    built_in += ["gradlePluginPortal"] * any(".gradle.plugin:" in each for each in coordinates)
    written = {
        "coordinates": "\n".join(coordinates),
        "repositories": "\n".join(dict.fromkeys([*repositories_in(files), *built_in])),
        "settings.gradle": "",
        "build.gradle": _TOP_UP_BUILD,
        "gradle.properties": _PROPERTIES + _proxies(),
    }
    lines = "".join(f"printf %s {shlex.quote(text)} >{name}\n" for name, text in written.items())
    return f'set -e; cd "$(mktemp -d)"\n{lines}{_TOP_UP}{_KEEP_DOWNLOADS}'


def read(text: str, locator: Locator) -> list[TestCase]:
    """Read a report, or the log. Only the log tells of code that was not compiled, or of a JVM that died."""
    if junit.is_report(text):
        return junit.read(text, locator)
    complaints = "".join(f"{line}\n" for line in re.findall(_COMPLAINT, text)[:10])
    passed = [TestCase(task, task, "passed", None, "") for task in re.findall(r"(?m)^Test program passed: (\S+)", text)]
    return passed + [
        TestCase(task, task, "error", None, complaints * ("ompil" in task) + cause.lstrip("> "))
        for task, cause in re.findall(_FAILED_TASK, text)
        if not cause.startswith("> There were failing tests")
    ]


def _select(tests: Selection, _: Locator) -> list[str]:
    classes = classes_of(tests)
    return classes and [f"-Ddemur.tests={','.join(f'*{name}' for name in classes)}"]


def _proxies() -> str:
    """The user's settings for proxies, without their logins. Java ignores the usual variables."""
    text = read_file(Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle", "gradle.properties"))
    return "\n".join(re.findall(r"(?m)^systemProp\.https?\.(?:proxyHost|proxyPort|nonProxyHosts)\b.*", text))


def coordinates_in(files: dict[str, str]) -> list[str]:
    """Each as `group:name:version`, or `group:name` where a platform gives the version. Some may be no dependency."""
    scripts = "\n".join(text for path, text in files.items() if not path.endswith(".toml"))
    versions = dict(re.findall(_ASSIGNMENT, scripts))
    scripts = re.sub(r"\$\{?(?:\w+\.)*(\w+)\}?", lambda use: versions.get(use[1], "$"), scripts)
    found = [parts for pattern in _LIBRARIES for parts in re.findall(pattern, scripts)]
    found += (_marker(*plugin) for plugin in re.findall(_PLUGIN, scripts))
    found += (parts for path in files if path.endswith(".toml") for parts in _catalog(parse_toml(files[path])))
    joined = (":".join(filter(None, parts)) for parts in found)
    return sorted({each for each in joined if re.fullmatch(r"[\w.-]+:[\w.-]+(:[\w.+-]+)?", each)})


def repositories_in(files: dict[str, str]) -> list[str]:
    """The URLs that the build names for its dependencies, in its order."""
    return list(dict.fromkeys(re.findall(_REPOSITORY, re.sub(_PUBLISHING, "", "\n".join(files.values())))))


def _catalog(catalog: Parsed) -> Iterator[tuple[str, ...]]:
    versions = catalog["versions"].texts

    def version(entry: Parsed) -> str:
        return entry["version"].text or versions.get(entry["version.ref"].text, "")

    for _, entry in catalog["libraries"].items():
        yield entry.text or entry["module"].text, entry["group"].text, entry["name"].text, version(entry)
    for _, entry in catalog["plugins"].items():
        name, _, stated = entry.text.partition(":")
        yield _marker(name or entry["id"].text, stated or version(entry))


def _marker(plugin: str, version: str) -> tuple[str, ...]:
    """The coordinate under which Gradle looks a plugin up."""
    return plugin, f"{plugin}.gradle.plugin", version


RUNNER = TestRunner(
    "gradle",
    rf"gradlew?(?=.* (?:[\w:-]*:)?(?:\w*[tT]ests?|check|build)(?![^\s;&|)]))(?!.* -x :?test\b){ARGUMENTS}",
    read,
    _select,
    always=("--continue", "--console=plain"),
    prints=True,
    collect=("**/test-results/**/TEST-*.xml",),
)
