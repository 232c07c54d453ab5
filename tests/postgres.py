"""A real PostgreSQL server on loopback. Import both fixtures into a conftest.py, and use `postgres_url`."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.needs import need


@pytest.fixture(scope="session")
def postgres_server():
    need("pg_ctl")
    with running_server() as url:
        yield url


@contextmanager
def running_server(more_settings="", files=None):
    """Yield its superuser's URL. `files` holds texts to write into its data folder, by name."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="seatrial-postgres-") as folder:

        def control(*args):
            command = ["pg_ctl", "-D", f"{folder}/data", "-w", *args]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        if user:
            shutil.chown(folder, user)
        # A real locale, as most servers have, so that a query which relies on byte order shows it.
        control(
            "init", "-o", "-U postgres -A trust -E UTF8 --no-sync --locale-provider=icu --icu-locale=en-US"
        )
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        for name, text in (files or {}).items():
            (path := Path(folder, "data", name)).write_text(text)
            path.chmod(0o600)
            if user:
                shutil.chown(path, user)
        control("start", "-l", f"{folder}/log", "-o", f"{settings} {more_settings}")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}"
        finally:
            control("stop", "-m", "immediate")


def new_database(server):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database of this test's own."""
    return new_database(postgres_server)
