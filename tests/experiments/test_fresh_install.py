"""What works only in an environment that holds more than the manifest asks for."""

import json

import pytest
from changes import needs, open_change
from harness import PYTEST, Project

from demur.experiments.fresh_install import try_fresh_install
from demur.experiments.results import gather

pytestmark = pytest.mark.slow

SHOP = {"test_shop.py": "def test_nothing_imported():\n    assert len([]) == 0\n", "shop.py": ""}


def tried(project, command):
    with open_change(project, command) as opened:
        found = list(try_fresh_install(opened.change, opened.runner, gather(opened.change, opened.runner)))
        return [(each.effect, each.message) for each in found], any("listing" in line for line in opened.progress.lines)


@pytest.mark.parametrize(
    ("declared", "old", "now_declared", "new", "expected"),
    [
        ("PyYAML", "import yaml", "", "import yaml", ("pending", "drops pyyaml")),
        ("PyYAML", "", "PyYAML", "import msgspec", ("pending", "no declared dependency")),
        ("PyYAML", "", "PyYAML", "try:\n    import msgspec\nexcept ImportError:\n    pass", ("note", "`msgspec`")),
        ("pytest\nPyYAML", "", "pytest\nPyYAML", "import pluggy, yaml", None),
        ("PyYAML", "import yaml", "", "import json", None),
    ],
    ids=["dropped", "undeclared", "optional", "brought", "dropped_with_its_import"],
)
def test_python(tmp_path, declared, old, now_declared, new, expected):
    project = Project(tmp_path, SHOP | {"requirements.txt": declared, "shop.py": old})
    project.commit({"requirements.txt": now_declared, "shop.py": new})
    found, _ = tried(project, PYTEST)
    assert [(effect, expected[1] in message) for effect, message in found] == (
        [(expected[0], True)] if expected else []
    )


def test_the_platform_the_project_and_a_declared_package_cost_no_run(tmp_path):
    project = Project(tmp_path, SHOP | {"requirements.txt": "msgspec\n", "tax.py": ""})
    project.commit({"shop.py": "import json\nimport msgspec\nimport tax\n"})
    assert tried(project, PYTEST) == ([], False)


@needs("node")
def test_node(tmp_path):
    def manifest(*names):
        return json.dumps({"version": "1.0.0", "dependencies": dict.fromkeys(names, "1")})

    lock = json.dumps({"packages": {f"node_modules/{name}": {"version": "1.0.0"} for name in ("kept", "gone")}})
    base = {".gitignore": "node_modules\n", "package.json": manifest("kept", "gone"), "package-lock.json": lock}
    project = Project(tmp_path, base | {"a.js": "require('gone/deep');\n"})
    packages = {"kept": ["inner"], "inner": [], "gone": [], "unlocked": [], "stray": []}
    project.write({f"node_modules/{name}/package.json": manifest(*inner) for name, inner in packages.items()})
    source = "import 'inner';\nimport 'node:fs';\nimport type { A } from 'types';\nimport { b } from 'stray';\n"
    project.commit({"package.json": manifest("kept", "unlocked"), "b.ts": source})
    assert tried(project, "node --version")[0] == [
        ("pending", "unlocked is newly declared and not locked, so an install from the lock file fails"),
        ("pending", "imports `gone`, and this change drops gone from the dependencies"),
        ("pending", "imports `stray`, which no declared dependency brings"),
    ]
