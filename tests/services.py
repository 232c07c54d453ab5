"""Real Redis and S3 (MinIO) servers on loopback. Import each fixture, with its server's, into a conftest.py."""

import os
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import redis

from tests.needs import need

BUCKET = "seatrial"
KEY, SECRET = "dummy-key", "dummy-secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Service:
    """A server that can be stopped, and started again on the same port and folder."""

    program: str
    variables = {}

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.host, self.port = Path(folder), host, free_port()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log").open("a") as log:
            environment = os.environ | self.variables | {"HOME": str(self.folder)}
            command = [self.program, *self.arguments()]
            self.process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        while not self.answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def running(self):
        need(self.program)
        try:
            self.start()
            yield self
        finally:
            self.stop()


class Redis(Service):
    program = "redis-server"

    @property
    def url(self):
        return f"redis://{self.host}:{self.port}"

    def arguments(self):
        return ["--bind", self.host, "--port", str(self.port), "--save", "", "--protected-mode", "no"]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class S3(Service):
    program = "minio"
    variables = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }

    @property
    def client_variables(self):
        """With all of these set, no client looks for a metadata service."""
        return {
            "AWS_ENDPOINT": f"http://{self.host}:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ALLOW_HTTP": "true",
        }

    def arguments(self):
        (self.folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        return ["server", "data", "--address", f"{self.host}:{self.port}"]

    def answers(self):
        try:
            return httpx.get(
                f"http://{self.host}:{self.port}/minio/health/cluster", trust_env=False
            ).is_success
        except httpx.TransportError:
            return False


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")).running() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")).running() as server:
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty prefix of this test's own, with the variables set that lead to its server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.client_variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"
