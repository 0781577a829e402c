"""Covered lines in Node, by `lines.cjs`."""

import json
from pathlib import Path

from demur.stacks.common.coverage import Measurement, Meter, Wanted, read_log
from demur.stacks.common.locator import Locator

# A package's script may set NODE_OPTIONS anew, so the hook that finds the runners loads the tracer too.
_BEFORE = r"""printf %s "$top" >"$here/root"
mkdir -p "$junit.hook" && ln -s "$here/lines.cjs" "$junit.hook/lines.cjs"
export NODE_OPTIONS="$NODE_OPTIONS --require \"$here/lines.cjs\""
"""


def _plan(command: str, wanted: Wanted, locator: Locator) -> Measurement:
    lines = {path: [line for lines in statements for line in lines] for path, statements in wanted.items()}
    files = {"lines.cjs": Path(__file__).with_name("lines.cjs").read_text(), "wanted": json.dumps(lines)}
    return Measurement(lambda text: read_log(text, wanted, locator), _BEFORE, 'sort -u "$here/log"', files)


METER = Meter(
    "node",
    _plan,
    blocks=("program", "statement_block", "switch_case", "switch_default"),
    inert=r"""import\b(?!\()|export (type )?[{*]|["']use |#!|(let|var) [^=]*$"""
    r"|((export|default|abstract|async) )*(function\b|(class|interface|type|(const )?enum|namespace|declare) )",
    ignored=r"(?ms)^if \(import\.meta\.vitest\) \{.*?^\}",
)
