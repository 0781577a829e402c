"""demur installs and runs outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from changes import needs

CHECKOUT = Path(__file__).parent.parent

pytestmark = [pytest.mark.slow, needs("uv")]


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(project):
    run("uv", "build", "--out-dir", project.folder / "dist", CHECKOUT)  # by way of the source distribution
    return next((project.folder / "dist").glob("*.whl"))


def git_url(project):
    """Of a copy, so that uncommitted work is tested too."""
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (project.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, project.root / name)
    project.commit({})
    return f"git+{project.root.as_uri()}@work"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_once_installed(bare, source):
    venv = bare.folder / "venv"
    run("uv", "venv", "--python", sys.executable, venv, cwd=bare.folder)
    run("uv", "pip", "install", "--python", venv, source(bare), cwd=bare.folder)
    assert not list(venv.glob("lib/*/site-packages/pytest"))
    (package,) = venv.glob("lib/*/site-packages/demur")
    assert _files(package) == _files(CHECKOUT / "src/demur")
    shown = run(venv / "bin/demur", "demo", cwd=bare.folder, env=bare.env)
    assert "ACCEPT" in shown and "1 bug reproduced" in shown


def _files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}
