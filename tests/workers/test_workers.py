import json
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import psycopg
import pytest
import sqlalchemy as sa
import time_machine

import seatrial
from seatrial.maintenance.retention import prune
from seatrial.runner.options import RunOptions
from seatrial.store.runs import run_spend
from seatrial.team.workers import run_queue
from seatrial.team.workers.job_queue import batches
from seatrial.team.workers.outages import with_timeouts
from seatrial.team.workers.submit import cancel, resume
from tests.gateway.provider import error
from tests.workers.fleet import until

SLEEPS = "import time\n\ndef run(task):\n    time.sleep(float(task.input))\n    return 'refund'\n"
LINGERS = """
import time

def lingers(task):
    answer = run(task)
    time.sleep(0.5 * (task.input != "0"))
    return answer
"""


@pytest.fixture
def sleepy(project, suite):
    project.write("sleeps.py", SLEEPS)
    return lambda seconds, **keys: suite(
        agent="sleeps.py:run",
        cases=[{"id": f"c{n}", "input": str(each)} for n, each in enumerate(seconds)],
        **keys,
    )


def outcome(evaluation):
    trials = [(each.case, each.repeat, each.status) for each in evaluation.results]
    return evaluation.verdict.decision, evaluation.run.status, evaluation.run.plan, trials


def test_baselines_reruns_and_early_stop_come_out_as_on_a_laptop(fleet, suite, project, tmp_path_factory):
    fleet.start_worker(), fleet.start_worker()
    path, laptop = suite(12), tmp_path_factory.mktemp("laptop")
    project.write("one.py", "def run(task):\n    return 'no' if task.input == '3' else 'refund'\n")
    for options in (
        {"label": "v1", "repeats": 2},
        {"agent": "one.py:run", "baseline": "v1"},
        {"agent": "one.py:run", "baseline_agent": "agent.py:good"},
    ):
        queued = fleet.submit(path, **options)
        here = seatrial.run(path, store=laptop, **options)
        assert outcome(fleet.wait(queued)) == outcome(here)
        assert fleet.store.find_run(queued.id).verdict == here.verdict.decision
    assert len(here.results) > 12

    path = suite(120, gate={"min_correctness": 0})
    stopped = fleet.wait(
        fleet.submit(path, agent="agent.py:bad", baseline_agent="agent.py:good", early_stop=True)
    )
    assert (stopped.verdict.decision, stopped.run.status) == ("block", "interrupted")
    assert len(stopped.results) < 120

    with pytest.raises(seatrial.InputError, match="missing"):
        fleet.wait(failed := fleet.submit(path, agent="agent.py:missing"))
    assert "missing" in fleet.store.find_run(failed.id).stopped


def test_a_pair_stays_on_one_worker_and_shares_its_replies(paying, provider, fleet):
    fleet.start_worker(1), fleet.start_worker(3)
    path = paying(7)
    agent = json.loads(path.read_text())["agent"]
    evaluation = fleet.wait(fleet.submit(path, baseline_agent=agent, budget=1000, no_extra_trials=True))
    assert len(evaluation.results) == len(provider.requests) == 7
    assert (evaluation.comparison.reach.cases, evaluation.comparison.reach.different) == (7, 0)
    runs = (evaluation.run.id, evaluation.run.baseline)
    assert sum(run_spend(fleet.store.db, run) for run in runs) == pytest.approx(70)


@pytest.mark.parametrize("size", range(1, 7))
def test_no_batch_splits_a_pair(size):
    trials = [(0, ("a", 0)), *((side, (case, 0)) for case in "bcd" for side in (1, 0)), (1, ("d", 1))]
    groups = run_queue._split(trials, size)
    assert [turn for group in groups for turn in group] == trials
    assert sum(len({key for _, key in group}) for group in groups) == 5
    assert max(map(len, groups)) <= size + 1


def test_a_killed_worker_loses_nothing(fleet, sleepy):
    doomed, run = fleet.start_worker(), fleet.submit(sleepy([0.01] * 6 + [4] + [0.01] * 20))
    until(lambda: fleet.made(run) >= 6)
    hosts = psutil.Process(doomed.pid).children()
    doomed.kill()
    doomed.wait()
    with fleet.store.db.write() as connection:  # Or the test would wait for it to be missed.
        connection.execute(
            sa.text("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 min'")
        )
    assert fleet.made(run) < 27
    fleet.start_worker()
    evaluation = fleet.wait(run)
    assert (evaluation.verdict.decision, len(evaluation.results), fleet.made(run)) == ("ship", 27, 27)
    until(lambda: not any(host.is_running() and host.status() != psutil.STATUS_ZOMBIE for host in hosts), 20)


def test_a_draining_worker_finishes_what_it_began_and_no_more(fleet, sleepy):
    worker, run = fleet.start_worker(2), fleet.submit(sleepy([3, 0] + [1] * 10))
    until(lambda: fleet.made(run))
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    made = fleet.store.finished_trials(run.id)
    assert ("c0", 0) in made
    with fleet.store.db.read() as connection:
        waiting = connection.scalar(sa.text("SELECT sum(size) FROM queue_batches WHERE NOT taken"))
    assert waiting == 12 - len(made) > 0


def test_priority_cancel_resume_and_the_clock(fleet, sleepy):
    nightly = fleet.submit(sleepy([0.2] * 200, name="nightly"), "low")
    unstarted = fleet.submit(sleepy([0]))
    cancel(fleet.store, unstarted.id)
    assert fleet.store.find_run(unstarted.id).status == "interrupted"
    fleet.start_worker(1)
    until(lambda: fleet.made(nightly))
    assert fleet.wait(fleet.submit(sleepy([0, 0]), "high")).verdict.decision == "ship"
    cancel(fleet.store, nightly.id)
    cancelled = fleet.wait(nightly)
    assert (cancelled.verdict.decision, cancelled.run.stopped) == ("review", "It was cancelled.")
    assert 0 < len(cancelled.results) < 200

    resume(fleet.store, fleet.store.find_run(unstarted.id), RunOptions())
    assert fleet.wait(unstarted).verdict.decision == "ship"

    stuck = fleet.submit(sleepy([100], budget={"stall_seconds": 0.1}), run_timeout=4)
    assert fleet.wait(stuck).run.stopped == "The run used its 4 s."
    assert "Under way: 'c0'" in fleet.queued(stuck).notes[-1]


def test_workers_share_a_budget_and_a_rate_limit(paying, provider, fleet):
    fleet.start_worker(1), fleet.start_worker(1)
    run = fleet.submit(paying(24, providers={"openai": {"requests_per_minute": 240}}), budget=100)
    stopped = fleet.wait(run)
    assert (stopped.verdict.decision, stopped.run.status) == ("review", "interrupted")
    assert 10 <= len(provider.requests) <= 12
    assert run_spend(fleet.store.db, run.id) == pytest.approx(10 * len(provider.requests))
    resume(fleet.store, stopped.run, RunOptions(budget=1000))
    assert fleet.wait(run).verdict.decision == "ship"


@pytest.mark.needs("git")
def test_a_remote_run_exits_with_its_verdict(fleet, serve, suite, project):
    fleet.start_worker()
    server = serve(suite(3), sign_in=True)

    def remote(*options, role="editor", exit_code):
        variables = {
            "SEATRIAL_TOKEN": server.token(role, "a"),
            "SEATRIAL_STORE": "",
            "SEATRIAL_ARTIFACTS": "",
        }
        command = ("run", "suite.yaml", "--remote", server.url, *options)
        return project.seatrial(*command, exit_code=exit_code, env=variables)

    assert "editor role" in remote(role="viewer", exit_code=2).stderr
    for git in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm one"):
        subprocess.run(["git", *git.split()], cwd=project.folder, check=True)
    project.write("agent.py", "def good(task):\n    return 'no'\n")
    remote("--baseline-ref", "HEAD", "--junit", "out.xml", exit_code=1)
    assert (project.folder / "out.xml").read_text().count("<failure") >= 3
    team = fleet.store.of_team("a")
    assert sorted(each.totals.passed for each in team.list_runs()) == [0, 3]
    assert not fleet.store.list_runs()

    editor = server.client("editor")
    run = editor.post("/api/runs", json={"suite": "refunds"}).json()
    standing = until(lambda: (found := editor.get(f"/api/queue/{run['id']}").json())["ended"] and found)
    assert (standing["run"]["verdict"], standing["totals"]["failed"]) == ("block", 3)
    assert standing["counts"] == {"batch_errors": 0, "batch_retries": 0, "call_retries": 0}


def test_a_refused_key_ends_the_run_with_no_verdict(paying, provider, fleet):
    fleet.start_worker()
    provider.replies[0] = error(401, "invalid_api_key")
    run = fleet.submit(paying(3))
    with pytest.raises(seatrial.PlatformError, match="refused the key"):
        fleet.wait(run)
    ended = fleet.store.find_run(run.id)
    assert (ended.status, ended.verdict, fleet.made(run)) == ("interrupted", None, 0)
    with pytest.raises(seatrial.InputError, match="not making"):
        cancel(fleet.store, run.id)


def test_an_outage_ends_the_run_and_a_resume_makes_what_it_took(paying, provider, fleet):
    fleet.start_worker()
    working, provider.replies[0] = provider.replies[0], error(503, headers={"x-should-retry": "false"})
    run = fleet.submit(paying(3))
    with pytest.raises(seatrial.PlatformError, match="is not serving"):
        fleet.wait(run)
    assert fleet.made(run) == 0
    provider.replies[0] = working
    resume(fleet.store, fleet.store.find_run(run.id), RunOptions())
    assert fleet.wait(run).summary.trials.passed == 3


def test_a_job_that_runs_twice_moves_its_run_on_once(fleet, suite):
    run, db = fleet.submit(suite(4)), fleet.store.db
    key, trials = fleet.queued(run).key, [(0, (f"c{n}", 0)) for n in range(4)]

    def column(query):
        with db.read() as connection:
            return connection.scalars(sa.text(query)).all()

    first = run_queue.take(db, *column("SELECT key FROM queue_batches"))
    for _ in range(2):
        run_queue.finish(db, first)
    assert column("SELECT task_name FROM procrastinate_jobs ORDER BY id") == ["batch", "advance"]
    for _ in range(2):
        run_queue.queue_trials(db, key, trials)
    batch = run_queue.take(db, *column("SELECT min(key) FROM queue_batches"))
    for _ in range(2):
        run_queue.requeue_trials(db, batch, batch.trials[:1], batch.trials[1:])
    assert column("SELECT size FROM queue_batches ORDER BY key") == [1, 2, 1]
    assert run_queue.take(db, first.key) is None


def test_a_batch_is_held_on_to_only_while_nobody_waits_for_it(fleet, suite):
    db = fleet.store.db
    first, second = (fleet.queued(fleet.submit(suite(2))).key for _ in range(2))
    assert not run_queue.may_keep_batch(db, first), "An idle worker has nothing else to take."
    with db.write() as connection:
        connection.execute(batches.delete())
    run_queue.queue_trials(db, first, [(0, ("c0", 0))])
    assert run_queue.may_keep_batch(db, first)
    run_queue.queue_trials(db, second, [(0, ("c0", 0))])
    assert not run_queue.may_keep_batch(db, first)


def test_a_queued_run_is_deleted_when_its_run_is_pruned(fleet, suite):
    old, new = fleet.submit(suite(1)), fleet.submit(suite(1))
    cancel(fleet.store, old.id)
    with time_machine.travel(datetime.now(UTC) + timedelta(400)):
        cancel(fleet.store, new.id)
        assert prune(fleet.store).removed == [old.id]
    assert fleet.queued(old) is None and fleet.queued(new).ended


def test_a_laptop_needs_and_loads_none_of_this(project, suite):
    suite(1)
    loaded = project.seatrial("run", "suite.yaml", exit_code=0, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "seatrial.runner.run" in loaded
    assert not [name for name in ("seatrial.team.workers", "procrastinate", "redis") if f" {name}" in loaded]
    assert "PostgreSQL" in project.seatrial("worker", exit_code=2).stderr


def test_ctrl_c_cancels_a_remote_run_and_it_can_be_resumed(fleet, serve, sleepy, project, closed_port):
    sleepy([0] + [1] * 4)
    server = serve()
    command = ("run", "suite.yaml", "--remote", server.url)
    fleet.start_worker(1)
    with subprocess.Popen(project.command(*command), cwd=project.folder, stderr=subprocess.PIPE) as client:
        run = fleet.store.find_run(client.stderr.readline().split()[1].decode())
        with server.socket(f"/api/runs/{run.id}/live") as live:
            until(lambda: json.loads(live.recv(60))["totals"]["total"])
            client.terminate()
            assert [json.loads(message) for message in live][-1]["verdict"] == "review"
        assert client.wait(60) == 130
    assert fleet.made(run) < 5
    assert project.json(*command, "--resume", run.id, exit_code=0)["trials"]["passed"] == 5
    nowhere = project.seatrial(*command[:-1], f"http://127.0.0.1:{closed_port}", exit_code=4)
    assert "Cannot reach" in nowhere.stderr


def test_the_database_gives_up_on_a_silent_worker(postgres_url):
    with psycopg.connect(with_timeouts(f"{postgres_url}?connect_timeout=9")) as connection:
        assert connection.execute("SHOW tcp_keepalives_idle").fetchone() == ("4",)
        assert connection.info.get_parameters()["connect_timeout"] == "9"


def test_a_spent_budget_keeps_the_trials_that_were_paid_for(
    paying, provider, fleet, project, tmp_path_factory
):
    fleet.start_worker()
    project.write("asks.py", (project.folder / "asks.py").read_text() + LINGERS)
    path = paying(12, agent="asks.py:lingers")
    here = seatrial.run(path, budget=35, concurrency=4, store=tmp_path_factory.mktemp("laptop"))
    assert len(here.results) == len(provider.requests) < 12
    there = fleet.wait(fleet.submit(path, budget=35))
    assert len(here.results) + len(there.results) == len(provider.requests)
    assert there.run.status == "interrupted"
