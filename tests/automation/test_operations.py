import asyncio
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
import sqlalchemy as sa
import yaml
from prometheus_client.parser import text_string_to_metric_families

from seatrial.server.automation.metrics import StoreMetrics
from seatrial.server.automation.scheduler import JOB_TYPES
from seatrial.store.store import open_store
from seatrial.team.workers import monitor
from tests.automation.helper import GOOD, WEBHOOK, a_suite
from tests.services import free_port
from tests.workers.fleet import until

DEPLOY = Path(__file__).parents[2] / "deploy"


def get(url):
    return httpx.get(url, trust_env=False, timeout=30)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture
def watching(monkeypatch):
    monkeypatch.setenv(monitor.VARIABLE, address := f"127.0.0.1:{free_port()}")
    return lambda path: asyncio.to_thread(get, f"http://{address}{path}")


async def test_the_metrics_and_kedas_query_give_the_same_depth(background, fleet, suite, watching):
    background.open(alerts=[WEBHOOK])
    for _ in range(2):
        fleet.submit(suite(3))
    with monitor.monitored(background.store, StoreMetrics(background.store.db)):
        found = samples((await watching("/metrics")).text)
    _, scaler = yaml.safe_load_all((DEPLOY / "keda.yaml").read_text())
    with background.store.db.read() as connection:
        assert connection.scalar(sa.text(scaler["spec"]["triggers"][0]["metadata"]["query"])) == 2
    assert [found[f"seatrial_{name}",] for name in ("queue_depth", "queue_runs", "workers")] == [2, 2, 0]
    assert found["seatrial_recent_runs", "default", "none"] == 2


async def test_a_lost_store_is_not_ready_and_a_stuck_process_is_not_healthy(watching, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_SECONDS", 2)
    with open_store(artifacts=(traces := tmp_path / "traces")) as store, monitor.monitored(store):
        traces.rename(tmp_path / "away")
        traces.write_text("In the way.")
        ready = await watching("/ready")
        assert (ready.status_code, ready.json()) == (
            503,
            {"process": True, "database": True, "artifacts": False},
        )
        assert (await watching("/health")).status_code == 200
        assert (
            get(f"http://{os.environ[monitor.VARIABLE]}/health").status_code == 503
        )  # This call holds the loop.


@contextmanager
def stack(project, folder, *options):
    command = project.command("stack", "--folder", folder, "--workers=1", *options)
    with subprocess.Popen(
        command, cwd=project.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.needs("pg_ctl", "redis-server", "minio", "namespace")
def test_the_stack_starts_runs_a_schedule_drains_and_keeps_its_data(
    project, receiver, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("SEATRIAL_LOG_FORMAT", "json")
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    project.write("agent.py", GOOD)
    project.write("suite.yaml", a_suite())
    schedules = [{"name": "hourly", "cron": f"{time.gmtime().tm_min} * * * *", "run": "support"}]
    project.write("registry.yaml", {"suites": ["suite.yaml"], "schedules": schedules, "alerts": [WEBHOOK]})
    url = f"http://127.0.0.1:{(port := free_port())}"
    assert (
        "loopback only"
        in project.seatrial("stack", f"--port={port}", env={"SEATRIAL_MONITOR": "9090x"}, exit_code=2).stderr
    )
    monkeypatch.setenv("SEATRIAL_MONITOR", monitor := f"127.0.0.1:{free_port()}")
    with ExitStack() as cleanup:
        os.chmod(top := cleanup.enter_context(tempfile.TemporaryDirectory()), 0o711)
        folder = Path(top, "stack")
        process = cleanup.enter_context(stack(project, folder, f"--port={port}", "--registry=registry.yaml"))
        metrics = re.search(r"\S+/metrics", process.stdout.readline() or process.stderr.read())
        assert metrics and metrics[0] == f"http://{monitor}/metrics"
        until(lambda: ("seatrial_recent_runs", "default", "ship") in samples(get(metrics[0]).text))
        assert samples(get(metrics[0]).text)["seatrial_workers",] == 1
        assert get(f"{url}/api/runs/hourly").json()["verdict"]["decision"] == "ship"
        assert (
            "running already"
            in project.seatrial("stack", "--folder", folder, f"--port={free_port()}", exit_code=2).stderr
        )
        listing = f". {folder}/.env && {' '.join(project.command('runs'))}"
        assert "hourly" in subprocess.check_output(["sh", "-c", listing], text=True)
        (worker,) = (each for each in psutil.Process(process.pid).children() if "worker" in each.cmdline())
        assert "HOOK_SECRET" not in worker.environ()

        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
        assert "database system is shut down" in (folder / "logs/postgres.log").read_text()
        entries = [json.loads(line) for line in (folder / "logs/worker-1.log").read_text().splitlines()]
        assert any(each["level"] == "info" and each["message"].startswith("Draining") for each in entries)
        assert '"team": "default"' in (folder / "logs/server.log").read_text()

        failed = project.seatrial("stack", "--folder", folder, f"--port={port}", "missing.yaml", exit_code=2)
        assert "missing.yaml" in failed.stderr and not (folder / "postgres/data/postmaster.pid").exists()
        again = cleanup.enter_context(stack(project, folder, f"--port={port}"))
        assert "is up" in again.stdout.readline()
        assert get(f"{url}/api/runs/hourly/trials").status_code == 200


def test_jobs_keep_the_kinds_that_are_stored():
    assert set(JOB_TYPES) == {"Deliver", "Examine", "Evaluate", "Report", "Refuse", "Fire", "CheckOutcome"}
