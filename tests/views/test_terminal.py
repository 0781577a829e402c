import os
import pty
import subprocess
from contextlib import suppress

import pytest
from click import unstyle

from demur.views.text import cells, wrapped


def on_a_terminal(project, *args, **env):
    screen, terminal = pty.openpty()
    printed = b""
    with subprocess.Popen(project.command("show", *args), cwd=project.root, env=project.env | env, stdout=terminal):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                printed += chunk
    os.close(screen)
    return printed.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("args", [["--all"], ["R1-F1"]])
def test_no_color_takes_the_colour_and_nothing_else(rejected, args):
    coloured, plain = (on_a_terminal(rejected, *args, NO_COLOR=value) for value in ("", "1"))
    assert "\x1b[" in coloured and "\x1b" not in plain and unstyle(coloured) == plain


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_only_a_single_long_word_overflows(rejected, rewritten, columns):
    for project, what in [(rejected, "--all"), (rejected, "R1-F1"), (rewritten, "--all"), (rewritten, rewritten.id)]:
        rows = unstyle(on_a_terminal(project, what, COLUMNS=str(columns))).splitlines()
        assert len(rows) > 10 and [row for row in rows if len(row) > columns and len(row.split()) > 1] == []


def test_a_changed_test_is_shown_as_a_diff(rewritten):
    shown = unstyle(on_a_terminal(rewritten, rewritten.id, COLUMNS="40"))
    assert "  -     assert shop.shipping(10) == 5\n  +     assert shop.shipping(10) == 7\n" in shown


def test_a_command_that_fits_a_row_is_not_broken():
    assert wrapped("Restore the test. See `demur show T-1`.", 36) == "Restore the test. See\n  `demur show T-1`."


def test_wide_characters_count_double():
    assert [cells(row) for row in wrapped("送料 送料 送料", 10).split("\n")] == [9, 6]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_failure_is_shown_once(rewritten, form):
    shown = rewritten.run("show", *[rewritten.id] * (form == "text"), "--format", form).stdout
    assert shown.count("assert 7 == 5") == 1 and shown.count("where 7 = ") == 1
