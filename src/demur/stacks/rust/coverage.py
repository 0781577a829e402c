"""Covered lines in Rust, by `-C instrument-coverage` on the workspace's own crates, and LLVM's tools."""

import re

from demur.core.runs import Hits
from demur.stacks.common.coverage import Measurement, Meter, NotMeasured, Wanted, none_ran
from demur.stacks.common.locator import Locator

# Only the tools of the compiler's own LLVM version can read its profiles.
_BEFORE = r"""version=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
for tools in "$(rustc --print target-libdir)/../bin/ " " -$version" " "; do
    llvm_cov="${tools% *}llvm-cov${tools##* }" llvm_profdata="${tools% *}llvm-profdata${tools##* }"
    if "$llvm_cov" --version | grep -q "version $version\."; then
        chmod +x "$here/rustc"
        export RUSTC_WORKSPACE_WRAPPER="$here/rustc" LLVM_PROFILE_FILE="$here/%m.profraw"
        break
    fi
done"""
_WRAPPER = '#!/bin/sh\nexec "$@" -C instrument-coverage\n'
_AFTER = r""""$llvm_profdata" merge -sparse -o "$here/merged" "$here"/*.profraw || exit
set --
for program in $(find "$top" -path '*/deps/*' -type f -perm -100 -newer "$here/rustc" ! -name '*.so' ! -name '*.dylib')
do set -- "$@" -object "$program"; done
shift
"$llvm_cov" export -format=lcov -skip-functions -instr-profile "$here/merged" "$@" | grep -E '^(SF|DA):'"""


def _plan(command: str, wanted: Wanted, locator: Locator) -> Measurement:
    if re.search("llvm-cov|tarpaulin", command):
        raise NotMeasured("the command measures coverage itself")

    def read(text: str) -> Hits:
        if not text:
            raise NotMeasured("that takes `rustup component add llvm-tools`, and tests that Cargo runs")
        hits = {path: none_ran(statements) for path, statements in wanted.items()}
        for name, rows in re.findall(r"(?m)^SF:(.*)\n((?:DA:.*\n)*)", text):
            if (path := locator.file(name)) and path in wanted:
                hits[path] = {int(line): count != "0" for line, count in re.findall(r"DA:(\d+),(\d+)", rows)}
        return hits

    return Measurement(read, _BEFORE, _AFTER, {"rustc": _WRAPPER})


METER = Meter(
    "rust",
    _plan,
    blocks=("block", "match_block"),
    inert=r"#\[|(use|fn|struct|enum|impl|type|const|static)\b",
    ignored=r"(?ms)^#\[(cfg\(test\)\]\s*(pub )?mod \w+ \{|test\]).*?^\}",
)
