"""Write the bytecode that importing would, without running any of it. The wanted files come as JSON on standard input.

Each source waits under ~/sources until pytest is loaded, so that none can be imported by mistake. One that warns is
left out: a project may turn warnings into errors, and only compiling raises them.
"""

import importlib.util
import json
import os
import py_compile
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any


def _compile(source: Path, output: Path, rewriter: Any) -> None:
    if str(output) == importlib.util.cache_from_source(str(source)):
        py_compile.compile(str(source), doraise=True, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
    elif rewriter and output.name == source.stem + rewriter.PYC_TAIL:
        stamp, code = rewriter._rewrite_test(source, None)
        output.parent.mkdir(exist_ok=True)
        with output.with_suffix(".partial").open("wb") as file:
            rewriter._write_pyc_fp(file, stamp, code)
        output.with_suffix(".partial").rename(output)


def main() -> None:
    tree, wanted, rewriter = Path(sys.argv[1]), json.load(sys.stdin), None
    with suppress(Exception):
        rewriter = importlib.import_module("_pytest.assertion.rewrite")
    for source in set(wanted.values()):
        (tree / source).parent.mkdir(parents=True, exist_ok=True)
        (tree / source).write_bytes(Path(os.environ["HOME"], "sources", source).read_bytes())
    warnings.simplefilter("error")
    for output, source in wanted.items():
        with suppress(Exception):
            _compile(tree / source, tree / output, rewriter)


if __name__ == "__main__":
    main()
