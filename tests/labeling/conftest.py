import pytest

from pipeline.services.addresses import endpoint
from tests.support.labeling import Desk


@pytest.fixture
def desk(store, servers):
    """A catalog of its own, to which the shared Label Studio is an existing server."""
    return Desk(store, endpoint(servers, "label-studio"))
