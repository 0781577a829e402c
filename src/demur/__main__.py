"""The entry point. The Stop hook bypasses click, whose import would take most of the hook's time."""

import os
import sys

from demur.sandbox.stopping import interrupt_on_termination


def main() -> int:
    _import_nothing_of_the_project()
    signals = interrupt_on_termination()
    match sys.argv[1:]:
        case ["hook", "stop"] | ["hook", "stop", "--config", _]:
            from demur.integrations.hooks import stop

            return stop(*sys.argv[4:])
    return _run_command(signals)


def _run_command(signals: list[int]) -> int:
    """`signals` gets those that arrive meanwhile. The Stop hook needs none of these imports."""
    import atexit
    import gc

    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    exit_codes: list[int] = []
    atexit.register(_leave, exit_codes)  # the first to be registered runs last
    from demur import cli

    try:
        code = cli.main()
    except (KeyboardInterrupt, OSError):  # after a hang-up there is no terminal to say it on
        if not signals:
            raise
    exit_codes.append(128 + signals[0] if signals else code)
    if exit_codes[0] > 128:  # interrupted: Python would wait for a thread that is reading standard input
        _leave(exit_codes)
    return exit_codes[0]


def _import_nothing_of_the_project() -> None:
    """`python -m demur`, PYTHONPATH or an editable install can put the change on the path, ahead of a library."""
    if __name__ == "__main__" and not sys.flags.safe_path:
        del sys.path[0]
    from contextlib import suppress
    from pathlib import Path

    from demur.repo import unconfined

    folders = [sys.argv[at + 1] for at, word in enumerate(sys.argv[:-1]) if word == "-C"]
    with suppress(FileNotFoundError):  # the working folder is gone
        for folder in (".", *folders):
            unconfined.distrust(Path(folder))
        own = (sys.prefix, sys.base_prefix)
        sys.path[:] = [at for at in sys.path if at.startswith(own) or not unconfined.in_checkout(Path(at).absolute())]


def _leave(exit_codes: list[int]) -> None:
    """Exit at once. Python would otherwise take apart every module, which costs 5% of a check."""
    if exit_codes:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(exit_codes[0])


if __name__ == "__main__":
    raise SystemExit(main())
