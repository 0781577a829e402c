"""Do slow things side by side."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Background(Generic[R]):
    """Work on a daemon thread: unlike a pool's, it does not hold up the exit after Ctrl-C."""

    def __init__(self, work: Callable[[], R]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], R]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error

    def result(self) -> R:
        self._thread.join()
        if self._error:
            raise self._error
        return self._value


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return [task.result() for task in [Background(partial(work, item)) for item in items]]
