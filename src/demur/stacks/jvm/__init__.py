"""The JVM: Maven and Gradle. A project that has the files of both is taken for Maven's."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from demur.stacks.common.declared import Package
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Commands, Files, LeftOut, Signs, Stack
from demur.stacks.jvm import gradle, maven, modules

_TESTS = r"(^|/)(src/\w*Test|tests?)/.*\.(java|kt|groovy|scala)$"
# Java ignores TMPDIR, and only bubblewrap gives a run its own /tmp.
_OWN_TMP = {"JAVA_TOOL_OPTIONS": "-Djava.io.tmpdir={home}/.tmp -Duser.home={home}", "~/.tmp/.keep": ""}


class Jvm(Stack):
    name = "jvm"
    programs = "mvnw?|gradlew?"
    builds_inner = True
    runners = (maven.RUNNER, gradle.RUNNER)
    launchers = {r"\./mvnw": "mvn", r"\./gradlew": "gradle"}  # noqa: RUF012
    own_options = r"""(?:getProperty\(|getBoolean\(|SystemProperty\(\s*named *= *)"([\w.-]+)\""""
    variants = r"(?<= )(?:-P ?[\w,-]+|(?:verify|check)(?!\S))"
    files = Files(
        source="java kt kts scala groovy",
        dotted="java kt scala groovy",
        manifests=("pom.xml", *gradle.MANIFESTS),
        requirements=r"\.versions\.toml$",
        locks=r"\.lockfile$",
        config=r"\.gradle$",
        tests=r"[a-z](Tests?|IT)\.(java|kt|scala)$",
        runner_settings=r"""(^|/)(pom\.xml|mvnw|gradlew|testng\.xml|(gradle|junit-platform)\.properties)$
            (^|/)(build|settings)\.gradle[^/]*$ (^|/)\.mvn/ /META-INF/services/org\.junit\.""",
        generated="jar",
        builds=dict.fromkeys(("class", "jar"), "java kt scala groovy"),
    )
    toolchain = Toolchain(
        parts={"lib/modules": "conf jmods release", "bin/m2.conf": "boot conf bin/m2.conf"},
        prefixes=("JAVA_HOME",),
        stores={
            ".m2/repository": (),
            ".m2/wrapper": (),
            ".gradle/caches/modules-2": ("GRADLE_USER_HOME/caches/modules-2",),
            ".gradle/wrapper": ("GRADLE_USER_HOME/wrapper",),
        },
        # Java ignores $HOME, and Maven distrusts a package that came through a mirror which its settings do not name.
        always={
            "MAVEN_OPTS": "-Duser.home={home} -Daether.enhancedLocalRepository.trackingFilename=_untracked"
            # It starts sooner with the quick compiler alone, whose larger frames would overflow javac's usual stack.
            " -XX:TieredStopAtLevel=1 -Xss16m",
            "GRADLE_OPTS": "-Duser.home={home} -Dorg.gradle.daemon=false",
        },
        by_sandbox={"landlock": _OWN_TMP, "sandbox-exec": _OWN_TMP},
        offline={
            "~/.mavenrc": 'set -- --offline "$@"\n',
            f"~/{gradle.RUN_HOME}/init.d/offline.gradle": "startParameter.offline = true\n",
        },
    )
    signs = Signs(
        missing=r"the artifact [\w.-]+:([\w.-]+)|No cached version of [\w.-]+:([\w.-]+)",
        not_downloaded=r"^\S*\[(?:ERROR|FATAL)\] (?:Failed to execute goal|Plugin | *Non-resolvable| *Unresolveable)"
        r".*(?: in offline mode|repository system is offline|No versions available for)"
        r"|^\S*\[ERROR\] (?:No plugin found for prefix|Error resolving version for plugin|Detected Maven Version) "
        r"|^ *> .*No cached .*available for offline mode|^Plugin \[id: .*\] was not found in any of"
        r"|^\tat org\.(?:gradle|apache\.maven)\.wrapper\.|^(?:wget|curl): Failed to fetch \S+/apache-maven-",
        cut_short=r"^\[INFO\] .* \.+ SKIPPED$|The forked VM terminated.*",
        assertion="ComparisonFailure",
        around_reason=r"^[\w.]+Exception: (?:Assumption failed: )?",
        remedies={
            r"Detected (?:Maven|JDK) [Vv]ersion.* not in the allowed range": "Put the Maven or JDK that the project "
            "asks for first on PATH, and point JAVA_HOME at that JDK.",
            r"SocketException: Operation not permitted": "It opens a UDP socket, as Gradle always does, and Landlock "
            'denies those. Install bubblewrap, and leave `sandbox.kind = "auto"` in demur.toml.',
        },
    )

    def commands(self, project: Project) -> Commands:
        if project.having(_TESTS):
            if _is_maven(project):
                yield "tests", maven.command(project)
            elif project.has(*gradle.MANIFESTS):
                yield "tests", f"gradle --offline {gradle.test_tasks(project)}"

    def left_out(self, project: Project, commands: str) -> Iterator[LeftOut]:
        return maven.left_out(project, commands) if _is_maven(project) else gradle.left_out(project, commands)

    def includes(self, outer: Project, inner: Project) -> bool:
        if outer.has("pom.xml") and inner.has("pom.xml"):
            return modules.includes(outer, inner)
        return outer.has(*gradle.MANIFESTS) and inner.has(*gradle.MANIFESTS) and not inner.has(*gradle.SETTINGS)

    def workspace(self, project: Project) -> Project:
        return self.builder(project)

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        found = gradle.environment(project, places) if project.has(*gradle.MANIFESTS) else Environment()
        if project.has("pom.xml"):
            found = replace(found, env=found.env | maven.settings())
        if _is_maven(project):
            found = replace(found, env=found.env | maven.WRAPPER.variables(project, places))
        has_build = project.has(*self.files.manifests)
        if not has_build or not Project.at(project.sources, project.folder).having(_TESTS):  # as a mobile app's shell
            return found
        if not _is_maven(project) and gradle.has_no_downloads(project, places):
            return Environment("Gradle has downloaded nothing")
        wrapper = maven.WRAPPER if _is_maven(project) else gradle.WRAPPER
        name = wrapper.distribution(project)
        if not name or wrapper.installed(project, places) or any(place.is_made for place in places):
            return found
        # Versions of Gradle differ much, so the system's is taken only where it has already built the project.
        is_built = _is_maven(project) or any(place.folder(project.path(".gradle")) for place in places)
        return found if is_built and project.sources.which(wrapper.program) else Environment(f"{name} is not installed")

    def locked(self, name: str, text: str) -> Iterator[Package]:
        if name.endswith(".lockfile"):
            yield from (Package(*entry) for entry in re.findall(r"(?m)^([\w.-]+:[\w.-]+):([^=\s]+)", text))

    def recipe(self, project: Project) -> Recipe | None:
        if _is_maven(project):
            return maven.recipe(project)
        return gradle.recipe(project) if project.has(*gradle.MANIFESTS) else None

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        """JaCoCo, for a run that measures covered lines."""
        from demur.stacks.jvm.coverage import JACOCO

        return JACOCO if ".lines/jvm/" in command else None


def _is_maven(project: Project) -> bool:
    can_run = project.has("mvnw") or project.sources.which("mvn")
    return project.has("pom.xml") and bool(can_run or not project.has(*gradle.MANIFESTS))


STACK = Jvm()
