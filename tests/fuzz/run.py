"""The long fuzzing run. Prints each kind of fault once, and exits with 1 if there is any.

    PYTHONPATH=tests uv run --with atheris python -m fuzz.run [--seconds N] [TARGET ...]

Each reader first gets its seed with a few tokens repeated or nested to 50,000 characters, and 2 s of CPU for each.
Then atheris mutates the seed, guided by the branches of demur that it reaches.
"""

import argparse
import gc
import os
import resource
import signal
import sys
import time
import traceback
from multiprocessing import Value
from pathlib import Path
from random import Random
from types import FunctionType

import atheris
from fuzz.inputs import mutated, repeats, stretched
from fuzz.targets import SEEDS, TARGETS, attempt, scratch

SIZE, LIMIT = 50_000, 2
MEMORY = 2 << 30
inputs, faults = Value("l", lock=False), Value("l", lock=False)
seen = set()


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def try_out(name, text, shown):
    """Returns the CPU time that it took, or 0 after a fault."""
    inputs.value += 1
    start = time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, LIMIT)
        attempt(name, text)
        signal.setitimer(signal.ITIMER_PROF, 0)
    except (Exception, TooSlow) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([frame for frame in frames if "/demur/" in frame.filename] or frames)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        report(f"{name}: {type(error).__name__} at {place}", f"{error!s:.100} {shown}")
        return 0
    return time.thread_time() - start


def report(kind, detail):
    if kind not in seen:
        seen.add(kind)
        faults.value += 1
        print(f"{kind}\n    {detail}", flush=True)


def stress(name, seconds, say):
    listed = list(repeats(SEEDS[name]))
    Random().shuffle(listed)
    for repeat in listed:
        say(shown := repr((repeat[0][-30:], *repeat[1:4], repeat[4][:10])))
        for part in (16, 4, 1):
            # Stop when it would be quick enough at full size even if time grew with the square of the size.
            if try_out(name, stretched(repeat, SIZE // part), shown) * part**2 < LIMIT:
                break
        if time.process_time() > seconds:
            break


def guided(name, seconds, say):
    def mutate(data, most, seed):
        return mutated(data.decode(errors="replace"), Random(seed)).encode()[:most]

    def one(data):
        text = data.decode(errors="replace")
        say(shown := repr(text.replace("9" * 5000, "9...9")))
        try_out(name, text, shown)
        if time.process_time() > seconds:
            os._exit(0)

    Path("corpus").mkdir()
    Path("corpus/seed").write_text(SEEDS[name], "utf-8")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    atheris.Setup(["fuzz", "corpus", "-max_len=8000", "-len_control=0"], one, custom_mutator=mutate)
    atheris.Fuzz()


def apart(stage, name, seconds):
    """In a process of its own, since a parser in C or Rust can overflow the stack, and cannot be interrupted."""
    with scratch() as folder, (folder / "last").open("wb+") as last:
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                resource.setrlimit(resource.RLIMIT_CPU, (int(seconds) + 3 * LIMIT,) * 2)
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
                stage(name, seconds, lambda shown: os.pwrite(last.fileno(), f"{shown}\n".encode(), 0))
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            report(f"{name}: the process ended with {status}", last.readline().decode().strip())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", default=[""], help="how their names start")
    parser.add_argument("--seconds", type=float, default=12, help="of CPU for each target, a third of them guided")
    given = parser.parse_args()
    names = [name for name in TARGETS if name.startswith(tuple(given.targets))]
    signal.signal(signal.SIGPROF, give_up)
    gc.freeze()
    for name in names:
        attempt(name, SEEDS[name])  # so that no child pays for an import
        apart(stress, name, given.seconds * 2 / 3)
    gc.unfreeze()
    for function in gc.get_objects():
        if type(function) is FunctionType and "/demur/" in function.__code__.co_filename:
            atheris.instrument_func(function)
    for name in names:
        apart(guided, name, given.seconds / 3)
    print(f"{len(names)} targets, {inputs.value:,} inputs, {faults.value} kinds of fault")
    return int(faults.value > 0)


if __name__ == "__main__":
    sys.exit(main())
