import pytest
from pull_server import GitHub, GitLab


@pytest.fixture(params=[GitHub, GitLab])
def forge(request, project):
    """The sample change, pushed and open as pull request 1."""
    with request.param(project) as server:
        server.open()
        yield server
