import pytest

from pipeline.services.addresses import endpoint
from tests.support.labeling import Desk, hire


@pytest.fixture
def desk(store, servers):
    """A catalog of its own, to which the shared Label Studio is an existing server."""
    return Desk(store, endpoint(servers, "label-studio"))


@pytest.fixture(scope="session")
def colleague(servers):
    """A second person, besides the server's own login."""
    return hire(endpoint(servers, "label-studio"))
