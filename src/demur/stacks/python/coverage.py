"""Covered lines in Python, by `inside/lines.py`.

coverage.py is not used. It would have to fit the project's interpreter, and before Python 3.12 it slows every call and
takes the one tracing hook, which the project's own coverage needs.
"""

from pathlib import Path

from demur.stacks.common.coverage import Measurement, Meter, Wanted, read_log
from demur.stacks.common.locator import Locator

_SCRIPTS = {"sitecustomize.py": "lines.py", "demur_calls.py": "calls.py"}
_BEFORE = '''printf %s "$top" >"$here/root"
export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"'''


def _plan(command: str, wanted: Wanted, locator: Locator) -> Measurement:
    firsts = {
        path: {line: lines.start for lines in statements for line in lines} for path, statements in wanted.items()
    }
    files = {name: (Path(__file__).parent / "inside" / script).read_text() for name, script in _SCRIPTS.items()}
    files["wanted"] = ascii(firsts)
    return Measurement(lambda text: read_log(text, wanted, locator), _BEFORE, 'sort -u "$here/log"', files)


METER = Meter(
    "python",
    _plan,
    blocks=("module", "block"),
    clauses=("elif_clause",),
    inert=r"""(?s)\.\.\.$|(global|nonlocal|from __future__) |case [^=].*:"""
    r"""|[(\s]*[rRuU]?["'].*["'][\s)]*$|\w+: [^=\n]*$""",
    ignored=r"(?m)^if (\w+\.)?TYPE_CHECKING:.*(\n([ \t\r].*)?$)*",
)
