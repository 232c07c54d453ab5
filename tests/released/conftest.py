import json
import tarfile

import psycopg
import pytest

from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.released import helper


def unpack(name, folder):
    """Unpack an archive, and return what the release read back from it."""
    with tarfile.open(helper.FILES / name) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def shop(project, own_settings, monkeypatch):
    """Work in a copy of the release's project, on its SQLite store."""
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("SEATRIAL_STORE")
    return unpack("shop.tar.xz", project.folder)


@pytest.fixture
def team(shop, postgres_url, tmp_path_factory, monkeypatch):  # noqa: F811
    """Work in the same project, on the release's PostgreSQL store and graph."""
    folder = tmp_path_factory.mktemp("team")
    expected = unpack("postgres.tar.xz", folder)
    # Servers before PostgreSQL 17 lack this setting.
    dump = (folder / "dump.sql").read_text().replace("SET transaction_timeout = 0;", "")
    with psycopg.connect(postgres_url) as database:
        database.execute(dump)
    monkeypatch.setenv("SEATRIAL_STORE", postgres_url)
    monkeypatch.setenv("SEATRIAL_GRAPH", postgres_url)
    monkeypatch.setenv("SEATRIAL_ARTIFACTS", str(folder / "artifacts"))
    monkeypatch.setenv("SEATRIAL_CACHE", str(folder / "cache"))
    return expected


@pytest.fixture(params=["shop", "team"], ids=["sqlite", "postgres"])
def expected(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def models(own_settings, monkeypatch):
    with helper.models() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield
