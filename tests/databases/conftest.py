import subprocess
import uuid

import psycopg
import pytest

import seatrial
from seatrial.store.store import open_store
from tests.databases import shop
from tests.needs import need
from tests.postgres import running_server

RULES = "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Like a hosted server: any user but the tests' own needs TLS and a password, and `app` is no superuser."""
    need("pg_ctl", "openssl")
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", "server.key", "-out", "server.crt"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    files = {path.name: path.read_text() for path in folder.iterdir()} | {"pg_hba.conf": RULES}
    with running_server("-c ssl=on", files) as url:
        sql(f"{url}/postgres", "CREATE ROLE app LOGIN CREATEDB CREATEROLE PASSWORD 'tide-table-7'")
        yield url


def sql(url, statements):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


def source_on(server, script=shop.SCHEMA):
    """Make a database of `app`'s, and return that user's URL for it."""
    name = f"shop_{uuid.uuid4().hex}"
    sql(f"{server}/postgres", f"CREATE DATABASE {name} OWNER app")
    url = f"{server.replace('postgres@', 'app:tide-table-7@')}/{name}"
    sql(url, script)
    return url


def left_on(server):
    names = "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles"
    return [name for (name,) in sql(f"{server}/postgres", names) if name.startswith("seatrial_")]


class Shop:
    """A project with the shop's database on one engine."""

    def __init__(self, project, engine, request, monkeypatch):
        self.project, self.engine = project, engine
        if engine == "sqlite":
            self.source = "shop.db"
            shop.write_sqlite(project.folder / "shop.db")
        else:
            self.source, self.url = "$DATABASE_URL", source_on(request.getfixturevalue("server"))
            monkeypatch.setenv("DATABASE_URL", self.url)

    def write(self, cases, agent=shop.RUNS_ITS_INPUT, **suite):
        self.project.write("agent.py", shop.CONNECT[self.engine] + agent)
        cases = [{"id": id, "input": text, "expect": expect} for id, (text, expect) in cases.items()]
        settings = {
            "name": "shop",
            "agent": "agent.py:run",
            "world": {"database": self.source},
            "cases": cases,
        }
        self.project.write("suite.yaml", settings | suite)

    def run(self, **options):
        return trials_of(self.project, **options)

    def change(self, statement):
        if self.engine == "sqlite":
            shop.write_sqlite(self.project.folder / "shop.db", statement)
        else:
            sql(self.url, statement)


def all_trials(project, **options):
    run = seatrial.run(project.folder / "suite.yaml", **options).run
    with open_store() as store:
        return list(store.trials(run.id))


def trials_of(project, **options):
    return {trial.result.case: trial for trial in all_trials(project, **options)}


def outcome(trial):
    """Its status, and all the reasons."""
    reasons = [score.reason for score in trial.scores]
    return " ".join([trial.result.status, *filter(None, [*reasons, trial.trace.detail])])


@pytest.fixture(params=["sqlite", "postgres"])
def any_shop(project, request, monkeypatch):
    return Shop(project, request.param, request, monkeypatch)


@pytest.fixture
def sqlite_shop(project, request, monkeypatch):
    return Shop(project, "sqlite", request, monkeypatch)


@pytest.fixture
def postgres_shop(project, request, monkeypatch):
    return Shop(project, "postgres", request, monkeypatch)
