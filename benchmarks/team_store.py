"""Fill an empty PostgreSQL store with made-up runs of ten trials each, for benchmarks/team.py.

    python benchmarks/team_store.py postgresql://postgres@127.0.0.1:PORT/DATABASE FOLDER [RUNS]

The rows are made inside the server, in unlogged tables and without traces. It needs a superuser.
There are 50 suites of two agents each. One has a seventh of the runs, and a pull request's label has four.
"""

import sys
import time

import sqlalchemy as sa

from seatrial.core.case import CaseInfo
from seatrial.store import runs, schema
from seatrial.store.store import open_store

CASES = [CaseInfo(f"case-{number}", "v1", tags=(f"tag-{number % 3}",)) for number in range(10)]

RUNS = """
INSERT INTO runs (key, team, id, suite, agent, label, status, partial, verdict, baseline, started_at, body,
    case_list, visible, exported, next_position, totals, stamp)
SELECT n, 'default', id, suite, agent, label, 'finished', false, verdict, baseline, started,
    convert_to(json_strip_nulls(json_build_object(
        'id', id, 'suite', suite, 'agent', json_build_object('name', agent, 'kind', 'python', 'digest', md5(agent)),
        'started_at', started || 'Z', 'finished_at', started || 'Z', 'planned', 10, 'status', 'finished',
        'label', label, 'sandbox', 'namespaces', 'git_commit', md5(id), 'baseline', baseline, 'verdict', verdict
    ))::text, 'UTF8'),
    :cases, true, false, 10,
    convert_to(json_build_object(
        'total', 10, 'passed', 10 - n % 3, 'failed', n % 3, 'priced', 10, 'known_cost_usd', 0.1
    )::text, 'UTF8'),
    md5(id)
FROM (
    SELECT n, left(md5(n::text), 12) AS id, 'suite-' || s AS suite, 'agent-' || 2 * s + n % 2 AS agent,
        CASE WHEN turn % 2 = 0 THEN 'main' ELSE 'pr-' || turn / 16 END AS label,
        (ARRAY['ship', 'ship', 'review', 'block'])[1 + n / 7 % 4] AS verdict,
        left(md5(lag(n) OVER (PARTITION BY s, n % 2 ORDER BY n)::text), 12) AS baseline,
        localtimestamp(0) - interval '31 s' * (:runs - n) AS started
    FROM (
        SELECT n, s, row_number() OVER (PARTITION BY s ORDER BY n) AS turn
        FROM (SELECT n, floor(50 * random() ^ 2)::int AS s FROM generate_series(1, :runs) n) drawn
    ) numbered
    ORDER BY n
) made
"""

TRIALS = """
INSERT INTO trials (run, position, case_id, repeat, status, result, pack, line, short_output)
SELECT n, c, 'case-' || c, 0, status,
    convert_to(format(
        '{"case":"case-%s","repeat": 0,"status":"%s","score":%s,"dimensions":{"correctness":%3$s},"failed":%s,'
        '"latency_ms":%s,"model_calls": 2,"tool_calls": 1,"cost_usd": 0.01,"input_tokens":%s,"output_tokens":%s}',
        c, status, (status = 'passed')::int, CASE status WHEN 'passed' THEN '[]' ELSE '["correctness"]' END,
        random(300000, 3000000) / 1000.0::float, random(500, 2000), random(20, 200)
    ), 'UTF8'),
    'none', c, '"Your refund is on its way."'
FROM (
    SELECT n, c, CASE WHEN (c + n / 3) % 10 < n % 3 THEN 'failed' ELSE 'passed' END AS status
    FROM (SELECT n, generate_series(0, 9) AS c FROM generate_series(1, :runs) n) pairs
) made
"""


def fill(db, count):
    indexes = [*schema.runs.indexes, *schema.trials.indexes]
    with db.write() as connection:
        execute = connection.exec_driver_sql
        assert not connection.scalar(sa.select(schema.runs.c.key).limit(1)), "The store must be empty."
        for table in reversed(schema.metadata.sorted_tables):
            execute(f"ALTER TABLE {table.name} SET UNLOGGED")
        for index in indexes:
            index.drop(connection)
        execute("SET LOCAL session_replication_role = replica")  # Foreign keys go unchecked.
        execute("SET LOCAL maintenance_work_mem = '1GB'")
        execute("SELECT setseed(0)")
        connection.execute(sa.text(RUNS), {"runs": count, "cases": runs.save_cases(db, connection, CASES)})
        connection.execute(sa.text(TRIALS), {"runs": count})
        execute(f"SELECT setval('runs_key_seq', {count})")
        for index in indexes:
            index.create(connection)
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")


if __name__ == "__main__":
    started = time.perf_counter()
    with open_store(sys.argv[1], artifacts=sys.argv[2]) as store:
        fill(store.db, int(sys.argv[3]) if sys.argv[3:] else 1_000_000)
    print(f"Made in {time.perf_counter() - started:.0f} s")
