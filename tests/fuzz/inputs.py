"""Ways to spoil a valid input."""

import re

_TOKEN = re.compile(r"\w+|\W")
_VALUE = re.compile(r'"[^"\n]*"|\w+|\[[^][]*\]|\{[^{}]*\}')
_ODD = [*"\0\r\n\t \\'\"`*&!%#-:?<([{\ufeff\u2028²٣İß😀", "\r\n", "\\ud800", "!!", "<<"]
_VALUES = ["null", "true", "[]", "{}", '""', "-1", "0", "1e999", "9" * 20, "9" * 5000, "[1]", '{"a": 1}', '"\\ud800"']
_BRACKETS = [*map(tuple, ("()", "[]")), ('{"a":', "}"), ("(\n", ")\n"), ("$(", ")")]


def mutated(text, random):
    for _ in range(random.choice((1, 1, 2, 4))):
        tokens = _TOKEN.findall(text) or [""]
        start, other = (random.randrange(len(tokens)) for _ in range(2))
        if random.random() < 0.3 and (values := list(_VALUE.finditer(text))):
            value = random.choice(values)
            text = text[: value.start()] + random.choice(_VALUES) + text[value.end() :]
        else:
            new = random.choice(([], [random.choice(_ODD)], tokens[other : other + random.choice((1, 3, 12))]))
            tokens[start : start + random.choice((0, 1, 1, 5))] = new
            text = "".join(tokens)
    return text


def damaged(text):
    """Cut off at each place, or with zeros there, as a crash leaves a file."""
    for end in range(len(text)):
        yield text[:end]
        yield text[:end] + "\0" * 8 + text[end + 8 :]


def repeats(text):
    """Each is what comes before, a unit, what comes between, a closing unit, and the rest. See `stretched`."""
    starts, seen = [token.start() for token in _TOKEN.finditer(text)], set()
    for index, start in enumerate(starts):
        line_end = text.find("\n", start) + 1 if text[start - 1 : start] in "\n" else 0
        for end in filter(None, (*starts[index + 1 : index + 5], line_end)):
            unit = text[start:end]
            # White space means something else after each word.
            if (key := (unit, text[start - 2 : start] * unit.isspace())) not in seen:
                seen.add(key)
                yield text[:start], unit, "", "", text[end:]
                yield text[:end], unit, "", "", "\1"
    for value in list(_VALUE.finditer(text))[::3]:
        yield from ((text[: value.start()], left, value[0], right, text[value.end() :]) for left, right in _BRACKETS)


def stretched(repeat, size):
    before, unit, between, closing, after = repeat
    times = size // len(unit + closing)
    return before + unit * times + between + closing * times + after
