"""Find shell scripts inside other files, and read them with the Bash grammar."""

import posixpath
import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.scans.syntax import parse

_CONTINUED = r"((?:.*\\\n)*.*)"
# Files that hold commands among other things: their name, and a pattern whose last matched group is a script.
_EMBEDDED = {
    r"(gnu)?makefile.*|.*\.(mk|make)": rf"^(?:\t|[\w.-]+:[^=;#\n]*;)[ \t@+-]*{_CONTINUED}",
    r"\.?justfile": rf"^[ \t]+[@-]*{_CONTINUED}",
    r"(.*\.)?(docker|container)file.*": r"^[ \t]*(?:RUN|CMD|ENTRYPOINT)\s+(?:--\S+\s+)*"
    r"(?:<<-?\W?\w+\W?\n([\s\S]*?)\n[A-Z]+$|((?:.*\\\n(?:\s*#.*\n)*)*.*))",
    r"procfile.*": r"^[\w-]+:(.*)",
    r"jenkinsfile.*|.*\.(groovy|gradle)": r"^[^/\n]*\b(?:sh|bat)\b[ (]*(?:script: *)?"
    r"""(?:['"]{3}([\s\S]*?)['"]{3}|['"](.*)['"])""",
    r".*\.(ps1|bat|cmd|fish)|crontab": r"^(?:[\d*@][\d*/, -]*)?(.+)",
    r".*\.(toml|ini|cfg|tf|service)": r"^[ \t]*(?:command|cmd|shell|script|run|release|Exec)\w* *= *"
    r"""['"]?(.*?)['"]?$""",
}
# What GitHub Actions, CircleCI, just and tox fill in before the shell sees a script. Braces in two strings are not one.
_PLACEHOLDER = r"""(?x) \$\{\{.{0,500}?\}\} | <<\ ?(?:parameters|pipeline)\.[\w.-]+\ ?>>
    | (?<!\$)\{(?:\{|\w)[^{}\n"';&|]{0,500}\}\}?"""


def embedded_scripts(path: str, text: str) -> Iterator[re.Match[str]] | None:
    """Matches whose last group is a script. None for a kind of file that holds none."""
    name = posixpath.basename(path).lower()
    pattern = next((pattern for names, pattern in _EMBEDDED.items() if re.fullmatch(names, name)), None)
    return re.finditer(pattern, text, re.MULTILINE) if pattern else None


def parse_script(script: str) -> SgNode:
    """Placeholders are no shell, so each is read as a word of its own length. Nodes keep their place in `script`."""
    return parse(re.sub(_PLACEHOLDER, lambda found: "_" * len(found[0]), script) + "\n", "bash")


def text_in(script: str, node: SgNode) -> str:
    """A node of `parse_script` as it was written."""
    span = node.range()
    return script[span.start.index : span.end.index]


def unquoted(word: str) -> str:
    def content(found: re.Match[str]) -> str:
        return found[1] or found[2] or re.sub(r'\\(["`$])', r"\1", found[3] or "")

    return re.sub(r"""(?s)\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\"""", content, word.replace("\\\n", ""))
