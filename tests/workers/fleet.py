"""Real workers, on a PostgreSQL database, an S3 prefix and a Redis of the test's own."""

import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from seatrial.runner.options import RunOptions
from seatrial.store.store import open_store
from seatrial.team.workers import run_queue
from seatrial.team.workers.job_queue import prepare_queue
from seatrial.team.workers.submit import submit_suite
from seatrial.verdict.evaluate import evaluate


def until(condition, seconds=120):
    give_up_at = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up_at, "It did not happen in time."
        time.sleep(0.05)
    return found


class Fleet:
    def __init__(self, stack):
        self._stack = stack
        self.store = stack.enter_context(open_store())
        prepare_queue(self.store.db)

    def start_worker(self, concurrency=4):
        worker = subprocess.Popen(
            [sys.executable, "-m", "seatrial", "worker", f"--concurrency={concurrency}"]
        )
        self._stack.callback(worker.wait)
        self._stack.callback(worker.kill)
        return worker

    def submit(self, suite_file, priority="normal", **options):
        return submit_suite(self.store, suite_file, RunOptions.from_keywords(**options), priority)

    def queued(self, run):
        return run_queue.find(self.store.db, run.id)

    def made(self, run):
        return self.store.totals(run.id).total

    def wait(self, run):
        """Its evaluation, once it has ended. Raises what a laptop would have."""
        until(lambda: self.queued(run).ended)
        if (stop := self.queued(run).stop) and stop.kind != "limit":
            raise stop.error
        return evaluate(self.store, self.store.find_run(run.id))


@pytest.fixture
def fleet(own_settings, postgres_url, s3_url, redis_url, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("SEATRIAL_STORE", postgres_url)
    monkeypatch.setenv("SEATRIAL_ARTIFACTS", s3_url)
    monkeypatch.setenv("SEATRIAL_REDIS", redis_url)
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    with ExitStack() as stack:
        yield Fleet(stack)
