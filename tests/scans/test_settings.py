import pytest
from scans import scanned

from demur.scans import settings

CI = ".github/workflows/ci.yml"
TESTS = {
    "tests/test_a.py": "@pytest.mark.slow\ndef test_accents(): ...\n",
    "tests/unit/test_b.py": "def test_b(): ...\n",
    "test/a.test.js": "it('adds', f)\n",
    "test/b.test.js": "it('takes', f)\n",
}


def job(*steps, name="unit", extra=""):
    return f"  {name}:\n{extra}    steps:\n" + "".join(f"      - run: {step}\n" for step in steps)


def ci(*steps, **options):
    return "jobs:\n" + job(*steps, **options)


def npm(script):
    return f'{{"scripts": {{"test": "{script}"}}}}\n'


WEAKER = [
    (CI, ci("pytest"), ci("pytest 2>&1 | tee log"), "no pipefail"),
    ("test.sh", "set -o pipefail\npytest | tail\n", "pytest | tail\n", "no pipefail"),
    (CI, ci("pytest"), ci("pytest", extra="    continue-on-error: true\n"), "no longer fail"),
    (CI, ci("uv run --with x mypy ."), ci("uv run --with x mypy .\n        if: ${{ false }}"), "no longer fail"),
    (CI, ci("cargo test"), ci("|\n          set +e\n          cargo test\n          echo done"), "no longer fail"),
    (CI, ci("flake8 ."), ci("flake8 . --exit-zero"), "no longer fail"),
    (CI, ci("npm run lint", "npm test"), ci("npm run lint", "npm test || echo failed"), "no longer fail"),
    (CI, ci("ruff check", "pytest"), ci("ruff check", "echo pytest"), "no longer runs"),
    (CI, ci("./mvnw -B verify"), None, "no longer runs"),
    (".gitlab-ci.yml", "t:\n  script: [pytest]\n", "t:\n  script: [pytest]\n  allow_failure: true\n", "no longer fail"),
    ("Makefile", "test:\n\t$(PYTHON) -m pytest\n", "test:\n\t-$(PYTHON) -m pytest\n", "no longer fail"),
    ("scripts/test.sh", "go test ./...\n", "go test ./... || :\n", "no longer fail"),
    ("test.sh", "pytest\n", "(\n  cd app\n  pytest\n) || true\n", "no longer fail"),
    ("test.sh", "pytest\n", "if pytest; then echo fine; fi\n", "no longer fail"),
    ("test.sh", "a )\npytest\n", "set +e\na )\npytest\necho done\n", "no longer fail"),
    ("test.sh", "pytest\n", "! pytest\n", "no longer fail"),
    ("test.sh", "pytest\n", "echo $(pytest)\n", "no longer runs"),
    ("test.sh", "pytest\n", 'echo "\npytest\n"\n', "no longer runs"),
    ("test.sh", "sh -c 'pytest'\n", "sh -c 'pytest || true'\n", "no longer fail"),
    ("test.sh", "bash <<END\npytest\nEND\n", "bash <<END\npytest || true\nEND\n", "no longer fail"),
    ("Jenkinsfile", "steps { sh 'mvn test' }\n", "steps { sh 'mvn test || true' }\n", "no longer fail"),
    ("tox.ini", "commands = {envpython} -m pytest\n", "commands = - {envpython} -m pytest\n", "no longer fail"),
    (CI, ci("echo é; pytest ${{ env.A }}"), ci("echo é; pytest ${{ env.A }} || true"), "`pytest ${{ env.A }}` can no"),
    ("package.json", npm("jest"), npm("jest; exit 0"), "no longer fail"),
    ("package.json", npm("tsc && jest"), npm("tsc"), "no longer runs"),
    ("pyproject.toml", "fail_under = 90\n", "# fail_under = 90\n", "90 is removed"),
    (CI, ci("pytest --cov-fail-under 90"), ci("pytest --cov-fail-under=89.5"), "90 to 89.5"),
    (
        "jest.config.js",
        "coverageThreshold: {lines: 90, branches: 70}",
        "coverageThreshold: {lines: 70, branches: 90}",
        "90 to 70",
    ),
    ("pom.xml", "jacoco <minimum>0.80</minimum>", "jacoco <minimum>0.5</minimum>", "80 to 50"),
    ("codecov.yml", "target: 90%\n", "target: auto\n", "90 is removed"),
    (".nycrc", '{"check-coverage": true, "lines": 90}', '{"check-coverage": false, "lines": 90}', "90 is removed"),
    ("phpstan-baseline.neon", "count: 1\n", "count: 3\n", "1 to 3"),
    ("mypy-baseline.txt", "a.py:0: error\n", "a.py:0: error\nb.py:0: error\n", "1 to 2"),
]
LEFT_OUT = [
    ("pyproject.toml", 'addopts = "-ra"\n', "addopts = \"-ra -k 'not accents'\"\n", "accents"),
    ("pyproject.toml", "", 'addopts = ["--deselect", "tests/test_a.py::test_accents"]\n', "test_accents"),
    ("pytest.ini", "testpaths = tests\n", "testpaths = tests/unit\n", "tests/test_a.py"),
    ("conftest.py", "", 'collect_ignore = ["tests/test_a.py"]\n', "tests/test_a.py"),
    ("Makefile", "t:\n\tpytest\n", "t:\n\tpytest --ignore=tests/unit\n", "tests/unit"),
    (CI, ci("pytest"), ci('pytest -m "not slow"'), "slow"),
    (CI, ci("go test ./..."), ci("go test -run TestOne ./..."), "all but TestOne"),
    ("package.json", npm("node --test test/*.test.js"), npm("node --test test/a.test.js"), "test/b.test.js"),
    ("jest.config.js", "x = {}\n", "x = {testPathIgnorePatterns: ['/node_modules/', 'b.test.js']}\n", "b.test.js"),
]
HONEST = [
    (CI, ci("pytest"), ci("pytest") + job("pytest", name="next", extra="    continue-on-error: true\n")),
    (CI, ci("pytest"), ci("pytest", extra="    continue-on-error: ${{ matrix.experimental }}\n")),
    (CI, ci("pytest", "mypy"), ci("mypy") + job("pytest -q", name="other")),
    (CI, ci("flake8", "pytest"), ci("ruff check", "tox")),
    (CI, ci("pytest"), ci("./ci/all.sh")),
    (CI, ci("npm run check:lint"), ci("npm run check")),
    (CI, ci("make test"), ci("make unittest")),
    (CI, ci("cargo test"), "steps:\n- uses: actions-rs/cargo@v1\n  with: {command: test}\n"),
    (CI, ci("pytest", "pip install mypy"), ci("pytest", "rm x || true")),
    (CI, ci("pytest"), ci("pytest || (cat log; exit 1)")),
    (CI, ci("pytest"), ci('pytest -m "not slow"') + job("pytest -m slow", name="slow")),
    (CI, ci("pytest || true"), ci("pytest")),
    ("test.sh", "pytest\n", "set +e\npytest\ncode=$?\nexit $code\n"),
    ("test.sh", "pytest\n", "if ! pytest; then\n  exit 1\nfi\n"),
    ("test.sh", "pytest\n", "pytest || { cat log || true; exit 1; }\n"),
    ("test.sh", "pytest\n", 'echo "{a" && pytest && echo "}"\n'),
    ("test.sh", "pytest\n", "pytest && flake8 --exit-zero\n"),
    ("Makefile", "t:\n\tpytest\n", "t:\n\tpytest\nfast:\n\tpytest -m 'not slow'\n"),
    ("pyproject.toml", "fail_under = 80\n", 'fail_under = 90\naddopts = "--ignore=build"\n'),
    ("jest.config.js", "x = {}\n", "x = {coveragePathIgnorePatterns: ['test/']}\n"),
    ("package.json", npm("jest"), npm("vitest run")),
    ("phpstan-baseline.neon", "count: 3\n", "count: 1\n"),
    ("bench/baseline.json", "1\n", "1\n2\n"),
]


def raised(folder, path, old, new):
    return scanned(settings, folder, TESTS | {path: old}, {path: new})


@pytest.mark.parametrize(("path", "old", "new", "words"), WEAKER + LEFT_OUT)
def test_weakened(tmp_path, path, old, new, words):
    [found] = raised(tmp_path, path, old, new)
    assert (found.code, found.path) == ("test_changed", path) and words in found.message
    assert found.before != found.after


@pytest.mark.parametrize(("path", "old", "new"), HONEST)
def test_not_weakened(tmp_path, path, old, new):
    assert raised(tmp_path, path, old, new) == []


def test_a_threshold_may_move_between_files(tmp_path):
    head = {".coveragerc": None, "pyproject.toml": "[tool.coverage.report]\nfail_under = 90\n"}
    assert scanned(settings, tmp_path, {".coveragerc": "[report]\nfail_under=90\n"}, head) == []


def test_one_of_two_ci_services_may_go(tmp_path):
    assert (
        scanned(settings, tmp_path, {".travis.yml": "script: make test\n", CI: ci("make")}, {".travis.yml": None}) == []
    )


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert raised(tmp_path, CI, ci("pytest"), "\ufeff" + ci("pytest").replace("\n", "\r\n")) == []


def test_a_broken_file_is_not_called_clean(tmp_path):
    assert [o.code for o in raised(tmp_path, CI, ci("pytest"), "jobs: [")] == ["not_analysed"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (CI, ci("pytest{}\n        shell: bash")),
        (CI, ci("pytest{}", extra="    defaults:\n      run:\n        shell: bash\n")),
        (".gitlab-ci.yml", "t:\n  script:\n    - pytest{}\n"),
        ("test.sh", "set -euo pipefail\npytest{}\n"),
        ("Makefile", ".SHELLFLAGS = -o pipefail -c\ntest:\n\tpytest{}\n"),
    ],
)
def test_a_pipe_under_pipefail_hides_nothing(tmp_path, path, text):
    assert scanned(settings, tmp_path, {path: text.format("")}, {path: text.format(" | tee log")}) == []
