"""Covered lines in Go, by `go test -coverprofile` on the changed packages."""

import posixpath
import re
import shlex
from collections import defaultdict

from demur.core.rules.paths import is_within
from demur.core.runs import Hits
from demur.stacks.common.coverage import Measurement, Meter, NotMeasured, Wanted, none_ran
from demur.stacks.common.locator import Locator
from demur.stacks.common.runner import WORD
from demur.stacks.go.report import modules_in

_GO_TEST = r"\bgo test(?!\S)"
_PROFILE = '"$HOME"/.lines/go/profile'
_BLOCK = r"(?m)^(.+):(\d+)\.\d+,(\d+)\.\d+ \d+ (\d+)$"


def _plan(command: str, wanted: Wanted, locator: Locator) -> Measurement:
    if len(re.findall(_GO_TEST, command)) != 1:
        raise NotMeasured("the command is not one plain `go test`")
    paths = {name: path for path in wanted if (name := _import_path(path, locator))}
    # The project's own flags stay as they are, since a threshold may rest on them.
    own = re.search(rf"-coverprofile[= ]({WORD})", command)
    packages = shlex.quote(",".join(sorted(set(map(posixpath.dirname, paths)))))
    flags = "" if own else f" -coverprofile={_PROFILE}" + f" -coverpkg={packages}" * ("-coverpkg" not in command)

    def read(text: str) -> Hits:
        if not text.startswith("mode: "):
            raise NotMeasured("`go test` wrote no profile")
        hits: Hits = defaultdict(dict)
        for name, first, last, count in re.findall(_BLOCK, text):
            for line in range(int(first), int(last) + 1) if name in paths else ():
                hits[paths[name]][line] = hits[paths[name]].get(line) or count != "0"
        return {path: hits[path] or none_ran(wanted[path]) for path in paths.values()}

    # Each package's tests list every block again.
    after = f"awk '!seen[$0]++' {own[1] if own else _PROFILE}"
    return Measurement(read, after=after, edit=lambda line: re.sub(_GO_TEST, lambda start: start[0] + flags, line))


def _import_path(path: str, locator: Locator) -> str | None:
    modules = [(folder, name) for name, folder in modules_in(locator) if is_within(path, folder)]
    folder, name = max(modules, key=lambda module: len(module[0].strip(".")), default=(".", None))
    return name and f"{name}/{posixpath.relpath(path, folder)}"


METER = Meter("go", _plan, blocks=("statement_list",), inert=r"(type|const) ")
