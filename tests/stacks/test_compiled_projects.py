"""Go, Cargo, Maven and Gradle with a real dependency, from empty stores and with no settings."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from changes import needs
from harness import Outcome, Project
from runs import ON_LINUX

pytestmark = pytest.mark.slow


def bare_clone(tmp_path, files):
    project = Project(tmp_path, files)
    project.env |= {name: value for name, value in os.environ.items() if re.match("SSL_CERT|RUSTUP|JAVA_HOME", name)}
    project.env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.env["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # for short runs
    project.policy = {"probe": {"seconds": 0}, "sandbox": {"env": ["_JAVA_OPTIONS"]}}
    return project


def after(project, files, path, old, new, others=()):
    """The outcome for one edit of the base, with any `others` as further files."""
    assert old in files[path]
    project.git("reset", "-q", "--hard", "main")
    project.commit({path: files[path].replace(old, new), **dict(others)})
    done = subprocess.run(
        project.command("check", "--base", "main", "--json"), cwd=project.root, env=project.env, capture_output=True
    )
    return Outcome(json.loads(done.stdout))


def assert_passes(outcome, tests):
    assert outcome["status"] == "passed", outcome["objections"]
    assert sum(check["passed"] for check in outcome["checks"]) == tests


def assert_lines(outcome, ran, missed):
    assert [(each["ran"], each["missed"], each["unmeasured"]) for each in outcome["lines"]] == [(ran, missed, "")]


def assert_fails(outcome, words):
    assert outcome.codes == {"tests_failed"}, outcome["objections"]
    assert any(words in each["message"] for each in outcome["objections"]), outcome["objections"]


GO = {
    "go.work": "go 1.21\nuse (\n\t./shop // the program\n)\n",
    "shop/go.mod": "module shop\ngo 1.21\nrequire tax v0.0.0\nrequire github.com/google/uuid v1.6.0\n"
    "replace tax => ../tax\n",
    "shop/go.sum": "github.com/google/uuid v1.6.0 h1:NIvaJDMOsjHA8n1jAhLSgzrAzy1Hgr+hNrb57e+94F0=\n"
    "github.com/google/uuid v1.6.0/go.mod h1:TIyPZe4MgqvfeYDBFedMoGGpEw/LqOeaOT+nhxU+yHo=\n",
    "shop/shop_test.go": 'package shop\nimport ("tax"; "testing"; "github.com/google/uuid")\n'
    "func TestRate(t *testing.T) { if tax.Rate() != len(uuid.Nil) { t.Fail() } }\n",
    "tax/go.mod": "module tax\ngo 1.21\n",
    "tax/tax.go": "package tax\nfunc Rate() int { return 16 }\n",
}


@needs("go")
def test_go(tmp_path):
    project = bare_clone(tmp_path, GO)
    outcome = after(project, GO, "tax/tax.go", "return 16", "\nif n := 1; n < 0 {\npanic(n)\n}\nreturn 8 * 2\n")
    assert_passes(outcome, 1)
    assert_lines(outcome, [3, 6], [4])
    assert_fails(after(project, GO, "tax/tax.go", "16", "17"), "TestRate")
    assert not (tmp_path / "home/go").exists()


CARGO = {
    "app/Cargo.toml": '[workspace]\nmembers = ["shop"]\nresolver = "2"\n',
    "app/shop/Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n'
    '[dependencies]\nitoa = "=1.0.11"\n[features]\ntext = []\n[[test]]\nname = "api"\n',
    "app/shop/src/lib.rs": "pub fn rate() -> String { itoa::Buffer::new().format(16).into() }\n",
    "app/shop/tests/api.rs": '#[cfg(feature = "text")] #[test] fn rate() { assert_eq!(shop::rate(), "16"); }\n',
    "app/Makefile": "test:\n\tcargo test --all-features\n",
    # It breaks Cargo where the network is open, as the variable shows.
    "app/.cargo/config.toml": '[build]\nrustc-wrapper = "./wrap.sh"\n',
    "app/wrap.sh": '#!/bin/sh\ntest "$CARGO_NET_OFFLINE" && exec "$@"\n',
}


def has_llvm_tools():
    """Only those of the compiler's own LLVM version can read its profiles."""
    version = re.search(r"LLVM version: (\d+)", subprocess.getoutput("rustc -vV"))[1]
    tools = '"$(rustc --print target-libdir)/../bin/llvm-cov"', f"llvm-cov-{version}", "llvm-cov"
    return any(f"version {version}." in subprocess.getoutput(f"{tool} --version") for tool in tools)


@needs("cargo")
def test_cargo(tmp_path):
    project = bare_clone(tmp_path, CARGO)
    source = CARGO["app/shop/src/lib.rs"].replace("{ ", '{\nif std::env::var("NO").is_ok() {\npanic!();\n}\n')
    outcome = after(project, CARGO, "app/shop/Cargo.toml", "1.0.11", "1.0.10", {"app/shop/src/lib.rs": source})
    assert_passes(outcome, 1)
    if has_llvm_tools():
        assert_lines(outcome, [2, 5], [3])
    else:
        assert "rustup component add llvm-tools" in outcome["lines"][0]["unmeasured"]
    assert_fails(after(project, CARGO, "app/shop/src/lib.rs", "16", "17"), "rate fails")


TAX, TEST = "tax/src/main/java/shop/Tax.java", "app/src/test/java/shop/TaxTest.java"
JAVA = {
    TAX: "package shop;\npublic class Tax { public static int rate() { return 16; } }\n",
    TEST: "package shop;\npublic class TaxTest {\n"
    "@org.junit.Test public void rate() { org.junit.Assert.assertEquals(16, Tax.rate()); } }\n",
    "app/src/test/java/shop/OtherTest.java": "package shop;\n"
    "public class OtherTest { @org.junit.Test public void fine() {} }\n",
}
OWN = "<groupId>shop</groupId><artifactId>{}</artifactId><version>1</version>"
MODULE = f"<project><modelVersion>4.0.0</modelVersion><parent>{OWN.format('all')}</parent>{{}}</project>"
MAVEN = JAVA | {
    "pom.xml": f"""<project><modelVersion>4.0.0</modelVersion>{OWN.format("all")}<packaging>pom</packaging>
<modules><module>tax</module><module>app</module></modules>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
<junit>4.13.1</junit></properties>
<build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.2</version>
<configuration><runOrder>alphabetical</runOrder></configuration></plugin></plugins></build></project>""",
    "tax/pom.xml": MODULE.format("<artifactId>tax</artifactId>"),
    "app/pom.xml": MODULE.format(
        f"""<artifactId>app</artifactId><dependencies><dependency>{OWN.format("tax")}</dependency><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>${{junit}}</version><scope>test</scope>
</dependency></dependencies>"""
    ),
}


@needs("mvn")
@ON_LINUX
def test_maven(tmp_path):
    project = bare_clone(tmp_path, MAVEN)
    project.policy["sandbox"]["kind"] = "landlock"
    source = JAVA[TAX].replace("return 16;", '\nif (Boolean.getBoolean("no")) {\nreturn 0;\n}\nreturn 16;\n')
    outcome = after(project, MAVEN, "pom.xml", "4.13.1", "4.13.2", {TAX: source})
    assert_passes(outcome, 2)
    assert_lines(outcome, [3, 6], [4])
    # Surefire 2 exits with 0 after this, when it is told to go on after a failure.
    assert_fails(after(project, MAVEN, TAX, "return", "System.exit(1); return"), "forked VM terminated")


GRADLE = JAVA | {
    "settings.gradle": "include 'tax', 'app'\n",
    "tax/build.gradle": "plugins { id 'java' }\n",
    "app/build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\n"
    "dependencies { implementation project(':tax'); testImplementation 'junit:junit:4.13.1' }\n",
}


@needs("gradle")
def test_gradle(tmp_path):
    project = bare_clone(tmp_path, GRADLE)
    # The script fails the build unless the network is closed, so a pass shows that it never ran while that was open.
    upgrade = "4.13.2' }\nassert gradle.startParameter.offline"
    assert_passes(after(project, GRADLE, "app/build.gradle", "4.13.1' }", upgrade), 2)
    assert_fails(after(project, GRADLE, TAX, "16", "17"), "rate fails")
