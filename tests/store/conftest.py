import pytest

from seatrial.store.store import open_store
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.services import s3_server, s3_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path, monkeypatch):
    """Points SEATRIAL_STORE at a place that holds nothing yet. A test may also ask for `team`."""
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path / "cache"))
    if request.param == "sqlite":
        monkeypatch.setenv("SEATRIAL_STORE", str(tmp_path / "store"))
        return
    folder = str(tmp_path / "store" / "artifacts")
    artifacts = request.getfixturevalue("s3_url") if request.param == "team" else folder
    monkeypatch.setenv("SEATRIAL_STORE", request.getfixturevalue("postgres_url"))
    monkeypatch.setenv("SEATRIAL_ARTIFACTS", artifacts)


@pytest.fixture
def store(location):
    with open_store() as store:
        yield store


@pytest.fixture
def laptop(tmp_path):
    with open_store(tmp_path / "laptop", artifacts=tmp_path / "laptop" / "artifacts") as store:
        yield store
