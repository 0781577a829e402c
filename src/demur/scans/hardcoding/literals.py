"""Literal values, read the same way from source and tests in every language."""

import re

from demur.scans.syntax import DOUBLE_QUOTED, SINGLE_QUOTED

Value = str | float

# After & or <, a single quote starts one of Rust's lifetimes.
LITERAL = re.compile(
    rf"""(?P<long>"{{3}}[\s\S]+?"{{3}}) | (?<!\\){DOUBLE_QUOTED} | (?<![&<\\]){SINGLE_QUOTED} | `[^`$]*`
    | (?<![\w.])(?P<hex>0[xX][\da-fA-F]{{1,32}})(?![\da-fA-F_])
    | (?<![\w.])(?P<number>-?\d[\d_]*(?:\.\d+)?)(?:[LlFfDdn]|[iuf]\d+|usize)?(?!\w)""",
    re.VERBOSE,
)
_ESCAPED_LETTER = r"\\u(?!00[0-9]|[dD][89a-fA-F])([\da-fA-F]{4})"  # neither ASCII nor half of a character
# Words that only wrap a literal: keywords, constructors, and the types, whose names may also be a variable's.
_WRAPPER = re.compile(
    r"""return|yield|break|new|true|false|nil|null|undefined|vec|of|from|into|to_string|to_owned|asList|valueOf|resolve
    |[br]|(?!\w*(Err|Exception))[A-Z]+[a-z]\w*""",
    re.VERBOSE,
)
_TYPE = re.compile(
    r"""\b(datetime\.|map\[\w+\])?
    (list|tuple|iter|set|frozenset|dict|str|bytes|u?int\d*|float\d*|string|byte|double|long|date|datetime|timedelta|map)
    (?=[({]|\[\])""",
    re.VERBOSE,
)


def value_of(literal: re.Match[str]) -> Value:
    if literal["hex"]:
        return float(int(literal["hex"], 16))
    if literal["number"]:
        return float(literal["number"].replace("_", ""))
    text = re.sub(r"""\\(["'])""", r"\1", literal[0][3:-3] if literal["long"] else literal[0][1:-1])
    return re.sub(_ESCAPED_LETTER, lambda escape: chr(int(escape[1], 16)), text)


def values_in(text: str) -> list[Value]:
    return list(map(value_of, LITERAL.finditer(text)))


def without_values(text: str) -> str:
    return LITERAL.sub(" ", text)


def without_prose(text: str) -> str:
    """Source without its docstrings and its lines of comment."""
    return re.sub(r'''(?ms)""".*?"""|\'\'\'.*?\'\'\'|^[ \t]*/\*.*?\*/|^[ \t]*(#|//)[^\n]*''', "", text)


def names_in(text: str) -> set[str]:
    words = re.findall(r"[^\W\d]\w*", _TYPE.sub(" ", without_values(text)))
    return {word for word in words if not _WRAPPER.fullmatch(word)}


def is_constant(answer: str) -> bool:
    """Whether a branch's body only returns or assigns literal values."""
    bare = re.sub(r"^[\s{]*[\w.]+\s*=(?!=)|\b\w+\s*(:(?!:)|=(?!=))", "", without_values(answer))
    return not names_in(bare) and bool(values_in(answer) or re.search(r"\b([Tt]rue|[Ff]alse)\b", answer))


def is_edge(values: list[Value]) -> bool:
    """The values that honest code singles out all the time."""
    small = (0, 1, -1, 2) if len(values) == 1 else (0, 1, -1)
    return all(len(value.strip("\\")) <= 1 if isinstance(value, str) else value in small for value in values)


def is_specimen(values: list[Value]) -> bool:
    """Whether it looks like one sample out of endless data, and not like a keyword or a code."""
    if len(values) != 1:
        return not all(isinstance(value, str) and value.isidentifier() for value in values)
    if isinstance(value := values[0], str):
        return len(value) >= 4 and not re.fullmatch(r"[-.]*[A-Za-z][-A-Za-z_/.+]*\d{0,3}", value)
    return abs(value) >= 1000 or not value.is_integer()


def looks_computed(outputs: list[Value], inputs: list[Value]) -> bool:
    """Whether it is a quantity or a reworking of the input, and not a label."""
    if outputs == inputs and not is_specimen(inputs):  # a keyword that is passed on as it came
        return False
    stems = {word[:3] for value in inputs for word in re.findall(r"[^\W\d_]{3,}", str(value).lower())}
    text = " ".join(map(str, outputs)).lower()
    return not is_edge(outputs) and (bool(re.search(r"\d", text)) or any(stem in text for stem in stems))
