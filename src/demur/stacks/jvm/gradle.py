"""Gradle: its home folder in a run, downloads, and what its log adds to the reports of its test tasks."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from demur.core.rules.paths import is_within
from demur.core.runs import TestCase
from demur.stacks.common import junit
from demur.stacks.common.environment import Environment, Folder, Place, Recipe
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import ARGUMENTS, TestRunner, Tests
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
_DOWNLOAD = """tool --quiet --init-script ~/download.gradle -Dorg.gradle.configuration-cache=false \\
    -Dorg.gradle.unsafe.configuration-cache=false downloadForTests || exit
find . -mindepth 1 -delete
find ~/.gradle ~/.gradle/caches -mindepth 1 -maxdepth 1 ! -name caches ! -name modules-2 ! -name wrapper \\
    -prune -exec rm -rf {} +
"""


def environment(project: Project, places: Sequence[Place]) -> Environment:
    env = {
        "GRADLE_USER_HOME": f"{{home}}/{RUN_HOME}",
        "GRADLE_RO_DEP_CACHE": "{home}/.gradle/caches",
        f"~/{RUN_HOME}/gradle.properties": _PROPERTIES,
        f"~/{RUN_HOME}/init.d/select.gradle": _SELECTING,
    }
    if not (found := WRAPPER.installed(project, places)):
        return Environment(env=env)
    # The wrapper takes a lock beside its distribution.
    name = WRAPPER.distribution(project)
    place, source = f"~/{RUN_HOME}/wrapper/dists/{name}", found[0] / "dists" / name
    folder = Folder(place, source, caches=(f"{name}.zip.lck",), origin=source, opened=("*",))
    return Environment(folders=(folder,), env=env | WRAPPER.variables(project, places))


def recipe(project: Project) -> Recipe:
    paths = (path for path in project.sources.paths if is_within(path, project.folder))
    return Recipe(
        tuple(sorted(path for path in paths if re.search(_INPUTS, path.removeprefix(f"{project.folder}/")))),
        download_running_code=WRAPPER.choosing(project) + _DOWNLOAD,
        needs_checkout=True,
        files={"~/download.gradle": _RESOLVING, "~/.gradle/gradle.properties": _PROPERTIES + _proxies()},
        borrows=WRAPPER.borrows(project),
        leftovers=(".git",),
    )


def read(text: str, locator: Locator) -> list[TestCase]:
    """A report, or the log. Only the log tells of code that was not compiled, or of a JVM that died."""
    if text.lstrip("\ufeff").startswith(("<?xml", "<testsuite")):
        return junit.read(text, locator)
    complaints = "".join(f"{line}\n" for line in re.findall(_COMPLAINT, text)[:10])
    return [
        TestCase(task, task, "error", None, complaints * ("ompil" in task) + cause.lstrip("> "))
        for task, cause in re.findall(_FAILED_TASK, text)
        if not cause.startswith("> There were failing tests")
    ]


def _select(tests: Tests, _: Locator) -> list[str]:
    classes = classes_of(tests)
    return classes and [f"-Ddemur.tests={','.join(f'*{name}' for name in classes)}"]


def _proxies() -> str:
    """The user's, without their logins. Java ignores the usual variables."""
    home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")
    with suppress(OSError):
        text = (home / "gradle.properties").read_text("utf-8-sig", "replace")
        return "\n".join(re.findall(r"(?m)^systemProp\.https?\.(?:proxyHost|proxyPort|nonProxyHosts)\b.*", text))
    return ""


RUNNER = TestRunner(
    "gradle",
    rf"gradlew?(?=.* (?:[\w:-]*:)?(?:\w*[tT]ests?|check|build)(?![^\s;&|)]))(?!.* -x :?test\b){ARGUMENTS}",
    read,
    _select,
    always=("--continue", "--console=plain"),
    prints=True,
    collect=("**/test-results/**/TEST-*.xml",),
)
