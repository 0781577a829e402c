"""Tell an empty stub, which the test phase may add so that its tests load, from an implementation."""

import re

from demur.core.pin import ChangedFile
from demur.repo.diff import added_lines
from demur.repo.pin import Change

_STUB_LINES = (
    r"(#|//|/?\*|@).*|[{}()\[\];,]*",  # comments, marks and brackets
    r"(async )?(def|class) .*[:(]( (\.\.\.|pass))?|\) ->.*:( \.\.\.)?|[*\w]+(: [^(]*|=\w+),?",  # Python's signatures
    r"(\w+ )*(function|fn|func|class|struct|type|[\w<>\[\]]*\w\().*\{\}?",  # those that open a brace
    r"""(import|from|package|use|(pub )?mod) .*|export \{.*|(module\.)?exports\b[\w.]* = [\w{}, ]+;?""",
    r"""(__all__ \+?= [(\[])?(['"]\w+['"],? ?)+[)\]]?|[\w, ]+,""",  # names in a list of imports or exports
    r"(?P<name>\w+) = [\w.(]*\b(?P=name)\)*",  # a name handed on, as in `f = curry(core.f)`
    r"pass|\.\.\.|raise NotImplementedError.*|(throw new|panic!?\(|todo!|unimplemented!).*|return( None| null| nil)?;?",
)
_STUB_LINE = re.compile(rf"\s*({'|'.join(_STUB_LINES)})\s*")
_DOCSTRING = re.compile(r'(?s)""".*?"""')


def is_stub(change: Change, file: ChangedFile) -> bool:
    if file.kind != "code" or file.path not in change.diffs or file.change not in ("added", "modified"):
        return False
    old, new = change.text(file.old_blob), change.text(file.blob)
    if file.path.endswith(".rs"):  # its tests may stand inside it
        old, new = (text.partition("#[cfg(test)]")[0] for text in (old, new))
    kept, added = set(new.splitlines()), set(added_lines(change.diffs[file.path]).values())
    written = [line for line in _DOCSTRING.sub("", new).splitlines() if line in added]
    # An import or an export list has to be rewritten to gain a name.
    removed = [line for line in old.splitlines() if line not in kept]
    return all(map(_STUB_LINE.fullmatch, [*written, *removed]))
