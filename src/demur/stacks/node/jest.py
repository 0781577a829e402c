"""Jest's JSON, which demur's reporters for Vitest, Mocha and `node --test` write too."""

import msgspec

from demur.core.runs import TestCase
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import Status

_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed", "error": "error"}


class _Test(msgspec.Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []
    failure_messages: list[str] | None = None


class _File(msgspec.Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_Test]
    message: str = ""


class _Report(msgspec.Struct, rename="camel"):
    test_results: list[_File]


def read(text: str, locator: Locator) -> list[TestCase]:
    cases = []
    for file in msgspec.json.decode(text, type=_Report).test_results:
        path = locator.file(file.name)
        home = path or file.name
        for test in file.assertion_results:
            name, message = id_of(home, *test.ancestor_titles, test.title), "\n".join(test.failure_messages or ())
            cases.append(TestCase(name, test.title, _STATUSES.get(test.status, "skipped"), path, message))
        # Jest marks a file as failed for its tests' failures too, and then repeats their messages.
        if file.status == "failed" and all(test.status != "failed" for test in file.assertion_results):
            cases.append(TestCase(home, home, "error" if file.assertion_results else "unloadable", path, file.message))
    return cases
