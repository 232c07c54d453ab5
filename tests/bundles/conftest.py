import asyncio
import subprocess
from contextlib import AsyncExitStack

import pytest

from seatrial.core.evaluation import ProgressListener
from seatrial.runner.options import RunOptions
from seatrial.runner.run import execute
from seatrial.runner.session import Session
from seatrial.store.store import open_store
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from tests.needs import need


@pytest.fixture(autouse=True)
def cache(own_settings, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("SEATRIAL_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def store(own_settings):
    with open_store() as opened:
        yield opened


@pytest.fixture
def git(project):
    need("git")

    def run(*args):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        done = subprocess.run(["git", *who, *args], cwd=project.folder, capture_output=True, check=True)
        return done.stdout.decode().strip()

    run("init")
    return run


class Worker:
    """Takes a suite the way that a worker does, through the store alone."""

    def __init__(self, store):
        self.store = store

    def open(self, path, **options):
        packed, portable = pack(path, RunOptions(**options))
        return open_bundle(self.store, packed.send(self.store.artifacts), portable)

    def trials(self, opened):
        async def run():
            async with AsyncExitStack() as stack:
                session = Session(stack, *opened)
                session.describe(self.store)
                await session.start()
                return await execute([session], ProgressListener())

        return {trial.result.case: trial for trial in self.store.trials(asyncio.run(run()).id)}

    def run(self, path, **options):
        return self.trials(self.open(path, **options)[0])


@pytest.fixture
def worker(store):
    return Worker(store)
