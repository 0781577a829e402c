"""Runs start from compiled dependencies, and nothing of one tree reaches another through them."""

import json
import re

import pytest
from changes import needs
from harness import Project
from runs import KINDS, runs_of

pytestmark = pytest.mark.slow

COMPILING = "Compiling dependencies"
GO = {
    "api/go.mod": "module shop\n\ngo 1.19\n",
    "api/price.h": "#define PRICE 1\n",
    "api/cart/cart.go": 'package cart\n\n// #include "../price.h"\nimport "C"\n\nfunc Price() int { return C.PRICE }\n',
    "api/cart/cart_test.go": 'package cart\n\nimport "testing"\n\nfunc TestPrice(t *testing.T) { println(Price()) }\n',
}
SHOP = 'package shop\n\nimport _ "shop/cart"\n'


@needs("go")
@needs("gcc")
@pytest.mark.parametrize("kind", KINDS)
def test_go_compiles_only_the_tree(tmp_path, kind):
    """Go's own cache misses a change to a header in another folder, so it must never hold the tree's packages."""
    project = Project(tmp_path, GO | {"api/shop.go": SHOP})
    with runs_of(project, kind) as run:
        first = run("go test -v ./... && touch $GOCACHE/poison", cwd="api", timeout=300)
    with runs_of(project, kind) as later:
        command = 'go test -x -v ./... 2>&1 | grep -E "^2$|/vet |/compile " | cut -c1-150; ls $GOCACHE/poison'
        second = later(command, {"api/price.h": "#define PRICE 2\n"}, cwd="api", timeout=300)
    assert (run.steps, later.steps) == ([COMPILING, "run"], ["run"])
    assert first.exit_code == 0 and "\n1\n" in first.output
    assert second.exit_code != 0 and "\n2\n" in second.output
    assert 0 < len(re.findall("/vet |/compile ", second.output)) < 15  # `testing` alone has over 40 packages behind it


@needs("cargo")
@needs("bwrap")
def test_cargo_compiles_only_the_tree(tmp_path):
    crates = tmp_path / "crates"
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    (crates / "tax/src").mkdir(parents=True)
    (crates / "tax/Cargo.toml").write_text(manifest.format("tax"))
    (crates / "tax/src/lib.rs").write_text("pub fn rate() -> u8 { 7 }")
    (crates / "tax/.cargo-checksum.json").write_text(json.dumps({"files": {}}))
    files = {
        ".cargo/config.toml": f'source.crates-io.replace-with = "own"\nsource.own.directory = "{crates}"\n',
        "Cargo.toml": manifest.format("shop") + '[dependencies]\ntax = "1"\n',
        "build.rs": 'fn main() { std::fs::create_dir_all("target/poison").unwrap(); }',
        "src/main.rs": "fn main() {}\n#[test]\nfn rate() { assert_eq!(tax::rate(), 7); }\n",
    }
    project = Project(tmp_path, files)
    with runs_of(project, "bubblewrap", read=[str(crates)]) as run:
        passing = run("cargo test", timeout=300)
        broken = {"src/main.rs": files["src/main.rs"].replace("7", "8")}
        failing = run("test ! -e target/poison -a ! -e target/debug/shop && cargo test", broken, timeout=300)
        assert run.steps == [COMPILING, "run", "run"]
        run("cargo test --version", {"Cargo.toml": files["Cargo.toml"] + "\n"})
        assert run.steps.count(COMPILING) == 2
    assert "1 passed" in passing.output and "1 failed" in failing.output
    assert re.findall(r"Compiling (\w+)", passing.output + failing.output) == ["shop", "shop"]


@needs("go")
def test_dependencies_that_cannot_be_compiled_do_not_stop_the_run(tmp_path):
    with runs_of(Project(tmp_path, {"go.mod": "not a module\n"}), "none") as run:
        assert run("echo go test").output == "go test\n" and run.steps == [COMPILING, "run"]
