"""What a person must read to decide."""

import pytest
from harness import Project

from demur.views.edits import edits_between, edits_text

TABLE = "import pytest\nimport shop\n\n\n@pytest.mark.parametrize('n, text', [\n{}])\n"
TABLE += "def test_label(n, text):\n    assert shop.label(n) == text\n"


@pytest.mark.slow
def test_the_odd_edit_stands_first_and_those_alike_are_counted(tmp_path):
    rows = "".join(f"    ({n}, '{n} mins'),\n" for n in range(80))
    project = Project(
        tmp_path, {"shop.py": "def label(n):\n    return f'{n} mins'\n", "test_shop.py": TABLE.format(rows)}
    )
    rows = rows.replace("mins", "minutes").replace("'59 ", "'60 ")
    source = "def label(n):\n    return f'{n + (n == len(range(59)))} minutes'\n"
    project.commit({"shop.py": source, "test_shop.py": TABLE.format(rows)})
    shown = project.run("show", project.check().id_of("test_changed"), config=False).stdout
    assert len(shown.splitlines()) <= 24
    assert shown.index("(59, '60 minutes')") < shown.index("79 edits alike: mins → minutes")


def test_a_long_line_is_folded_so_that_its_end_is_seen():
    shown = edits_text(edits_between(f"assert {'a' * 200} == 1", f"assert {'a' * 200} == 2"), 80)
    assert "== 1" in shown and "== 2" in shown and len(shown.splitlines()) == 6


def test_help_opens_with_the_commands_of_every_day(bare):
    everyday = bare.run("--help", config=False).stdout.split("\n\n")[2].splitlines()
    assert [line.split()[0] for line in everyday] == ["Every", "check", "review", "show", "decide", "gate"]


def test_a_misspelt_command_is_answered_with_the_nearest(bare):
    assert "Did you mean 'check'" in bare.run("chek", config=False).stderr


def test_plain_words_rule_and_the_list_follows_the_work(project):
    def listed():
        return project.run("case", "list").stdout.split()[0]

    project.commit({"drop.sql": "DROP TABLE orders;\n"})
    id = project.check("--no-run").id_of("dangerous_operation")
    assert project.run("decide", "allow", "--reason", "meant").returncode == 2
    assert (project.run("decide", "allow", id, "--reason", "meant").returncode, listed()) == (0, "passed")
    assert (project.run("decide", "block", id, "--reason", "no").returncode, listed()) == (1, "failed")
    project.write({"notes.txt": "more\n"})
    assert listed() == "changed"
    project.git("branch", "-f", "main", "HEAD")
    assert listed() == "merged"
