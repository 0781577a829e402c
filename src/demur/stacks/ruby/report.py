"""Read what report.rb writes: a line for each test, with its fields in Base64."""

import base64
import re

from demur.core.runs import TestCase
from demur.stacks import kind_of
from demur.stacks.common.locator import Locator, id_of


def read(text: str, locator: Locator) -> list[TestCase]:
    cases, running = [], 0
    for line in text.splitlines():
        match [base64.b64decode(field, validate=True).decode(errors="replace") for field in line.split(" ")]:
            case ["start" | "finish" as event]:
                running += 1 if event == "start" else -1
            case ["passed" | "failed" | "error" | "skipped" | "unloadable" as status, place, group, title, message]:
                path = locator.file(re.sub(r"^\./|(:\d+|\[[\d:]+\])$", "", place))
                path = path if path and kind_of(path) == "test" else None
                name = re.sub(r"^test_\d{4}_", "", title)  # Minitest numbers each `it` by its position
                group = re.sub(r"0x[0-9a-f]{8,}", "", group)
                case = TestCase(id_of(path, group, name), name, status, path, message)
                cases.append(([*map(int, re.findall(r"\d+", place.rpartition(".")[2]))], case))
            case _:
                raise ValueError("it has a line that is not a result")
    stopped = TestCase("the run", "the run", "unloadable", None, "The runner stopped before its last test.")
    # Runners shuffle tests, and those that share a title must be numbered the same way each time.
    return [case for _, case in sorted(cases, key=lambda each: (each[1].id, each[0]))] + [stopped] * (running > 0)
