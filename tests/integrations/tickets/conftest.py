import os
from contextlib import ExitStack
from unittest import mock

import pytest
from forge_server import Jira

from demur.integrations.tickets.request import ticket_for
from demur.repo.git import Repository


@pytest.fixture
def serve(bare):
    """Start a service, and set the project up to use it."""
    with ExitStack() as stack:

        def start(kind, remote="{url}/acme/shop.git"):
            server = stack.enter_context(kind())
            bare.env |= server.env
            if remote and not isinstance(server, Jira):
                bare.git("remote", "add", "origin", remote.format(url=server.url))
            return server

        yield start


@pytest.fixture
def ticket(bare):
    def read(request, base="HEAD"):
        with mock.patch.dict(os.environ, bare.env, clear=True), Repository(bare.root) as repository:
            return ticket_for(repository, repository.commit(base), request, bare.root)

    return read
