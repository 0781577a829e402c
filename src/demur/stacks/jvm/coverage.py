"""Covered lines on the JVM, by JaCoCo's agent on the changed packages."""

import posixpath
import re
import shlex

from demur.core.runs import Hits
from demur.stacks.common.coverage import Measurement, Meter, NotMeasured, Wanted, none_ran
from demur.stacks.common.environment import Precompiled
from demur.stacks.common.locator import Locator

_VERSION = "0.8.14"
# The project's own kind of tool fetches it, in an empty project, so that the user's mirrors apply.
_DOWNLOAD = rf"""keep_manifests; cd "$(mktemp -d)"; mkdir -p ~/.jacoco
if command -v mvn; then
    extension() {{ echo "<extension><groupId>org.jacoco</groupId><artifactId>org.jacoco.$1</artifactId>
        <version>{_VERSION}</version></extension>"; }}
    echo "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
        <packaging>pom</packaging><build><extensions>$(extension agent)$(extension cli)</extensions></build>
        </project>" >pom.xml
    mvn --batch-mode --quiet -Dmaven.repo.local=found validate
else
    echo "repositories {{ mavenCentral() }}; configurations {{ jacoco }}
        dependencies {{ ['agent', 'cli'].each {{ jacoco 'org.jacoco:org.jacoco.' + it + ':{_VERSION}' }} }}
        tasks.register('fetch', Copy) {{ from configurations.jacoco; into 'found' }}" >build.gradle
    GRADLE_USER_HOME=$PWD/home gradle --quiet fetch
fi
find found -name '*.jar' -exec cp {{}} ~/.jacoco \;
cd ~/.jacoco; "${{JAVA_HOME:+$JAVA_HOME/bin/}}jar" xf org.jacoco.agent-*.jar jacocoagent.jar
"""
JACOCO = Precompiled((), _DOWNLOAD, "~/.jacoco", downloads=True)

# A property such as `commons.jacoco.lineRatio` sets up one that a parent's POM starts.
_OWN_AGENT = r"""prepare-agent|["'\s]jacoco["')\s]|<\w+\.jacoco\.\w+>"""
_AGENT = """agent=$HOME/.jacoco/jacocoagent.jar
[ ! -f "$agent" ] || export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -javaagent:$agent=destfile=$here/own.exec,includes="%s
"""
_REPORT = r"""records=$(find "$here" "$top" -name '*.exec' -type f); [ -n "$records" ] || exit
classes=$(find "$top" -name '*.class' -path '*/classes/*' \( %s \) | sed 's/^/--classfiles /'); set -f
"${JAVA_HOME:+$JAVA_HOME/bin/}java" -XX:TieredStopAtLevel=1 -cp "$HOME/.jacoco/*" org.jacoco.cli.internal.Main \
    report $records $classes --quiet --xml "$here/report.xml" && cat "$here/report.xml"
"""


def _plan(command: str, wanted: Wanted, locator: Locator) -> Measurement:
    packages = {path: "".join(re.findall(r"(?m)^\W?package\s+([\w.]+)", locator.text(path))[:1]) for path in wanted}
    paths = {(package.replace(".", "/"), posixpath.basename(path)): path for path, package in packages.items()}
    includes = ":".join(sorted({f"{package}.*".lstrip(".") for package in packages.values()}))
    # Two agents cannot share a JVM, so a project that has its own is read from that one's records.
    builds = locator.files_named("pom.xml", "build.gradle", "build.gradle.kts")
    has_agent = any(re.search(_OWN_AGENT, locator.text(path)) for path in builds)

    def read(text: str) -> Hits:
        if "<report" not in text:
            raise NotMeasured("the project's JaCoCo recorded nothing" if has_agent else "JaCoCo could not be had")
        hits = {path: none_ran(statements) for path, statements in wanted.items()}
        for package, content in re.findall(r'<package name="([^"]*)">(.*?)</package>', text):
            for name, rows in re.findall(r'<sourcefile name="([^"]*)">(.*?)</sourcefile>', content):
                if path := paths.get((package, name)):
                    lines = re.findall(r'<line nr="(\d+)" mi="\d+" ci="(\d+)"', rows)
                    hits[path] = {int(line): covered != "0" for line, covered in lines}
        return hits

    folders = " -o ".join(f"-path {shlex.quote(f'*/{folder}/*'.replace('//', '/'))}" for folder, _ in paths)
    return Measurement(read, "" if has_agent else _AGENT % shlex.quote(includes), _REPORT % folders)


METER = Meter(
    "jvm",
    _plan,
    blocks=("block", "constructor_body", "switch_block_statement_group", "statements"),
    inert=r"case\b|default\b|(final )?(class|record|interface|enum) ",
)
