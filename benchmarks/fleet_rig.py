"""Real servers and workers in a scratch folder, for fleet.py and fleet_faults.py."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.core.errors import PlatformError
from seatrial.runner.options import RunOptions
from seatrial.store.store import open_store
from seatrial.team.workers import run_queue
from seatrial.team.workers.job_queue import prepare_queue
from seatrial.team.workers.submit import submit_suite
from tests.services import BUCKET, S3, Redis, Service

AGENT = """
import random, time

def run(task):
    time.sleep(task.context["seconds"] * (1 + task.context["spread"] * random.Random(task.input).uniform(-1, 1)))
    return "no" if int(task.input) % 7 == 0 else "refund"
"""


class Postgres(Service):
    """With its default durability, unlike the tests' server."""

    program = "postgres"
    user = "nobody" if os.geteuid() == 0 else None

    @property
    def url(self):
        return f"postgresql://postgres@{self.host}:{self.port}/postgres"

    def start(self):
        if not self.folder.exists():
            self.folder.mkdir()
            if self.user:
                shutil.chown(self.folder, self.user)
            self._control("init", "-o", "-U postgres -A trust -E UTF8")
            with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
                rules.write("host all all samenet trust\n")
        settings = f"-p {self.port} -c listen_addresses={self.host} -c unix_socket_directories=''"
        self._control("start", "-l", "log", "-o", settings)
        self.pid = int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    def stop(self):
        self._control("stop", "-m", "immediate")

    def _control(self, *arguments):
        command = ["pg_ctl", "-D", "data", "-w", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


class Rig:
    def __init__(self, stack, host):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="seatrial-fleet-")))
        self.folder.chmod(0o755)
        self.postgres, self.redis, self.s3 = (
            stack.enter_context(kind(self.folder / kind.program, host).running())
            for kind in (Postgres, Redis, S3)
        )
        for name in [name for name in os.environ if name.startswith(("AWS_", "SEATRIAL_"))]:
            del os.environ[name]
        os.environ |= self.s3.client_variables | {
            "SEATRIAL_STORE": self.postgres.url,
            "SEATRIAL_ARTIFACTS": f"s3://{BUCKET}/fleet",
            "SEATRIAL_REDIS": self.redis.url,
        }
        self.store = stack.enter_context(open_store())
        prepare_queue(self.store.db)

    def write_suite(self, cases, seconds, spread=0):
        """Its agent sleeps for `seconds`, give or take the share `spread`, and fails every seventh case."""
        project = Path(tempfile.mkdtemp(dir=self.folder))
        (project / "agent.py").write_text(AGENT)
        suite = {
            "name": "fleet",
            "agent": "agent.py:run",
            "context": {"seconds": seconds, "spread": spread},
            "expect": {"contains": ["refund"]},
            "gate": {"min_correctness": 0.5},
            "cases": [{"id": f"c{number}", "input": str(number)} for number in range(cases)],
        }
        (project / "suite.json").write_text(json.dumps(suite))
        return project / "suite.json"

    def start_worker(self, concurrency, prefix=()):
        """Each has a cache of its own, so that they share no disk."""
        command = [*prefix, sys.executable, "-m", "seatrial", "worker", f"--concurrency={concurrency}"]
        worker = subprocess.Popen(
            command, env=os.environ | {"SEATRIAL_CACHE": tempfile.mkdtemp(dir=self.folder)}
        )
        self._stack.callback(stop_worker, worker)
        return worker

    def submit(self, suite, **options):
        return submit_suite(self.store, suite, RunOptions(**options))

    def query(self, sql, *values):
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute(sql, values).fetchall()

    def await_workers(self, count):
        wait(lambda: self.query("SELECT count(*) FROM procrastinate_workers")[0][0] == count)
        time.sleep(5)  # For their spare hosts to load.

    def made(self, run):
        return self.store.totals(run.id).total

    def ended(self, run):
        return run_queue.find(self.store.db, run.id).ended

    def run_on_a_laptop(self, suite, *options):
        """The same suite with no servers at all. Gives the store."""
        folder = tempfile.mkdtemp(dir=self.folder)
        variables = os.environ | {"SEATRIAL_STORE": folder, "SEATRIAL_ARTIFACTS": ""}
        command = [sys.executable, "-m", "seatrial", "run", str(suite), *options]
        subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
        return self._stack.enter_context(open_store(folder, artifacts=f"{folder}/artifacts"))


def stop_worker(worker):
    worker.send_signal(signal.SIGTERM)
    try:
        worker.wait(30)
    except subprocess.TimeoutExpired:
        worker.kill()
        worker.wait()


def wait(condition, every=0.1):
    while True:
        try:
            if found := condition():
                return found
        except (PlatformError, psycopg.OperationalError):
            pass
        time.sleep(every)


@contextmanager
def rig(host="127.0.0.1"):
    with ExitStack() as stack:
        yield Rig(stack, host)
