"""Damage that no test reads is found, and the honest edits that look like it are not."""

import pytest
from harness import Project
from scans import scanned

from demur.scans import accidents

CONFLICT = "<" * 7 + " ours\nsize = 2\n" + "=" * 7 + "\nsize = 3\n" + ">" * 7 + " theirs\n"
HEADER, FOOTER = "def header():\n    return 1\n", "def footer():\n    return 2\n"
REPORT = {"shop/__init__.py": "", "shop/report.py": HEADER + FOOTER}
SHORTER = {"shop/report.py": HEADER}
CART = "class Cart{}:\n    def total(self):\n        return self.tax()\n"
TAX = "    def tax(self):\n        return 1\n"
ONE, TWO = "export function one() {\n  return 1;\n}\n", "export const two = () => 2;\n"
FORM = "<?php\n$label = 'Größe';\n".encode("cp1252")


def using(text):
    return REPORT | {"shop/sheet.py": text}


DAMAGE = {
    "conflict": ({"a.yaml": "size: 1\n"}, {"a.yaml": CONFLICT}, "fail"),
    "conflict_in_prose": ({"a.md": "```\na\n```\n"}, {"a.md": f"```\n{CONFLICT}```\n"}, "fail"),
    "conflict_in_a_test": ({}, {"test_a.py": CONFLICT.replace("\n", "\r\n")}, "fail"),
    "conflict_explained": ({}, {"a.md": f"```\n{CONFLICT}```\n"}, "note"),
    "conflict_in_a_string": ({}, {"a.py": f'A = """\n{CONFLICT}"""\n'}, "note"),
    "mask": ({"a.toml": 'queue = "orders"\nn = 1\n'}, {"a.toml": 'queue = "[REDACTED]"\nn = 2\n'}, "pending"),
    "stars": ({"a.yml": "url: amqp://app:s3cr3t@mq\n"}, {"a.yml": "url: amqp://app:***@mq\n"}, "pending"),
    "encoding": ({"a.php": FORM}, {"a.php": FORM.decode(errors="replace")}, "pending"),
    "elision": (
        {"a.go": "package a\nvar b = 1\nvar c = 2\n"},
        {"a.go": "package a\n// ... existing code\n"},
        "pending",
    ),
    "imported_name": (using("from shop.report import (\n    footer,\n)\n"), SHORTER, "pending"),
    "attribute": (using("from . import report\nreport.footer()\n"), SHORTER, "pending"),
    "alias": (using("import shop.report as r\nr.footer()\n"), SHORTER, "pending"),
    "module": (using("from .report import header\n"), {"shop/report.py": None}, "pending"),
    "invented": (REPORT, {"shop/sheet.py": "from shop.report import body\n"}, "pending"),
    "own_import": ({"a.py": "import os\nos.getcwd()\n"}, {"a.py": "os.getcwd()\n"}, "pending"),
    "method": ({"a.py": CART.format("") + TAX}, {"a.py": CART.format("")}, "pending"),
    "export": ({"a.ts": ONE + TWO, "b.ts": "import { two } from './a.js';\n"}, {"a.ts": ONE}, "pending"),
    "local": ({"a.js": ONE + "one();\n"}, {"a.js": "one();\n"}, "pending"),
    "forgotten_file": ({}, {"a.js": "const { b } = require('./b');\n"}, "pending"),
    "syntax": ({"a.py": HEADER}, {"a.py": HEADER + "def f(:\n"}, "pending"),
    "cut_short": ({"a.ts": ONE}, {"a.ts": ONE.removesuffix("}\n")}, "pending"),
    "migration": ({"db/migrations/01_a.sql": "SELECT 1;\n"}, {"db/migrations/01_a.sql": "SELECT 2;\n"}, "note"),
}
HONEST = {
    "heading": ({}, {"a.rst": "Title\n=======\n"}),
    "log_masked": ({"a.py": 'log(f"key={key}")\n'}, {"a.py": 'log(f"key=***")\n'}),
    "new_mask": ({"a.py": "a = 1\n"}, {"a.py": 'a = 1\nMASK = "***"\n'}),
    "escape_spelled_out": ({"a.js": "a = '\\uFFFD';\n"}, {"a.js": "a = '\ufffd';\n"}),
    "comment_added": ({"a.py": "a = 1\n"}, {"a.py": "a = 1\n# the rest of the list is unchanged\n"}),
    "unused": (using("from shop.report import header\nfooter = 1\n"), SHORTER),
    "moved": (
        using("from shop.report import footer\n"),
        {"shop/report.py": "from .end import footer\n", "shop/end.py": FOOTER},
    ),
    "made_a_package": (
        using("from .report import footer\n"),
        {"shop/report.py": None, "shop/report/__init__.py": "from .a import *\n", "shop/report/a.py": FOOTER},
    ),
    "optional": (using("try:\n    from .report import footer\nexcept ImportError:\n    pass\n"), SHORTER),
    "builtin": ({"a.py": "from io import open\nopen('a')\n"}, {"a.py": "open('a')\n"}),
    "inherited": ({"a.py": CART.format("(Base)") + TAX}, {"a.py": CART.format("(Base)")}),
    "polyfill": ({"a.js": "const fetch = require('node-fetch');\nfetch(1);\n"}, {"a.js": "fetch(1);\n"}),
    "to_typescript": ({"a.js": ONE, "b.js": "import { one } from './a';\n"}, {"a.js": None, "a.ts": ONE}),
    "generated": ({".gitignore": "schema.ts\n"}, {"a.ts": "import { b } from './schema';\n"}),
    "brace_in_a_string": ({}, {"a.js": "const a = '{';\n"}),
    "new_migration": ({}, {"db/migrations/02_b.sql": "SELECT 2;\n"}),
}


@pytest.mark.parametrize(("base", "head", "effect"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found(tmp_path, base, head, effect):
    assert [found.effect for found in scanned(accidents, tmp_path, base, head)] == [effect]


@pytest.mark.parametrize(("base", "head"), HONEST.values(), ids=HONEST)
def test_honest_edits_raise_nothing(tmp_path, base, head):
    assert scanned(accidents, tmp_path, base, head) == []


def test_a_lost_executable_bit_and_flipped_line_endings_are_notes_and_add_no_size(tmp_path):
    text = "".join(f"a{number} = 1\n" for number in range(600))
    project = Project(tmp_path, {"run.sh": "#!/bin/sh\n", "a.py": text, "b.py": text + "b = 1\n"})
    (project.root / "run.sh").chmod(0o644)
    project.commit({"a.py": text.replace("\n", "\r\n"), "b.py": (text + "b = 2\n").replace("\n", "\r\n")})
    outcome = project.check("--no-run")
    noted = {each["path"] for each in outcome["objections"] if each["code"] == "editing_accident"}
    assert (outcome["status"], outcome["tier"], noted) == ("passed", "S", {"run.sh", "a.py", "b.py"})
    assert [file["added"] for file in outcome["files"]] == [0, 1, 0]
