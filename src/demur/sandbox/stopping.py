"""SIGTERM and SIGHUP end a command as Ctrl-C does, so that it cleans up."""

import signal
from types import FrameType


def interrupt_on_termination() -> list[int]:
    """Returns a list that receives the signal when one comes."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        # `timeout` and a closing terminal signal twice, and the second would cut the cleaning short.
        if len(received) > 1:
            return
        # An event loop or a worker has its own way to stop, and a background job ignores Ctrl-C.
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, interrupt)
    return received
