import pytest
from fleets import Fleet, temporal_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with temporal_server(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def fleet(project, server):
    with Fleet(project, server.address) as fleet:
        yield fleet
