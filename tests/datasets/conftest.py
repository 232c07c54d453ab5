import pytest

from seatrial.store.store import open_store
from tests.server.serving import serve  # noqa: F401


@pytest.fixture
def store(own_settings):
    with open_store() as opened:
        yield opened
