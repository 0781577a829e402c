"""Lend a CLI's login to its sandbox, and keep the login when the CLI renews it there.

Using a refresh token spends it. So a copy either goes back to the user once it is renewed, or has no such token.
"""

import os
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.repo import unconfined
from demur.repo.files import edit_in_place, read_file
from demur.repo.masking import learn
from demur.sandbox.sandbox import Sandbox

_REFRESH_TOKEN = re.compile(rb'("refresh(?:T|_t)oken"\s*:\s*")[^"]+')
_TOKENS = re.compile(r'(?i)(?:token|api_?key)"\s*:\s*"([^"]{20,})')
_POLL_SECONDS = 0.2
_KEYCHAIN_SECONDS = 60  # a person may have to allow it
_LONGEST_LINE = 4000  # that `security -i` reads
_returning = threading.Lock()


class KeychainItem(NamedTuple):
    """An entry in the macOS keychain or, on Linux, the Secret Service."""

    service: str
    account: str
    attribute: str = "account"
    """What its program calls the account in the Secret Service."""

    def read(self) -> bytes:
        if sys.platform == "darwin":
            return _output("security", "find-generic-password", "-w", "-s", self.service, "-a", self.account)
        return _output("secret-tool", "lookup", "service", self.service, self.attribute, self.account)

    def write(self, content: bytes) -> None:
        """Only on macOS. Where it fits, the secret stays off the command line, which others can see."""
        compact = msgspec.json.format(content, indent=-1)  # or `security` would give it back in hexadecimal
        words = ("add-generic-password", "-U", "-s", self.service, "-a", self.account, "-X", compact.hex())
        if len(line := shlex.join(words)) < _LONGEST_LINE:
            _output("security", "-i", given=f"{line}\n".encode())
        else:
            _output("security", *words)


class Login(NamedTuple):
    file: Path
    place: str
    """Where the CLI looks for it in the sandbox."""
    item: KeychainItem | None = None
    """Where the CLI keeps it in preference to the file."""
    is_spent_by_renewal: bool = True

    def read(self) -> tuple[bytes, bool]:
        """Its content, which is empty if there is none, and whether that is from the keychain."""
        if self.item and (content := self.item.read()):
            return content, True
        return read_if_there(self.file), False


def read_if_there(file: Path) -> bytes:
    """One of a CLI's own files. Empty if it cannot be read, as when the CLI has never written it."""
    with suppress(UsageError):
        return read_file(file)
    return b""


@contextmanager
def lent(login: Login, sandbox: Sandbox, is_trusted: bool) -> Iterator[None]:
    """A CLI `is_trusted` if its model can write no file, so that a changed copy is the CLI's own renewal."""
    content, is_in_keychain = login.read()
    learn(_TOKENS.findall(content.decode(errors="replace")))
    # An item that is stored through `secret-tool` would lose the attributes by which its program finds it.
    comes_back = is_trusted and (sys.platform == "darwin" or not is_in_keychain)
    if content:
        is_whole = comes_back or not login.is_spent_by_renewal
        sandbox.write(login.place, content if is_whole else _REFRESH_TOKEN.sub(rb"\1", content))
    if not (content and comes_back):
        yield
        return
    over = threading.Event()
    watcher = threading.Thread(target=_watch, args=(login, sandbox.outside(login.place), content, over), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _watch(login: Login, copy: Path, known: bytes, over: threading.Event) -> None:
    """A renewal goes back at once: other seats need it, and demur may be killed before this call ends."""
    is_last = False
    while not is_last:
        is_last = over.wait(_POLL_SECONDS)
        with suppress(OSError, UsageError, msgspec.DecodeError):
            renewed = read_file(copy) if os.path.realpath(copy) == str(copy) else b""
            if renewed != known and _REFRESH_TOKEN.search(renewed):
                msgspec.json.decode(renewed)  # it may be half written
                _give_back(login, known, renewed)
                known = renewed


def _give_back(login: Login, known: bytes, renewed: bytes) -> None:
    with _returning:
        present, is_in_keychain = login.read()
        if not present or _refresh_tokens(present) != _refresh_tokens(known):
            return  # the user has logged out, or in again, meanwhile
        if login.item and is_in_keychain:
            login.item.write(renewed)
        else:
            edit_in_place(login.file, renewed)


def _refresh_tokens(content: bytes) -> list[bytes]:
    return [found[0].removeprefix(found[1]) for found in _REFRESH_TOKEN.finditer(content)]


def _output(*argv: str, given: bytes = b"") -> bytes:
    """Empty if the program is absent or fails."""
    with suppress(OSError, subprocess.SubprocessError):
        env = unconfined.environment()
        done = subprocess.run(argv, input=given, capture_output=True, check=True, env=env, timeout=_KEYCHAIN_SECONDS)
        return done.stdout.strip()
    return b""
