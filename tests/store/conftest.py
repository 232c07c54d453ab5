import os
import uuid

import pytest
import sqlalchemy as sa

from seatrial.store.store import open_store

# A server of your own, such as postgresql+psycopg://postgres@127.0.0.1:5432. Each test adds a database.
POSTGRES = os.environ.get("SEATRIAL_TEST_POSTGRES")


@pytest.fixture(params=["sqlite", "postgresql"] if POSTGRES else ["sqlite"])
def location(request, tmp_path, monkeypatch):
    """Points SEATRIAL_STORE at a place that holds nothing yet."""
    if request.param == "sqlite":
        monkeypatch.setenv("SEATRIAL_STORE", str(tmp_path / "store"))
        yield
        return
    name = f"seatrial_{uuid.uuid4().hex}"
    monkeypatch.setenv("SEATRIAL_STORE", f"{POSTGRES}/{name}")
    monkeypatch.setenv("SEATRIAL_ARTIFACTS", str(tmp_path / "store" / "artifacts"))
    with sa.create_engine(POSTGRES, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as server:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
        yield
        server.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def store(location):
    with open_store() as store:
        yield store
