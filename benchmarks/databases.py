"""What a private database adds to a trial, and whether 100 trials at once stay apart.

python -m benchmarks.databases [sqlite] [postgres] [crowd]

The last two start a PostgreSQL server of their own, so they need pg_ctl on the PATH.
"""

import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psycopg

import seatrial
from tests.conftest import Project
from tests.postgres import new_database, running_server

TRIALS, ROUNDS, AT_ONCE = 100, 3, 100
ROWS_IN_100_MB = 470_000
TABLE = "CREATE TABLE orders (id integer PRIMARY KEY, status text, note text)"
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO orders SELECT i, 'paid', '{note}' FROM n
"""
CONNECT = {
    "shop.db": "import sqlite3\ndb = sqlite3.connect('shop.db')\n",
    "$DATABASE_URL": "import os, psycopg\ndb = psycopg.connect(os.environ['DATABASE_URL'])\n",
}
CHANGES_A_ROW = """
def run(task):
    db.execute(f"UPDATE orders SET status = 'refunded' WHERE id = {task.input}")
    db.commit()
    return "Done."
"""
MEETS_THE_OTHERS = """
def run(task):
    db.execute(f"UPDATE orders SET status = 'refunded' WHERE id = {task.input}")
    db.commit()
    task.tools.call("meet", {})
    return " ".join(str(id) for (id,) in db.execute("SELECT id FROM orders WHERE status <> 'paid'"))
"""
MEETING = f"""
import asyncio
everyone = asyncio.Barrier({AT_ONCE})

async def meet():
    await everyone.wait()
"""


def make_sqlite(project: Project, rows: int, journal: str = "delete") -> str:
    (path := project.folder / "shop.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            f"PRAGMA journal_mode = {journal}; {TABLE}; {FILL.format(rows=rows, note='x' * 200)}"
        )
    return "shop.db"


def make_postgres(server: str, rows: int) -> str:
    os.environ["DATABASE_URL"] = url = new_database(server)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"{TABLE}; {FILL.format(rows=rows, note='x' * 200)}")
    return "$DATABASE_URL"


def changing(row: int) -> dict[str, object]:
    expect = {"state": {"changed": {"orders": {str(row): {"status": "refunded"}}}}}
    return {"id": f"c{row}", "input": str(row), "expect": expect}


def seconds_for(project: Project, suite: dict[str, object], concurrency: int) -> float:
    """Time a whole run, all of whose trials must pass."""
    path = project.write("suite.json", {"name": "shop", "agent": "agent.py:run"} | suite)
    started = time.perf_counter()
    trials = seatrial.run(path, concurrency=concurrency).summary.trials
    assert trials.passed == len(suite["cases"]), trials
    return time.perf_counter() - started


def report(project: Project, what: str, source: str | None, rows: int, trials: int = TRIALS) -> None:
    """Subtract a run of one trial from a longer one, so that start-up is counted apart."""
    project.write("agent.py", CONNECT[source] + CHANGES_A_ROW if source else "def run(task): return 'Done.'")
    cases = [changing(1 + at * (rows // (trials + 1))) for at in range(trials + 1)]
    suite = {"world": {"database": source}} if source else {}
    if not source:
        cases = [case | {"expect": {"contains": ["Done"]}} for case in cases]

    def median(count: int, concurrency: int) -> float:
        runs = (seconds_for(project, suite | {"cases": cases[:count]}, concurrency) for _ in range(ROUNDS))
        return statistics.median(runs)

    one, in_turn, together = median(1, 1), median(trials + 1, 1), median(trials + 1, 8)
    print(
        f"{what}: {one:.2f} s for a run of one trial; each further trial {(in_turn - one) / trials * 1000:.1f} ms, "
        f"or {(together - one) / trials * 1000:.1f} ms with 8 at once"
    )


def sqlite(project: Project) -> None:
    report(project, "No database", None, ROWS_IN_100_MB)
    for rows, journal in ((1000, "delete"), (ROWS_IN_100_MB, "delete"), (ROWS_IN_100_MB, "wal")):
        source = make_sqlite(project, rows, journal)
        size = (project.folder / source).stat().st_size / 1e6
        report(project, f"SQLite, {size:.1f} MB, journal_mode {journal}", source, rows)


def postgres(project: Project) -> None:
    with running_server() as server:
        for rows in (1000, ROWS_IN_100_MB):
            report(project, f"PostgreSQL, {rows:,} rows", make_postgres(server, rows), rows, trials=16)


def crowd(project: Project) -> None:
    """Each trial writes, waits until all have written, and then must find only its own write."""
    cases = [changing(row) for row in range(1, AT_ONCE + 1)]
    for case in cases:
        case["expect"] |= {"equals": case["input"]}
    with running_server("-c max_connections=320") as server:
        for source in (make_sqlite(project, 1000), make_postgres(server, 1000)):
            project.write("agent.py", CONNECT[source] + MEETS_THE_OTHERS)
            project.write(
                "meeting.py", f"{MEETING}# For {source}. A barrier serves one run, and an edit reloads it."
            )
            suite = {"world": {"database": source}, "tools": {"meet": {"function": "meeting.py:meet"}}}
            seconds = seconds_for(project, suite | {"cases": cases}, AT_ONCE)
            print(f"{source}: {AT_ONCE} trials at once each saw only their own write, in {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sqlite, postgres, crowd)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as store:
            os.environ["SEATRIAL_STORE"] = store
            parts[name](Project(Path(folder)))
