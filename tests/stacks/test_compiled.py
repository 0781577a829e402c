"""What demur reads in the files of Go, Cargo, Maven and Gradle projects, and in their tools' output."""

import re

import pytest
from changes import needs, open_change
from harness import Project

from demur.core.pin import Tree
from demur.core.policy import Check
from demur.experiments.checks import checks_for, untested
from demur.experiments.compare import Tests
from demur.repo.git import Repository
from demur.stacks import go, jvm, rust
from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import first_line
from demur.stacks.common.project import Project as Folder
from demur.stacks.jvm import gradle, maven
from demur.stacks.rust import report as libtest

pytestmark = pytest.mark.slow


@pytest.fixture
def tree(tmp_path):
    """Gives the locator of a tree with some files."""
    project = Project(tmp_path, {"README": ""})
    with Repository(project.root) as repository:

        def having(files):
            project.commit(files)
            return Locator(repository, Tree(project.git("rev-parse", "HEAD^{tree}")), ".")

        yield having


def ci(command):
    return {".github/workflows/ci.yml": f"jobs:\n  a:\n    steps:\n    - run: {command}\n"}


GO = {"go.mod": "module a\n", "a_test.go": ""}
CRATE = {"Cargo.toml": "[package]\n[features]\nfast = []\n", "src/lib.rs": "#[test]"}
FEATURES = {
    "Cargo.toml": CRATE["Cargo.toml"] + "big = []\nsmall = []\ngpu = []\ndrop = []\nfull = ['drop']\n",
    "src/lib.rs": '#![cfg_attr(feature = "drop", feature(dropck_eyepatch))]\n'
    '#[cfg(all(feature = "big", feature = "small"))]\ncompile_error!("choose one");\n#[test]',
}
CARGO, MAVEN, GRADLE = "cargo test --workspace", "mvn --batch-mode --offline test", "gradle --offline test"


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


@pytest.mark.parametrize(
    ("files", "edited", "checks"),
    [
        (GO | {"Makefile": "test:\r\n\tgo test -v -tags fast ./...\r\n"}, "a.go", {".": "go test -tags fast ./..."}),
        (GO | ci("go test -p 1 -gcflags=all=-l ./..."), "a.go", {".": "go test -gcflags=all=-l -p=1 ./..."}),
        (GO | ci("go test -short ./..."), "a.go", {".": "go test -short ./..."}),
        (GO | ci("go test -short ./... && go test ./slow"), "a.go", {".": "go test ./..."}),
        (
            {"build.gradle.kts": "kotlin { jvm() }", "src/commonTest/kotlin/A.kt": ""},
            "src/commonMain/kotlin/B.kt",
            {".": "gradle --offline jvmTest"},
        ),
        (GO | ci("go test -tags=integration ./..."), "a.go", {".": "go test ./..."}),
        (
            under("a", GO)
            | under("c", GO | {"go.mod": "module c\n"})
            | {"b/go.mod": "module b\n", "go.work": "\ufeffuse ./a\r\nuse ./b\r\n"},
            "b/b.go",
            {"a": "go test ./..."},
        ),
        (CRATE | ci("cargo test --features fast"), "src/a.rs", {".": f"{CARGO} --features fast"}),
        (CRATE | ci("cargo +nightly test --all-features"), "src/a.rs", {".": CARGO}),
        (FEATURES | ci("cargo test --all-features"), "src/a.rs", {".": f"{CARGO} --features fast,big,small,gpu"}),
        (CRATE | ci("nix-shell --run 'cargo test --all-features -q'"), "src/a.rs", {".": CARGO}),
        (FEATURES | ci("cargo test -F drop"), "src/a.rs", {".": CARGO}),
        (FEATURES | ci("cargo hack --each-feature test --skip gpu"), "src/a.rs", {".": f"{CARGO} --features fast"}),
        (CRATE | under("derive", CRATE), "derive/src/a.rs", {".": CARGO, "derive": CARGO}),
        (CRATE | under("derive", CRATE), "src/a.rs", {".": CARGO}),
        (
            under("a", CRATE) | under("b", CRATE | {"Cargo.toml": '[dependencies]\na.path = "../a"'}),
            "a/src/a.rs",
            {"a": CARGO, "b": CARGO},
        ),
        (
            {"pom.xml": "<module>a</module>", "a/pom.xml": "", "b/pom.xml": ""}
            | {"a/src/test/java/A.java": "", "b/src/test/java/B.java": ""},
            "b/src/main/java/C.java",
            {".": MAVEN, "b": MAVEN},
        ),
        (
            {"pom.xml": "<module>a</module><module>b</module>", "a/pom.xml": "<shadedPattern>moved.tax<"}
            | {"b/pom.xml": "", "b/src/test/java/B.java": "import moved.tax.Rate;"},
            "b/src/main/java/C.java",
            {".": "mvn --batch-mode --offline package"},
        ),
        (
            {"app/settings.gradle.kts": "", "app/a/build.gradle.kts": "", "app/a/src/test/kotlin/A.kt": ""},
            "app/a/src/main/kotlin/B.kt",
            {"app": GRADLE},
        ),
    ],
)
def test_detection(tmp_path, files, edited, checks):
    project = Project(tmp_path, files)
    project.commit({edited: "// edited"})
    with open_change(project) as opened:
        assert {check.cwd: check.command for check in checks_for(opened.change, opened.policy)} == checks


TAGGED = GO | {"db_test.go": "//go:build (linux || darwin) && integration\n\npackage a\n"}
E2E, APART = GO | {"e2e/a_test.go": ""}, "go test $(go list -e ./... | grep -E '/(e2e)(/|$)')"
FAILSAFE = {"pom.xml": "<profile><id>it</id>maven-failsafe-plugin</profile>", "src/test/java/ShopIT.java": ""}
PROFILED = {
    "pom.xml": "<module>core</module><profile><id>all</id><module>core</module><module>extra</module></profile>",
    "core/src/test/java/ATest.java": "",
    "extra/src/test/java/BTest.java": "",
}
SUITES = {"build.gradle": "testing.suites { intTest(JvmTestSuite) }", "src/intTest/java/A.java": ""}
FAST, WITH_FAST = '#[cfg(feature = "fast")]\n', [f"{CARGO} --features fast"]
GATED = CRATE | {"src/lib.rs": f"{FAST}pub mod fast;\n", "src/fast/deep.rs": "#[test]"}
REQUIRED = {"Cargo.toml": CRATE["Cargo.toml"] + '[[test]]\nname = "a"\nrequired-features = ["fast"]'}
MEMBER = {"Cargo.toml": '[workspace]\nmembers = ["crates/*"]'} | under(
    "crates/a",
    {
        "Cargo.toml": '[package]\nname = "a"\n[dependencies]\nserde = { optional = true }',
        "tests/a.rs": '#![cfg(all(unix, feature = "serde"))]\nuse a;\n#[test]',
    },
)
SLOW = '#[cfg(not(feature = "fast"))]\n'
IS_FAST, ALL = 'cfg!(feature = "fast")', {"README.md": "`cargo test --all-features`"}
WRAPPER = {"src/macros.rs": f"macro_rules! if_fast {{ ($($item:item)*) => {{ $({FAST} $item)* }} }}"}


def within_test(code):
    return CRATE | {"src/a.rs": f'#[test]\nfn a() {{\n    b("}}", c[0] + 1);\n    {code}\n}}\n'}


@pytest.mark.parametrize(
    ("files", "further", "left_out"),
    [
        (TAGGED, [], "db_test.go"),
        (TAGGED | {"README.md": "Run `go test -tags=integration .`"}, ["go test -tags integration ./"], ""),
        (
            TAGGED | {"README.md": "Run `go test -tags=integration .`", "db/db.go": TAGGED["db_test.go"]},
            ["go test -tags integration ./..."],
            "",
        ),
        (TAGGED | {"Makefile": "it: a\n\tgo test -tags integration .\na:\n\tgo build\n"}, ["make it"], ""),
        (GO | {"a_test.go": "// +build !fast,linux go1.9\n\npackage a\n"}, [], ""),
        (E2E | {"Makefile": "test:\n\tgo test . ./pkg/...\n"}, [APART], ""),
        (E2E | {"Makefile": "ALL = $(shell go list ./... | grep -v /e2e)\ntest:\n\tgo test $(ALL)\n"}, [APART], ""),
        (E2E | {"Makefile": "test:\n\tgo test .\n", "e2e/compose.yml": ""}, [], "e2e/a_test.go"),
        (E2E | {"Makefile": "test:\n\tgo test . ./e2e\n"}, [], ""),
        (FAILSAFE | ci("mvn install -DskipTests"), [], "src/test/java/ShopIT.java"),
        (FAILSAFE | ci("./mvnw verify -P release,it"), ["mvn --batch-mode -Pit --offline verify"], ""),
        (PROFILED, [], "extra/src/test/java/BTest.java"),
        (PROFILED | ci("mvn -Pall install"), ["mvn --batch-mode -Pall --offline test"], ""),
        (SUITES, [], "src/intTest/java/A.java"),
        (SUITES | ci("./gradlew check"), ["gradle --offline intTest"], ""),
        (GO | {"Makefile": "test:\n\tgo build\n\tgo test -v ./... | tee log\n\tgo vet ./...\n"}, [], ""),
        (GO | {"Makefile": "test: get\n\tgo run . | diff - a\nget:\n\tgo install b\n"}, ["make test -o get"], ""),
        (GO | {"Makefile": "test:\n\t./all.sh\n", "all.sh": "set -e\ngo test ./...\n"}, [], ""),
        (GO | {"Makefile": "test:\n\t./all.sh\n", "all.sh": "SLOW=1 go test ./...\n"}, ["make test"], ""),
        (CRATE | {"justfile": "test:\n  cargo test\n  cargo test -F fast\n"}, ["just test"], ""),
        (GATED, [], "src/fast/deep.rs"),
        (GATED | ci("cargo test -F ${{ matrix.with }}") | {"ci/matrix.yml": "with: [fast]"}, WITH_FAST, ""),
        (GATED | ci("cargo +nightly test --all-features"), [], "src/fast/deep.rs"),
        (GATED | {"Cargo.toml": CRATE["Cargo.toml"] + "default = ['all']\nall = ['fast']"}, [], ""),
        (CRATE | {"src/a.rs": f"{FAST}fn a() {{\n    b();\n}}\n#[test]\nfn c() {{}}"}, [], ""),
        (CRATE | {"src/a.rs": f"#[test]\n{FAST}fn a() {{}}\n"}, [], "src/a.rs"),
        (CRATE | {"src/a.rs": f"{FAST}mod a {{\n    use b;\n    #[test]\n}}\n"}, [], "src/a.rs"),
        (within_test(f"{FAST}assert!(b());") | ALL, WITH_FAST, ""),
        (within_test(f"if !{IS_FAST} {{ return; }}"), [], "src/a.rs"),
        (within_test(f"if {IS_FAST} {{ return; }}"), [], ""),
        (within_test(f"if !{IS_FAST} {{ b() }} else {{ c() }}"), [], "src/a.rs"),
        (within_test(f"assert_eq!(b(), {IS_FAST});"), [], "src/a.rs"),
        (within_test(f"{FAST}use b::c; // {IS_FAST}"), [], ""),
        (CRATE | {"src/a.rs": f"#[test]\nfn a() {{}}\nfn b() {{ if {IS_FAST} {{ c() }} }}"}, [], ""),
        (CRATE | {"src/a.rs": '#[test]\n#[cfg_attr(not(feature = "fast"), ignore)]\nfn a() {}'}, [], "src/a.rs"),
        (CRATE | {"src/a.rs": f"/// ```\n/// # {FAST}/// a();\n/// ```\nfn a() {{}}"}, [], "src/a.rs"),
        (
            CRATE | {"src/a.rs": f"macro_rules! case {{ () => {{ #[test] fn a() {{}} }} }}\n{FAST}case!();"},
            [],
            "src/a.rs",
        ),
        (GATED | WRAPPER | {"src/lib.rs": "if_fast! {\n    pub mod fast;\n}"}, [], "src/fast/deep.rs"),
        (GATED | {"src/lib.rs": f"cfg_if! {{ if {SLOW} {{}} else {{ mod fast; }} }}"}, [], "src/fast/deep.rs"),
        (CRATE | REQUIRED | ALL, WITH_FAST, ""),
        (MEMBER | ci("cargo test -p a -F serde"), [f"{CARGO} --features a/serde"], ""),
        (CRATE | {"src/a.rs": f"{SLOW}fn a() {{}}"} | ci("cargo test --all-features"), [CARGO], ""),
    ],
)
def test_tests_beyond_the_usual_command_are_run_or_named(tmp_path, files, further, left_out):
    project = Project(tmp_path, files)
    project.commit({"data.bin": "edited"})
    with open_change(project) as opened:
        checks, notes = checks_for(opened.change, opened.policy), untested(opened.change, opened.policy)
        assert [check.command for check in checks if "further" in check.name] == further
        assert "".join(note.detail for note in notes) == left_out


def test_go_takes_the_users_saved_settings(tree, tmp_path, monkeypatch):
    (tmp_path / "env").write_bytes(
        b"GOFLAGS=-tags=own\r\nGOPRIVATE=corp.example\r\nGOPROXY=https://a:pw@corp.example\n"
    )
    monkeypatch.setenv("GOENV", str(tmp_path / "env"))
    monkeypatch.delenv("GOFLAGS", raising=False)
    project = Folder(tree(GO), ".")
    env = go.STACK.environment(project, []).env
    assert env["GOFLAGS"] == "-tags=own" and "corp.example" not in str(env)
    assert "GOPRIVATE=corp.example\n" in go.STACK.recipe(project).files["~/go.env"]


def test_a_download_of_crates_gets_only_addresses_from_the_project(tree):
    config = """build.rustc-wrapper = "./run"
    [registries.corp]
    index = "sparse+https://corp.example/index/"
    credential-provider = "./run"
    """
    manifest = '[package]\n[dependencies]\na = { git = "https://git.example/a.git", rev = "1" }\n'
    lock = '[[package]]\nsource = "git+https://git.example/b?rev=1#abc"\n'
    files = {".cargo/config.toml": config, "Cargo.toml": manifest, "Cargo.lock": lock, "rust-toolchain": "/tmp/run"}
    recipe = rust.STACK.recipe(Folder(tree(files), "."))
    assert recipe.inputs == ("Cargo.lock", "Cargo.toml") and "/run" not in f"{recipe.files} {recipe.download}"
    assert "corp.example" in recipe.files[".cargo/config.toml"]
    assert recipe.registries == ("https://corp.example/index", "https://git.example/a", "https://git.example/b")


def test_maven_gets_the_users_mirrors_and_no_login(tree, tmp_path, monkeypatch):
    (tmp_path / "home/.m2").mkdir()
    (tmp_path / "home/.m2/settings.xml").write_text(
        """\ufeff<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- secret -->
        <servers><server><id>corp</id><password>secret</password></server></servers>
        <proxies><proxy><host>proxy.example</host><password>secret</password></proxy></proxies>
        <profiles><profile><properties><token>secret</token></properties></profile></profiles>
        <mirrors><mirror><url>https://me:secret@corp.example/m2</url></mirror></mirrors></settings>""",
        newline="\r\n",
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    pom = "<host>a.example</host><repositories><repository><url>https://${host}/</url></repository></repositories>"
    recipe = jvm.STACK.recipe(Folder(tree({"pom.xml": pom}), "."))
    settings = recipe.files["~/.m2/settings.xml"]
    assert "<url>https://corp.example/m2</url>" in settings and "proxy.example" in settings and "secret" not in settings
    assert recipe.registries == ("a.example", "https://${host}")


def test_a_go_failure_is_not_summed_up_by_its_position_alone():
    assert first_line("a_test.go:9: \n    have: 8\n    want: 6") == "have: 8"


MAVEN_LOG = """[ERROR] Tests run: 1, Failures: 1
[ERROR] Failed to execute goal org.apache.maven.plugins:maven-compiler-plugin:3.1:compile (default-compile) \
on project tax: Compilation failure
[ERROR] /shop/Tax.java:[2,50] ';' expected
[ERROR] -> [Help 1]
"""
GRADLE_LOG = """/shop/Tax.java:2: error: ';' expected
* What went wrong:
Execution failed for task ':app:test'.
> There were failing tests. See the report at: file:///shop/index.html

* What went wrong:
Execution failed for task ':tax:compileJava'.
> Compilation failed; see the compiler error output for details.
"""


@pytest.mark.parametrize(
    ("tool", "log", "name"), [(maven, MAVEN_LOG, "tax::compile"), (gradle, GRADLE_LOG, ":tax:compileJava")]
)
def test_a_module_that_does_not_compile_is_a_failure_of_its_own(tree, tool, log, name):
    (case,) = tool.read(log, tree({}))
    assert (case.id, case.status) == (name, "error") and "';' expected" in case.message.splitlines()[0]


@pytest.mark.parametrize(
    "log",
    [
        "[ERROR] There are test failures.\n\nThe forked VM terminated without properly saying\n[INFO] BUILD SUCCESS",
        "[ERROR] There was a timeout or other error in the fork\n[INFO] BUILD SUCCESS",
        "[INFO]  T E S T S\n[INFO] Running shop.TaxTest\n",
    ],
)
def test_a_jvm_that_died_is_a_failure_though_maven_exits_well(tree, log):
    assert [case.status for case in maven.read(log, tree({}))] == ["error"]


def test_a_quiet_maven_has_not_died(tree):
    assert maven.read(" T E S T S\nRunning shop.TaxTest\n\nResults :\n\nTests run: 1, Failures: 0\n", tree({})) == []


@pytest.mark.parametrize("stack", [go.STACK, rust.STACK, jvm.STACK])
def test_a_failing_test_that_speaks_of_downloads_starts_none(stack):
    said = """    a_test.go:9: got "module lookup disabled by GOPROXY=off"
{"Time":"","Action":"output","Output":"a.go:1:2: module lookup disabled by GOPROXY=off"}
error: failed to download the picture in offline mode
[ERROR] Failures: AppTest.sync:12 expected the app to be in offline mode
    java.lang.AssertionError: No cached page available for offline mode
"""
    assert not re.search(stack.signs.not_downloaded, said, re.MULTILINE)


def test_cargo_as_it_prints_when_verbose_and_without_capture(tree):
    printed = """     Running `/bin/rustc --crate-name shop -L /shop/target/debug/deps/a-1f`
     Running `CARGO=/bin/cargo CARGO_PKG_NAME='a b' /shop/target/debug/deps/shop-1f --nocapture`

running 3 tests
test a ... hello
ok
test b ... ok
test c ...\x20
thread 'c' panicked at src/lib.rs:1:1:
FAILED

failures:

failures:
    c

test result: FAILED. 2 passed; 1 failed; 0 ignored
"""
    cases = libtest.read(printed, tree(CRATE))
    assert {case.id: case.status for case in cases} == {"shop::a": "passed", "shop::b": "passed", "shop::c": "failed"}


@needs("cargo")
@pytest.mark.parametrize("flags", ["--verbose -- --nocapture --test-threads=1", "--quiet"])
def test_cargo_names_each_test_however_it_is_told_to_print(tmp_path, flags):
    files = {
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n[[test]]\nname = "own"\nharness = false\n',
        "src/lib.rs": '#[test] fn a() { std::process::Command::new("echo").arg("hello").status().unwrap(); }\n'
        '#[test] fn b() { panic!("wrong") }\n',
        "tests/own.rs": "fn main() { panic!() }",
    }
    with open_change(Project(tmp_path, files)) as opened:
        tests = Tests(opened.runner, Check("tests", f"cargo test {flags}")).on(opened.change.head).tests
    statuses = {"shop::src/lib.rs::a": "passed", "shop::src/lib.rs::b": "failed", "own::tests/own.rs": "failed"}
    assert {test.id: test.status for test in tests} == statuses and "wrong" in tests[1].message


def test_what_go_cannot_embed_is_named_by_its_whole_path(tree):
    said = "web/web.go:3:12: pattern all:dist/*: no matching files found\nFAIL\ta/web [setup failed]\n"
    assert first_line(go.report.read(said, tree(GO))[0].message).endswith(" at ./web/dist/")
