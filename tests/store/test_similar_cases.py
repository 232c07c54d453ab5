import numpy as np
import psycopg
import pytest
import sqlalchemy as sa

from seatrial.authoring import vector_index
from seatrial.authoring.vector_index import Entry
from seatrial.core.errors import InputError
from seatrial.store.store import open_store
from tests.labels.conftest import desk  # noqa: F401
from tests.needs import need
from tests.store.filling import ODD, on_team


@pytest.fixture(autouse=True)
def pgvector(request):
    """Debian's PostgreSQL lacks the extension unless it is installed too."""
    if "postgresql" in request.node.name:
        need("pg_ctl")
        with psycopg.connect(request.getfixturevalue("postgres_url")) as connection:
            found = connection.execute(
                "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
            ).fetchone()
        if not found:
            pytest.skip("needs PostgreSQL's pgvector extension: install it from your system or conda-forge")


def entries(count, size=16, seed=0):
    drawn = np.random.default_rng(seed).normal(size=(count, size)).astype(np.float32)
    return [Entry(f"c{number}", ODD, each / np.linalg.norm(each)) for number, each in enumerate(drawn)]


def nearest(db, entry, *suites, limit=1, model="m"):
    return [
        (each.suite, each.case)
        for each in vector_index.nearest(db, "input", model, entry.vector, suites, limit)
    ]


@pytest.mark.needs("fastembed")
def test_the_real_model_finds_inputs_and_golden_answers_across_suites(store, desk):  # noqa: F811
    cases = {
        "care": {
            "id": "refund",
            "input": "I want my money back",
            "expect": {"similar_to": "It is paid on Friday."},
        },
        "it": {
            "id": "login",
            "input": "I forgot my password",
            "expect": {"similar_to": "Use the reset link."},
        },
    }
    assert "Name a suite's file" in desk("similar", "refund", exit_code=2).output
    for name, case in cases.items():
        desk.project.write(f"{name}.yaml", {"name": name, "cases": [case]})
        assert [each["suite"] for each in desk.json("similar", "anything", f"{name}.yaml")] == [name]
    assert [each["case"] for each in desk.json("similar", "Cannot sign in")] == ["login", "refund"]
    assert (
        "It is paid on Friday." in desk("similar", "When is the payment?", "--goldens", "--limit", 1).output
    )


def test_a_search_keeps_to_its_team_model_and_suites_and_follows_edits(store):
    db, many, few, long = store.db, entries(300), entries(3, seed=1), entries(2, size=4096)
    vector_index.prepare(db)
    vector_index.replace_suite(db, "many", "input", "m", many)
    vector_index.replace_suite(db, ODD, "input", "m", few)
    vector_index.replace_suite(db, "long", "input", "large", long)
    vector_index.replace_suite(db.of_team("other"), "theirs", "input", "m", many[:1])
    exact = sorted(many + few, key=lambda each: -each.vector @ many[0].vector)
    assert [case for _, case in nearest(db, many[0], limit=5)] == [each.case for each in exact[:5]]
    assert sorted(nearest(db, many[0], ODD, limit=5)) == [(ODD, "c0"), (ODD, "c1"), (ODD, "c2")]
    assert nearest(db, long[1], model="large") == [("long", "c1")]
    vector_index.replace_suite(db, ODD, "input", "m", [few[0]._replace(vector=few[2].vector)])
    assert nearest(db, few[2], ODD, limit=5) == nearest(db, few[2]) == [(ODD, "c0")]


@on_team
def test_postgresql_searches_the_hnsw_index(store):
    many = entries(3000)
    vector_index.prepare(store.db)
    vector_index.replace_suite(store.db, "s", "input", "m", many)
    plans = []

    @sa.event.listens_for(store.db.engine, "before_cursor_execute")
    def explain(_connection, cursor, statement, values, *_):
        if "<=>" in statement:
            cursor.execute("SET LOCAL enable_sort = off")
            plans.append(str(cursor.execute(f"EXPLAIN {statement}", values).fetchall()))

    assert nearest(store.db, many[7]) == [("s", "c7")]
    assert len(plans) == 1 and "Order By: ((vector)::halfvec(16) <=>" in plans[0]


@on_team
def test_a_user_who_cannot_add_pgvector_is_told_who_can(store):
    with store.db.write() as connection:
        connection.exec_driver_sql("CREATE ROLE plain LOGIN; GRANT SELECT ON alembic_version TO plain")
    url = store.location.database.replace("postgres@", "plain@")
    with open_store(url) as plain, pytest.raises(InputError, match="CREATE EXTENSION vector"):
        vector_index.prepare(plain.db)
