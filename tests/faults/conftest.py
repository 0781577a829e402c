import contextlib
import functools
import shutil
import sys
from collections import Counter

import pytest
from faults import stories
from faults.invariants import Broken, no_orphans
from faults.world import World


@pytest.fixture(scope="session")
def worlds(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("bwrap"):
        pytest.skip("needs Linux and bwrap")
    return functools.cache(lambda name: World(tmp_path_factory.mktemp(name), getattr(stories, name)))


@pytest.fixture
def world(worlds, story):
    return worlds(story)


@pytest.fixture
def fault(request):
    """Wraps one fault. A test goes on to its next fault when an invariant breaks, and fails at its end."""
    broken = []

    @contextlib.contextmanager
    def one(world, kind, stage, name):
        world.reset()
        try:
            with no_orphans():
                yield
        except Broken as error:
            broken.append(f"{world.name}, {kind}, {name}: {error}")
        request.node.user_properties.append(("fault", (kind, stage, f"{world.name} {name}", bool(world.told("fired")))))
        if not world.told("fired"):
            broken.append(f"{world.name}, {kind}, {name}: it never fired")

    yield one
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)


def pytest_terminal_summary(terminalreporter):
    reports = (report for group in terminalreporter.stats.values() for report in group)
    noted = [pair for report in reports if getattr(report, "when", "") == "teardown" for pair in report.user_properties]
    if faults := {tuple(value) for name, value in noted if name == "fault"}:
        terminalreporter.section(f"{len(faults)} distinct faults, of which {sum(each[3] for each in faults)} fired")
        for title, column in (("kind", 0), ("stage", 1)):
            counts = Counter(each[column] for each in faults).most_common()
            terminalreporter.line(f"by {title}: {', '.join(f'{name} {count}' for name, count in counts)}")
