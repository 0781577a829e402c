"""How stages tell a person what is going on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class Progress:
    """Says nothing. The command line has ones that do; they are called from several threads."""

    def say(self, line: str) -> None:
        pass

    def ask(self, question: str, choices: Sequence[str]) -> str | None:
        """The person's choice; None when there is nobody to ask."""
        return None

    def agrees(self, need: str) -> bool:
        """Whether a person consents to something that the tests need."""
        return self.ask(f"The tests need {need}. Agree?", ("no", "yes")) == "yes"

    @contextmanager
    def step(self, label: str, last: float | None = None) -> Iterator[None]:
        """`last` is how many seconds it took the last time, if that was long."""
        self.say(label)
        yield
