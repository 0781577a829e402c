"""What a test lacked in the sandbox that it would have had in the developer's own run."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from demur.core.policy import Policy
from demur.core.rules.paths import extension_of, is_within
from demur.core.runs import TestCase
from demur.experiments.results.conditions import Conditions
from demur.experiments.results.services import is_listening, ports_in, services_in
from demur.repo.pin import Change
from demur.sandbox.carrying import carried_files
from demur.stacks import all_stacks, is_code, is_litter
from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import said

Kind = Literal["variable", "file", "extension", "folder", "terminal", "service", "network"]

_WORDS: dict[Kind, str] = {
    "variable": "the variable {}",
    "file": "the ignored file {}",
    "extension": "the compiled module {}",
    "folder": "the path {}",
    "terminal": "a terminal",
    "service": "a service on this machine {}",
    "network": "the network",
}
_ABSENT = r"""(?ix) no\ such | ENOENT | not\ ?found | cannot\ (find|open|load|import) | could\ ?n.?t | no\ module
    | not\ (exist|set|defined|available|built|compiled|installed|present) | unavailable | missing | unset | undefined
    | require | need | must | KeyError | NotPresent | \bno\b | \bset\b"""
_NO_PATH = r"(?i)no such|ENOENT|not ?found|not exist"
_DENIED = r"(?i)permission denied|EACCES|out of pty|read-only file system|EROFS|not permitted|AccessDenied"
_REFUSED = r"(?i)connection ?refused|ECONNREFUSED|(could ?n.?t|can.?t|cannot|failed to|unable to) connect"
_OFFLINE = r"""(?ix) name\ resolution | resolve\ host | network\ is\ unreachable | \bENOTFOUND | EAI_AGAIN | ENETUNREACH
    | name\ or\ service\ not\ known | nodename\ nor\ servname | UnknownHost | dial\ tcp:\ lookup | failed\ to\ lookup"""
_TERMINAL = r"/dev/(ptmx|pts|tty)\b|out of pty devices"
_PROBE = r"(?i)connect\w*\(|\.ping\(|\bdial\w*\(|urlopen|gethostby|getaddrinfo|lookup(host|ip)|Socket\.new|new Socket"
_LISTS_INTERFACES = r"[nN]etworkInterfaces|net\.Interface(s|Addrs)|getifaddrs|net_if_addrs|netifaces|ip_address_list"
_OWN_ADDRESS = r"(?i)network|address|interface|\b(ip|lan)\b"
_READS_VARIABLE = r"(?i)(?<!set)(?<!del)(?<!put)(?<!stub)env"
_COMPILED = ("so", "pyd", "dylib", "node", "bundle")
_SYSTEM = ("/bin", "/sbin", "/usr", "/lib", "/lib64", "/etc", "/proc", "/sys", "/dev")
_SET_FOR_RUNS = {"CI", "HOME", "LANG", "PATH", "PWD", "TERM", "TMPDIR"}


class Withheld(NamedTuple):
    kind: Kind
    name: str = ""
    """The variable, the path or the port, where it is known. An ignored file's path is from the repository's root."""

    def __str__(self) -> str:
        name = f"at port {self.name}" if self.kind == "service" and self.name else self.name
        return _WORDS[self.kind].format(name).strip()


class Host:
    """The developer's variables, files and services. It looks at them only when a test gives it reason to."""

    def __init__(self, change: Change, policy: Policy, cwd: str, checkout: Path | None = None) -> None:
        """`checkout` is where to look for ignored files, if not in the one under review."""
        self._repository, self._root = change.repository, checkout or change.repository.root
        self._sandbox, self._carry = policy.sandbox, policy.tests.carry
        self._locator = Locator(change.repository, change.head, cwd)
        self._conditions = Conditions(self._locator)

    def all_withheld_from(self, test: TestCase) -> Iterator[Withheld]:
        """For a test that failed or was skipped."""
        is_skip = test.status == "skipped"
        source = self._conditions.of_skip(test) if is_skip else self._conditions.of_failure(test)
        return self._causes(said(test.message), source, posixpath.dirname(test.path or ""), is_skip)

    def withheld_in(self, output: str) -> Withheld | None:
        return next(self._causes(output.splitlines(), "", "", is_skip=False), None)

    def _causes(self, lines: list[str], source: str, folder: str, is_skip: bool) -> Iterator[Withheld]:
        absent = "\n".join(line for line in lines if re.search(_ABSENT, line))
        denied = "\n".join(line for line in lines if re.search(_DENIED, line))
        reads = "\n".join(line for line in source.splitlines() if re.search(_READS_VARIABLE, line))
        named = "\n".join(line for line in lines if re.search(_READS_VARIABLE, line))
        yield from self._variables(f"{absent}\n{named}\n{reads}")
        yield from self._files(absent, source if is_skip else "", folder)
        yield from self._extensions(absent)
        if self._sandbox.kind != "none":
            yield from self._paths("\n".join(line for line in lines if re.search(_NO_PATH, line)), denied)
            yield from self._connections("\n".join(lines), source if is_skip else None)
            if not self._sandbox.network and re.search(_OWN_ADDRESS, source) and self._lists_interfaces:
                yield Withheld("network")

    def _variables(self, text: str) -> Iterator[Withheld]:
        for name in re.findall(r"\b[A-Z][A-Z0-9_]+\b", text):
            if name in _SET_FOR_RUNS or name in self._sandbox.env:
                continue
            if os.environ.get(name):
                yield Withheld("variable", name)
            elif name in self._settings_files:
                yield Withheld("file", self._settings_files[name])

    def _files(self, absent: str, condition: str, folder: str) -> Iterator[Withheld]:
        literals = re.findall(r"""["'`]([\w./-]+)["'`]""", condition)
        for word in (*re.findall(r"[\w.-]*(?:[./][\w-]+)+", absent), *literals, "/".join(literals)):
            parts = word.split("/")
            # An absolute path starts with the snapshot's, wherever that stood.
            tails = ["/".join(parts[start:]) for start in range(1, len(parts))] if not parts[0] else [word]
            starts = (".", self._locator.cwd, folder or ".")
            paths = (posixpath.normpath(f"{start}/{tail}") for tail in tails for start in starts if tail)
            yield from (Withheld("file", path) for path in paths if self._is_left_out(path))

    def _is_left_out(self, path: str) -> bool:
        is_ignored = any(is_within(path, entry) for entry in self._ignored)
        return is_ignored and os.path.lexists(self._root / path) and not self._is_given(path)

    def _is_given(self, path: str) -> bool:
        return path in self._carried or any(is_within(path, each.strip("/")) for each in self._sandbox.read)

    def _extensions(self, absent: str) -> Iterator[Withheld]:
        """A module that is built in the checkout, and is named as what a test lacks."""
        words = {word.strip("_").lower() for word in re.findall(r"\w+", absent)}
        for path in self._ignored if words else ():
            name = posixpath.basename(path).partition(".")[0].strip("_").lower()
            if name in words and not self._is_given(path):
                if extension_of(path) in _COMPILED:
                    yield Withheld("extension", path)
                # A generated file has a common word for a name, such as `version`, so the message must import it.
                elif is_code(path) and re.search(rf"(?i)(module|import)\b.*[./'\"]_?{re.escape(name)}['\".]", absent):
                    yield Withheld("file", path)

    def _paths(self, absent: str, denied: str) -> Iterator[Withheld]:
        if re.search(_TERMINAL, f"{absent}\n{denied}"):
            yield Withheld("terminal")
        for text, is_denied in ((absent, False), (denied, True)):
            for path in re.findall(r"""(?:["']|open |stat |mkdir | - )((?:/[\w.-]+)+)""", text):
                if any(is_within(path, folder) for folder in (*_SYSTEM, str(self._root), *self._sandbox.read)):
                    continue
                if os.access(path, os.R_OK) or (is_denied and os.access(posixpath.dirname(path), os.W_OK)):
                    yield Withheld("folder", path)

    def _connections(self, message: str, condition: str | None) -> Iterator[Withheld]:
        """A failure says so itself. A skip must have tried to connect, to something that is there."""
        if self._sandbox.network:
            return
        is_probed = bool(condition and re.search(_PROBE, condition))
        text = f"{message}\n{condition or ''}"
        ports = ports_in(text) or [service.port for service in services_in(text)]
        closed = (port for port in ports if port not in self._sandbox.ports)
        if re.search(_OFFLINE, message):
            yield Withheld("network")
        elif condition is None and re.search(_REFUSED, message):
            yield Withheld("service", str(ports[0]) if ports else "")
        elif ports and (is_probed or re.search(f"{_REFUSED}|not (running|available|reachable)|unreachable", message)):
            yield from (Withheld("service", str(port)) for port in closed if is_listening(port))
        elif is_probed and re.search(r"(?i)network|internet|offline|online|\bdns\b", text):
            yield Withheld("network")

    @cached_property
    def _lists_interfaces(self) -> bool:
        """Whether the code looks for the machine's address. The sandbox has only a loopback, and no error says so."""
        return any(map(is_code, self._repository.matching(self._locator.tree.hash, [_LISTS_INTERFACES])))

    @cached_property
    def _ignored(self) -> list[str]:
        """Without environments, which a run gets in another way."""
        programs = (folder for stack in all_stacks() for folder in stack.toolchain.project_programs)
        environments = {folder.partition("/")[0] for folder in programs}
        paths = (entry.rstrip("/") for entry in self._repository.ignored(self._root))
        return [path for path in paths if not any(part in environments or is_litter(part) for part in path.split("/"))]

    @cached_property
    def _carried(self) -> set[str]:
        return set(carried_files(self._repository, self._carry))

    @cached_property
    def _settings_files(self) -> dict[str, str]:
        """For each variable that an ignored `.env` file sets, that file."""
        paths = (path for path in self._ignored if re.search(r"(^|/)\.env[^/]*$", path) and not self._is_given(path))
        return {
            name.decode(): path
            for path in paths
            if os.access(self._root / path, os.R_OK) and (self._root / path).is_file()
            for name in re.findall(rb"(?m)^(?:\xef\xbb\xbf)?(?:export )?(\w+) *= *\S", (self._root / path).read_bytes())
        }
