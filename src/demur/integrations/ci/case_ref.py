"""Keep a pull request's case between CI runs, in a git ref of the project, signed with a key that only CI has."""

import hmac
import os
from pathlib import Path

import msgspec

from demur.core.errors import UsageError
from demur.core.record import digest
from demur.integrations.ci.rulings import Ledger
from demur.integrations.forges.forge import Forge, Pull
from demur.repo.commits import commit, is_ancestor, log, tree_of_folder
from demur.repo.files import write_atomically
from demur.repo.git import Repository
from demur.repo.pin import tree_of
from demur.repo.store.case import Case
from demur.repo.store.state import read_case

KEY = "DEMUR_CASE_KEY"
_SHORTEST_KEY = 32
_LEDGER = "ledger.json"
_KEPT = ("cases", "jobs", _LEDGER)


class CaseRef:
    def __init__(self, repository: Repository, forge: Forge, pull: Pull, state: Path) -> None:
        self._repository, self._remote, self._state = repository, forge.remote(repository), state
        self._project = (forge.project or "").lower()
        self._ref, self._key = f"refs/demur/{pull.case}", os.environ.get(KEY, "").strip()
        self._name, self.tip, self.ledger = pull.case, "", Ledger()
        if len(self._key) < _SHORTEST_KEY:
            cause = f"{KEY}, which seals the case between runs, is missing or under {_SHORTEST_KEY} characters."
            raise UsageError(cause, "Add a CI secret of that name, with the output of `openssl rand -hex 32`.")

    def restore(self, published: str | None) -> None:
        """`published` is the commit that the summary names. A seal alone would not show a return to an older case."""
        repository = self._repository
        if tip := self._remote.tip(self._ref) or "":
            self._remote.fetch(tip)
            [last] = log(repository, tip, 1)
            if not hmac.compare_digest(last.message.strip().encode(), self._seal(last.tree, *last.parents).encode()):
                raise self._broken(f"was not sealed with this {KEY}")
        if published and not (tip and is_ancestor(repository, published, tip)):
            raise self._broken("was deleted or set back")
        for path, entry in (repository.entries(tip) if tip else {}).items():
            write_atomically(self._state / path, repository.blob(entry.blob) or b"")
        if tip:
            self.tip, self.ledger = tip, msgspec.json.decode((self._state / _LEDGER).read_bytes(), type=Ledger)

    def case(self) -> Case:
        return read_case(self._state, self._name)

    def save(self) -> None:
        """Never by force: of two runs at once, the second fails and loses nothing of the first's."""
        repository, parents = self._repository, [self.tip] if self.tip else []
        (self._state / _LEDGER).write_bytes(msgspec.json.encode(self.ledger))
        tree = tree_of_folder(repository, self._state, [name for name in _KEPT if (self._state / name).exists()])
        if not parents or tree != tree_of(repository, self.tip):
            tip = commit(repository, tree, self._seal(tree, *parents), *parents)
            self._remote.push(tip, self._ref)
            self.tip = tip

    def _seal(self, *lineage: str) -> str:
        subject = digest(self._project, self._ref, lineage)
        return hmac.new(self._key.encode(), subject.encode(), "sha256").hexdigest()

    def _broken(self, how: str) -> UsageError:
        restart = f"To start the case again, delete demur's summary and `git push origin :{self._ref}`."
        return UsageError(f"The case in {self._ref} {how}.", f"Find out who did it. {restart}")
