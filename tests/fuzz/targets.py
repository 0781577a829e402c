"""demur's readers, each as a function of text, with the error that its callers are ready for."""

import json
import os
import tempfile
import tomllib
from collections.abc import Callable
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random
from string import ascii_letters
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import msgspec
from values import facts, signal

from demur import stacks
from demur.contracts.agency import reading
from demur.contracts.formats.contract import read_contract
from demur.contracts.formats.front_matter import front_matter
from demur.core.calls import Answer, Request
from demur.core.errors import UsageError
from demur.core.events import Opened, Ruled
from demur.core.objection import objection
from demur.core.pin import ChangedFile, Tree
from demur.core.policy import Reviewer
from demur.core.record import digest
from demur.core.report import Discovery
from demur.core.rules import paths
from demur.core.rules.deciding import decide
from demur.core.runs import Run
from demur.experiments.checks import causes
from demur.integrations.ci import rulings
from demur.integrations.tickets.jira_text import to_markdown
from demur.panel.backends import Call, claude, codex, gemini
from demur.panel.reports import Malformed, read_report
from demur.repo.config.policy import load_policy
from demur.repo.diff import added_lines, without_positions
from demur.repo.masking import formats, masked
from demur.repo.store.case import Case
from demur.sandbox.process import Finished
from demur.scans.danger.operations import objections_to
from demur.scans.danger.rules import load_rules
from demur.scans.hardcoding import literals
from demur.scans.settings import steps, thresholds
from demur.scans.settings.files import SettingsFile, only_bumps_versions
from demur.scans.tests.units import read_tests
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator, function_of, unique
from demur.stacks.common.planning import runner_in
from demur.stacks.common.syntax import syntax_of
from demur.stacks.go import report as gotest
from demur.stacks.node import jest
from demur.stacks.rust import report as libtest
from demur.workflows.retro import backlog, cards, journal, operations

RULES = load_rules([])


class Memory(dict):
    """A repository of these files."""

    root = common_dir = Path("absent")

    def text(self, tree, path):
        return self.get(path)

    def read(self, tree, path):
        return self[path].encode()

    def modes(self, tree):
        return dict.fromkeys(self, "100644")

    def entries(self, *tree):
        return {}


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def adding(path, text):
    file, pin = ChangedFile(path, "added", stacks.kind_of(path)), facts().pin
    diffs = {path: "@@ -0,0 +1 @@\n+" + text.replace("\n", "\n+")}
    fields = {"files": [file], "diffs": diffs, "pin": pin, "base": "", "head": "", "text": lambda blob: text}
    return SimpleNamespace(repository=Memory({path: text}), **fields)


def danger(path, text):
    change = adding(path, text)
    return list(objections_to(change, change.files[0], RULES))


def settings(path, text):
    edit = SettingsFile(path, text, "")
    only_bumps_versions(edit)
    return [*thresholds.lowered_thresholds(adding(path, text), [edit]), *steps.steps_of(edit, text)]


def inventory(path, text):
    file = read_tests(path, text, syntax_of(path).tests)
    _ = file.surroundings, file.helpers, file.imports, file.has_only, file.named(text)
    return [(unit.is_test, unit.words) for unit in file.units.values()]


def literal_values(text):
    values = literals.values_in(text)
    _ = literals.without_prose(text), literals.is_constant(text)
    return values and [literals.is_specimen(values), literals.looks_computed(values, values[:1])]


def results(reader, text):
    files = {"tests/test_shop.py": "", "shop.test.js": "it('adds')", "go.mod": "module m", "src/lib.rs": "fn b"}
    cases = unique(reader.read(text, Locator(Memory(files), Tree(""), ".")))
    return [(function_of(case), case.status) for case in cases]


def all_pass(tests):
    return {status for _, status in tests} - {"skipped"} == {"passed"}


def traceback(text):
    run = Run(1, text)
    _ = causes.never_started(run), causes.cut_short(run, ()), causes.remedy(text, "")
    return causes.headline(text), causes.last_words(run)


def agent(backend, text):
    """No program is started, and a `base_url` keeps the backend from looking for a login."""
    reviewer = Reviewer(backend.__name__.rpartition(".")[2], "m", base_url="http://127.0.0.1")
    printed = Finished(0, text, "", 0, False, False)
    with scratch() as folder:
        try:
            reply = backend.BACKEND.reply_in(Call(reviewer, Request("discover", "R1"), "", folder, folder, 1), printed)
        except Exception:  # it fails the seat, but what is returned is trusted to have the right types
            return None
    return msgspec.json.decode(msgspec.json.encode(reply), type=type(reply))


def is_earlier_answer(reply):
    return isinstance(reply, Answer) and reply.text == "all is well"


def rich_text(text):
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):  # the HTTP client's to refuse
        return None
    return to_markdown(document)


def ruling(text):
    found = facts(objection("test_changed", "", "", id="T-1"), signals=(signal("naive_catch", "S-1"),))
    return rulings.is_command(text) and (say := rulings._decision_in("Dev", text)) and decide(found, [], say)


def applied(text):
    with scratch() as folder:
        listed = journal.parse(text.encode(), list[operations.Operation])
        return operations.apply_all(backlog.Backlog(folder, "Dev"), listed)


def policy(text):
    with scratch() as folder, mock.patch.dict(os.environ, HOME=str(folder), XDG_CONFIG_HOME=str(folder)):
        return load_rules(load_policy(Memory({"demur.toml": text}), "base").danger.rules)


def case_log(text):
    """The first line is the head, and the rest is the log."""
    with scratch() as folder:
        for name, part in zip(("head.json", "log.jsonl"), text.partition("\n")[::2], strict=True):
            (folder / name).write_text(part, "utf-8")
        return Case("work", folder).history


def written_log():
    lines, last = [], ""
    for event in map(msgspec.json.encode, (Opened("work"), Ruled("reject", "p", "Dev"))):
        last = digest(last, "now", event)
        lines.append(f'{{"schema":1,"at":"now","event":{event.decode()},"hash":"{last}"}}')
    return "\n".join([json.dumps({"schema": 1, "lines": 2, "hash": last}), *lines])


def made_up_secrets():
    noise = "".join(Random(0).choices(ascii_letters, k=100))
    key = f"-----BEGIN RSA {'PRIVATE'} KEY-----\nComment: a\\n{noise}\n-----END RSA PRIVATE KEY-----\n"
    starts = " ".join(word for words, _ in formats.RULES["formats"].values() for word in words.split())
    return f'{key}token = "ghp_{noise[:36]}"\n{starts}'


class Target(NamedTuple):
    read: Callable
    """Takes the text, after the file's name if the seed's name ends in one."""
    raises: type | tuple = ()
    passes: Callable | None = None
    """For a seed that holds bad news: whether a reading of it lets the change through."""


_READERS = {
    "hunks": Target(lambda text: added_lines(text) and without_positions(text)),
    "contract": Target(lambda name, text: read_contract(text.encode(), name).hash, UsageError),
    "front_matter": Target(lambda text: front_matter(text, "plan.md"), UsageError),
    "handoff": Target(lambda text: (reading.handoff_sections(text), reading.labelled(text, "verdict"))),
    "junit": Target(partial(results, junit), (ValueError, RecursionError), all_pass),
    "jest": Target(partial(results, jest), (ValueError, RecursionError), all_pass),
    "gotest": Target(partial(results, gotest), (ValueError, RecursionError), all_pass),
    "libtest": Target(partial(results, libtest), ValueError, all_pass),
    "traceback": Target(traceback),
    "test_command": Target(lambda text: [runner_in(text)]),
    "report": Target(
        lambda text: read_report(text, Discovery, Request("discover", "R1", "n"), str),
        Malformed,
        lambda report: not report.findings,
    ),
    "claude": Target(partial(agent, claude), (), is_earlier_answer),
    "codex": Target(partial(agent, codex), (), is_earlier_answer),
    "gemini": Target(partial(agent, gemini), (), is_earlier_answer),
    "danger": Target(danger),
    "settings": Target(settings, steps.UnreadableError),
    "secrets": Target(masked),
    "inventory": Target(inventory),
    "literals": Target(literal_values),
    "wiki": Target(to_markdown),
    "rich_text": Target(rich_text, UsageError),
    "ruling": Target(lambda _, text: ruling(text), UsageError),
    "card": Target(lambda text: journal.parse(text.encode(), cards.Hypothesis | cards.Task), ValueError),
    "operations": Target(applied, (ValueError, UsageError)),
    "policy": Target(policy, UsageError),
    "case_log": Target(case_log, UsageError, lambda history: len(history) < 2),
    "path": Target(lambda text: (stacks.is_oracle(text), paths.sensitive_area(text), paths.is_instructions(text))),
}
SEEDS = tomllib.loads(Path(__file__).with_name("seeds.toml").read_text("utf-8"))
SEEDS |= {"secrets": made_up_secrets(), "case_log": written_log()}
TARGETS = {
    name: _READERS[kind]._replace(read=partial(_READERS[kind].read, *file))
    for name in SEEDS
    for kind, *file in [name.split()]
}


def attempt(name, text):
    """None when the reader refuses the text in its declared way."""
    with suppress(TARGETS[name].raises):
        return TARGETS[name].read(text)
