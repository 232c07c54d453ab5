import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from seatrial.core.errors import InputError, PlatformError
from seatrial.store import schema
from seatrial.store.database import Database, upgrade_schema
from seatrial.store.location import local_paths, locate
from seatrial.store.store import open_store
from tests.store.records import a_run, a_trial, add_scores, infos

PRELUDE = """
import sys
from seatrial.store.store import open_store
from tests.store.records import add_scores, a_run, a_trial, infos
"""


def start(code, *args):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *args],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_the_migrations_build_the_schema_that_new_stores_get(location):
    db = Database(locate(None, None).database, "any")
    upgrade_schema(db)
    with db.read() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
    db.engine.dispose()


@pytest.mark.parametrize(("revision", "message"), [("9999", "newer Seatrial"), ("0000", "unknown schema")])
def test_a_store_of_an_unknown_schema_is_refused(store, revision, message):
    with store.db.write() as connection:
        connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{revision}'")
    with pytest.raises(InputError, match=message):
        open_store()


def test_processes_create_and_share_one_store_without_loading_alembic(location):
    code = """
    print(flush=True)
    input()
    with open_store() as store:
        store.create_run(a_run(sys.argv[1]), infos("a"), None)
        for repeat in range(30):
            store.add_trials(sys.argv[1], [a_trial("a", repeat)])
    open_store().close()
    assert "alembic" not in sys.modules
    """
    writers = [start(code, name) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    with open_store() as store:
        assert [each.totals.total for each in store.list_runs()] == [30, 30, 30]


def test_a_kill_frees_the_claim_keeps_the_trials_and_drops_half_a_rescoring(store):
    store.create_run(a_run("r"), infos("a"), None)
    code = """
    with open_store() as store, store.claim("r"), store.rescoring("r", infos("a", digest="v2")) as add:
        store.add_trials("r", [a_trial()])
        add([a_trial(status="failed")])
        print(flush=True)
        input()
    """
    with start(code) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another process"), store.claim("r"):
            pass
        with store.claim("another run"):
            holder.kill()
    add_scores(store, "r", [])
    assert (store.results("r").cases, list(store.trials("r"))) == (infos("a"), [a_trial()])
    for _ in range(2):
        with store.claim("r"), pytest.raises(InputError), store.claim("r"):
            pass


def test_a_full_disk_is_a_platform_error_and_loses_nothing_committed():
    code = """
    import os, resource
    from seatrial.core.errors import PlatformError
    with open_store() as store:
        store.create_run(a_run("r"), infos("a"), None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
        try:
            store.add_trials("r", [a_trial(output=os.urandom(500_000).hex())])
        except PlatformError as error:
            print(error)
        try:
            for repeat in range(1000):
                store.add_trials("r", [a_trial("a", repeat)])
        except PlatformError as error:
            print(error, repeat, sep="\\n")
    """
    trace_error, row_error, committed = start(code).communicate()[0].splitlines()
    assert "has room" in trace_error and "disk has room" in row_error
    with open_store() as store:
        assert len(list(store.trials("r"))) == store.totals("r").total == int(committed) > 0


def test_a_file_that_is_no_database_is_left_alone():
    file = Path(os.environ["SEATRIAL_STORE"], "store.db")
    file.write_text("my notes " * 100)
    with pytest.raises(PlatformError, match="not a database"):
        open_store()
    assert file.read_text() == "my notes " * 100


def test_only_a_new_folder_is_hidden_from_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SEATRIAL_STORE")
    assert local_paths() == [tmp_path / ".seatrial"]
    assert (tmp_path / ".seatrial" / ".gitignore").read_text() == "*\n"
    assert local_paths("sqlite:///db/runs.db", "traces") == [tmp_path / "db", tmp_path / "traces"]
    local_paths(".")
    assert not (tmp_path / ".gitignore").exists()


@pytest.mark.parametrize(
    ("store", "artifacts", "message"),
    [
        ("mysql://me:hunter2@127.0.0.1:0/db", None, "must be a folder"),
        ("sqlite:///:memory:", None, "must be a folder"),
        ("postgresql://me:hunter2@127.0.0.1:0/db", None, "set SEATRIAL_ARTIFACTS"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", "traces", "USER:PASSWORD"),
        ("store", "ftp://me:hunter2@127.0.0.1:0", "SEATRIAL_ARTIFACTS must be"),
        ("file.txt", None, "writable folder"),
    ],
)
def test_a_bad_location_is_explained_without_its_password(tmp_path, monkeypatch, store, artifacts, message):
    monkeypatch.chdir(tmp_path)
    Path("file.txt").touch()
    with pytest.raises(InputError, match=message) as refusal:
        open_store(store, artifacts=artifacts)
    assert "hunter2" not in str(refusal.value)
