"""Maven: its commands, the user's mirrors, downloads, and what its log adds to Surefire's reports."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from demur.core.rules.paths import is_within
from demur.core.runs import TestCase
from demur.stacks.common import junit
from demur.stacks.common.environment import Recipe
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.parsing import without_logins
from demur.stacks.common.project import Project
from demur.stacks.common.runner import ARGUMENTS, Selection, TestRunner, files_of
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.workflows import lines_anywhere
from demur.stacks.jvm import modules
from demur.stacks.jvm.wrappers import Wrapper

WRAPPER = Wrapper("mvn", "mvnw", ".mvn/wrapper/maven-wrapper.properties", ".m2/wrapper")

# What the user's settings say of where to download, and nothing that can hold a login.
_SETTINGS = """settings mirrors mirror id url mirrorOf blocked proxies proxy active protocol host port nonProxyHosts
    profiles profile activation activeByDefault repositories repository pluginRepositories pluginRepository releases
    snapshots enabled activeProfiles activeProfile"""
# A message of several lines has the level only before its first.
_CRASH = (
    r"(?m)^(?:\[ERROR\] .*?)?(The forked VM terminated.*|There was an? .{5,22} in the fork.*"
    r"|org\.apache\.maven\.surefire\.booter\.SurefireBooterForkException.*)"
)
# Under --quiet, only an old Surefire prints anything, and its summary is then the last sign.
_ENDED = r"\] BUILD |\nResults :\n"
_FAILED_GOAL = r"(?m)^\[ERROR\] Failed to execute goal (?:(\S+) \(\S*\) )?on project ([^\s:]+):(.*(?:\n.+){0,20})"
_INTEGRATION_TEST = r"(^|/)src/(test|it)/(java|kotlin|groovy|scala)/(.*/)?(IT[A-Z][a-z]\w*|\w+IT(Case)?)\.\w+$"
_VERIFIES = r" (verify|install|integration-test)\b"
_SKIPS = r" -D ?(skip(Tests|ITs)|maven.test.skip)(?!=false)"
# Surefire fetches what runs the tests only once it has found a class. It is given an empty one, so that none runs.
_DOWNLOAD = r"""
find . -name pom.xml | while read -r pom; do
    classes="${pom%/*}/target/test-classes" && mkdir -p "$classes" && : > "$classes/Placeholder.class"
done
tool --batch-mode --no-transfer-progress --fail-never test -Dtest=Placeholder -Dmaven.test.failure.ignore=true \
    -Dmaven.compiler.failOnError=false -Dsurefire.failIfNoSpecifiedTests=false > ~/log 2>&1
code=$?
grep -E '^\[(ERROR|FATAL)\].*(Could not transfer|Non-resolvable|Could not find artifact)' ~/log && exit 1
# Not `verify`, which may start the application while the network is open.
for goals in 'package -DskipTests' 'test-compile failsafe:integration-test -Dit.test=Placeholder'; do
    [ -z "$further" ] || tool $further --fail-never -Dmaven.compiler.failOnError=false $goals > /dev/null 2>&1
done
test $code = 0 || tail -n 30 ~/log
find . -mindepth 1 -delete
exit $code
"""
# In an empty project, so that Maven loads no extension that the change names.
_TOP_UP = r"""set -e
pom=$PWD/pom.xml; cd "$(mktemp -d)"; mkdir -p .mvn classes/META-INF/plexus
for own in ~/.m2/wrapper/dists/*/*/bin ~/.m2/wrapper/dists/*/*/*/bin; do test ! -d "$own" || PATH=$own:$PATH; done
echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
    <packaging>pom</packaging></project>' > pom.xml
echo '<component-set><components><component><role>org.apache.maven.AbstractMavenLifecycleParticipant</role>
    <role-hint>download</role-hint><implementation>Download</implementation></component></components>
    </component-set>' > classes/META-INF/plexus/components.xml
cat > Download.java <<'END'
%s
END
maven=$(mvn --batch-mode --version | sed -n 's/^Maven home: //p')
"${JAVA_HOME:+$JAVA_HOME/bin/}javac" -nowarn -proc:none -cp "$maven/lib/*:$maven/boot/*" -d classes Download.java
mvn --batch-mode --quiet -Dmaven.ext.class.path=classes -Ddownload.pom="$pom" validate
"""


def command(project: Project, *profiles: str) -> str:
    phase = "package" if modules.needs_packaging(project) else "test"
    return " ".join(["mvn --batch-mode", *(f"-P{name}" for name in profiles), "--offline", phase])


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    """The modules that only a profile lists; and Failsafe's classes, unless Surefire is told to take them."""
    for profile, files in modules.behind_profiles(project):
        if profile not in _profiles_named(commands):
            yield LeftOut(files, command(project, profile) if profile in _profiles_for_modules(project) else "")
    files = project.having(_INTEGRATION_TEST)
    poms = modules.poms_of(project) if files else ""
    is_included = "failsafe" not in poms and re.search(r"<include>[^<]*(IT|/\*\.)", poms)
    if files and not is_included and not re.search(rf"mvnw? .*{_VERIFIES}", commands):
        profiles = _profiles_for_failsafe(project)
        options = "".join(f" -P{name}" for name in profiles or ())
        yield LeftOut(files, "" if profiles is None else f"mvn --batch-mode{options} --offline verify")


def _own_runs(project: Project, phases: str) -> str:
    lines = lines_anywhere(project, "mvnw?")
    return "\n".join(line for line in lines if re.search(phases, line) and not re.search(_SKIPS, line))


def _profiles_named(commands: str) -> set[str]:
    return set(re.findall(r"[\w.-]+", " ".join(re.findall(r" -P ?(\S+)", commands))))


def _profiles_for_modules(project: Project) -> list[str]:
    """Those that add modules with tests, and that the project itself tests with."""
    adding = {name for name, _ in modules.behind_profiles(project)}
    return sorted(adding and adding & _profiles_named(_own_runs(project, rf"{_VERIFIES}| (test|package)\b")))


def _profiles_for_failsafe(project: Project) -> list[str] | None:
    """Those that set it up in the project's own run of it. None if there is no such run."""
    poms = modules.poms_of(project)
    if "failsafe" not in poms or not project.having(_INTEGRATION_TEST) or not (runs := _own_runs(project, _VERIFIES)):
        return None
    return sorted(_profiles_named(runs) & {name for name, text in modules.profiles_in(poms) if "failsafe" in text})


def _further_options(project: Project) -> str:
    """The options with which to download for more than a plain `mvn test`. Empty if no check goes beyond that."""
    project = Project.at(project.sources, project.folder)
    for_failsafe, for_modules = _profiles_for_failsafe(project), _profiles_for_modules(project)
    if for_failsafe is None and not for_modules and not modules.needs_packaging(project):
        return ""
    return " ".join(["--batch-mode", *(f"-P{name}" for name in (*(for_failsafe or ()), *for_modules))])


def settings() -> dict[str, str]:
    """The user's mirrors and proxies. Runs need them too, since Maven files downloads under their mirror."""
    from xml.etree import ElementTree

    with suppress(OSError, ValueError, ElementTree.ParseError):
        root = ElementTree.parse(Path.home() / ".m2/settings.xml").getroot()
        kept = _SETTINGS.split()
        for element in list(root.iter()):
            element[:] = [child for child in element if child.tag.rpartition("}")[2] in kept]
            element.tag, element.attrib = element.tag.rpartition("}")[2], {}
            element.text = without_logins(element.text or "")
        return {"~/.m2/settings.xml": ElementTree.tostring(root, "unicode")}
    return {}


def recipe(project: Project) -> Recipe:
    poms = project.sources.files_named("pom.xml")
    texts = modules.uncommented("\n".join(map(project.sources.text, poms)))
    own = (path for path in project.sources.paths if is_within(path, project.path(".mvn")))
    return Recipe(
        (*poms, *sorted(own)),
        download_running_code=f"{WRAPPER.choosing(project)}further='{_further_options(project)}'{_DOWNLOAD}",
        needs_checkout=True,
        top_up=_TOP_UP % Path(__file__).with_name("Download.java").read_text(),
        registries=tuple(sorted(set(_repositories(texts)))),
        files=settings(),
        borrows=WRAPPER.borrows(project),
        leftovers=(".git", "~/log"),
    )


def read(text: str, locator: Locator) -> list[TestCase]:
    """Read a report, or the log. Only the log tells of a module that was not built, or of a JVM that died."""
    if junit.is_report(text):
        return junit.read(text, locator)
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    crash = found[1] if (found := re.search(_CRASH, text)) else ""
    if " T E S T S" in text and not re.search(_ENDED, text.rpartition(" T E S T S")[2]):
        crash = crash or "Maven ended before its last test"  # the tests ran in its own JVM, and ended it
    cases = [TestCase("the tests' JVM", "the tests' JVM", "error", None, crash)] if crash else []
    for goal, module, said in re.findall(_FAILED_GOAL, text):
        if not (re.search("surefire|failsafe", goal) and (crash or "There are test failures" in said)):
            name = id_of(module, goal.rpartition(":")[2] or "dependencies")
            message = re.sub(r"(?m)^\[ERROR\] ?|^ Compilation failure.*", "", said.partition("-> [Help")[0])
            cases.append(TestCase(name, name, "error", None, message.strip()))
    return cases


def classes_of(tests: Selection) -> list[str]:
    """Patterns for the tests' classes, with those nested in them."""
    return [f"{posixpath.splitext(posixpath.basename(path))[0]}*" for path in files_of(tests)]


def _select(tests: Selection, _: Locator) -> list[str]:
    # Surefire would run Failsafe's classes too, and before what they need is started.
    classes = [] if any(re.search(_INTEGRATION_TEST, path) for path in files_of(tests)) else classes_of(tests)
    return classes and [f"-Dtest={','.join(classes)}", "-Dsurefire.failIfNoSpecifiedTests=false"]


def _repositories(poms: str) -> Iterator[str]:
    """Each address, and the value of each property that goes into one."""
    lists = re.findall(r"(?s)<(?:r|pluginR)epositories\b.*?(?:</(?:r|pluginR)epositories|\Z)", poms)
    waiting = [url.strip() for url in re.findall(r"(?s)<url\b[^<>]*>(.*?)(?:</url|\Z)", "".join(lists))]
    seen: set[str] = set()
    for value in waiting:
        yield value.rstrip("/")
        for name in set(re.findall(r"\$\{([^${}]+)\}", value)) - seen:
            seen.add(name)
            waiting += re.findall(rf"(?s)<{re.escape(name)}\s*>(.*?)(?:</|\Z)", poms)


RUNNER = TestRunner(
    "maven",
    rf"mvnw?(?=.* (?:test|verify|package|install)\b)(?!.* -D(?:skipTests|maven.test.skip)(?!=false)){ARGUMENTS}",
    read,
    _select,
    always=("--batch-mode", "--fail-at-end", "-Dmaven.test.failure.ignore=true"),
    prints=True,
    collect=("**/surefire-reports/**/TEST-*.xml", "**/failsafe-reports/**/TEST-*.xml"),
)
