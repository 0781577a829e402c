"""Loaded into demur through PYTHONPATH: name each point at which it touches the system, and strike at one of them.

A point is `STAGE KIND FUNCTION N`: the Nth write, rename or process start by that function in that stage. Unlike a
count over the whole process, this does not depend on how the threads take turns.
"""

import collections
import contextlib
import errno
import itertools
import os
import signal
import subprocess
import sys
import threading

# The first entry that names a function on the stack gives the stage.
STAGES = {
    "demur.cli.decide": "decide",
    "demur.cli.gate": "gate",
    "demur.pipeline.facts:record": "recording",
    "demur.experiments.reproduction": "reproduction",
    "demur.panel.verification": "verification",
    "demur.workflows.build.writer": "writer",
    "demur.panel": "panel",
    "demur.experiments.replay.replay": "replay",
    "demur.experiments": "tests",
    "demur.scans": "gates",
    "demur.sandbox.isolation": "gates",
    "demur.workflows.build": "build",
    "": "pin",
}
KINDS = {"os.rename": "rename", "shutil.rmtree": "remove", "fcntl.flock": "lock", "fsync": "fsync", "start": "start"}
# An answer can be lost while it is being put away, and at no later point.
PUTTING_AWAY = ("demur.repo.store.cache", "demur.repo.capture", "demur.panel.reports")
MOST_FILLER = 32 * 2**20

FOLDER = os.environ["FAULT_FOLDER"]
ACTION, _, TARGET = os.environ.pop("FAULT").partition(" at ")
TOLD = os.open(os.environ["FAULT_TOLD"], os.O_WRONLY | os.O_APPEND)
del os.environ["PYTHONPATH"]

counts = collections.defaultdict(lambda: itertools.count(1))
mine = threading.local()


def tell(line):
    os.write(TOLD, f"{line}\n".encode())


def stack():
    frame = sys._getframe()
    while frame := frame.f_back:
        if (module := frame.f_globals.get("__name__", "")).startswith("demur."):
            yield f"{module}:{frame.f_code.co_qualname}"


def kind_of(event, args):
    if event == "open" and str(args[0]).startswith(FOLDER):
        return "write" if args[2] & (os.O_WRONLY | os.O_RDWR) else "read" if "/.git/demur/" in str(args[0]) else None
    is_bytecode = event == "os.rename" and str(args[1]).endswith(".pyc")
    return None if is_bytecode else KINDS.get(event)


def listen(event, args):
    if not (kind := kind_of(event, args)) or not (names := list(stack())):
        return
    if event == "fcntl.flock" and args[1] == 2:
        tell("waits")
    if not any(name.startswith(PUTTING_AWAY) for name in names):
        settle_answer()
    stage = next(stage for sign, stage in STAGES.items() if any(sign in name for name in names))
    owner = next(
        (name for name in names if not name.startswith(("demur.repo.files", "demur.repo.git"))),
        names[0],
    )
    place = f"{stage} {kind} {owner.removeprefix('demur.')}"
    point = f"{place} {next(counts[place])}"
    if not TARGET:
        tell(f"point {point}")
    elif point == TARGET:
        tell("fired")
        strike(kind, args)


def strike(kind, args):
    if ACTION == "error":
        code = errno.EAGAIN if kind == "start" else errno.EIO
        raise OSError(code, os.strerror(code))
    if ACTION == "child":
        args[0][:] = ["/bin/sh", "-c", "kill -9 $$"]
    elif ACTION == "full":
        fill(os.environ["TMPDIR"])
    else:
        os.kill(os.getpid(), signal.Signals[f"SIG{ACTION}"])


def fill(folder):
    disk = os.statvfs(folder)
    assert disk.f_blocks * disk.f_frsize <= MOST_FILLER, "this is not the small disk"
    filler = os.open("filler", os.O_WRONLY | os.O_CREAT, dir_fd=os.open(folder, os.O_RDONLY))
    with contextlib.suppress(OSError):
        for _ in range(MOST_FILLER // 2**16):
            os.write(filler, bytes(2**16))


def settle_answer():
    if call := vars(mine).pop("answered", None):
        tell(f"finished {call}")


def watch():
    from demur.core.calls import Answer
    from demur.panel.backends import command
    from demur.repo import capture
    from demur.repo.store.cache import Cache

    ask, put, start, fsync = command.ask, Cache.put, subprocess.Popen.__init__, os.fsync

    def asking(call):
        if isinstance(answer := ask(call), Answer):
            request = call.request
            mine.answered = f"{request.phase or request.role}-{request.seat}-{request.attempt}.{request.pass_number}"
        return answer

    def putting(*args):
        try:
            put(*args)
        except (OSError, KeyboardInterrupt):
            mine.answered = None
            raise
        settle_answer()

    def capturing(*args, read_back=capture.capture):
        try:
            return read_back(*args)
        except (Exception, KeyboardInterrupt):  # a writer's work that cannot be stored is not finished
            mine.answered = None
            raise

    def starting(process, argv, **options):
        listen("start", [argv := list(argv)])
        start(process, argv, **options)

    def syncing(file):
        listen("fsync", [file])
        fsync(file)

    command.ask, Cache.put, subprocess.Popen.__init__, os.fsync = asking, putting, starting, syncing
    capture.capture = capturing
    sys.addaudithook(listen)


watch()
