import contextlib
import functools
import shutil
import sys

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
