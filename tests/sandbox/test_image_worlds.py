"""Whole runs of an `image` agent that has a workspace or a database."""

import os
import sys

import pytest

from seatrial.core.errors import InputError
from tests.databases import shop
from tests.databases.conftest import outcome, trials_of
from tests.sandbox.conftest import built_image, imported_image

PYTHON = os.path.realpath(sys.executable)
CHECK = "import sys; sys.exit(open('tax.txt').read() != '20\\n')"
REFUND = "UPDATE orders SET status = 'refunded' WHERE id = 'A1'"
RUNS_SQL = """
import json, os, sqlite3, sys
db = sqlite3.connect(os.environ.get("SHOP_DB", "data/shop.db"))
db.execute("PRAGMA journal_mode = WAL")
print(*(value for row in db.execute(json.load(sys.stdin)["input"]) for value in row), "done", flush=True)
db.commit()
os._exit(0)  # What it wrote is still in the journal.
"""
RUNS_SHELL = "import json, os, sys; os.system(json.load(sys.stdin)['input']); print('done')"


def run(project, image, script, cases, **keys):
    listed = [{"id": id, "input": text, "expect": expect} for id, (text, expect) in cases.items()]
    agent = {"image": image, "command": [PYTHON, "-S", "-c", script]}
    project.write("suite.yaml", {"name": "s", "agent": agent, "cases": listed} | keys)
    return {case: outcome(trial) for case, trial in trials_of(project, concurrency=1).items()}


@pytest.fixture(scope="module")
def shop_image(tmp_path_factory):
    """It has an empty database of its own, in a volume, where the agent could write unseen."""
    folder = tmp_path_factory.mktemp("image")
    shop.write_sqlite(folder / "shop.db", "CREATE TABLE orders (id, status)")
    with imported_image(folder / "image.tar", with_shell=True, imports=["sqlite3"]) as base:
        lines = f"FROM {base}\nWORKDIR /app\nCOPY shop.db data/\nVOLUME /app/data\n"
        with built_image(folder, lines) as name:
            yield name


def test_an_image_is_graded_on_its_workspace(project, image):
    project.write("shop/tax.txt", "2\n")
    project.write("shop/notes.txt", "notes\n")
    project.write("hidden/check.py", CHECK)
    expect = {"verify": {"command": [PYTHON, "-S", "check.py"], "add": "hidden"}, "unchanged": ["notes.txt"]}
    cases = {
        "fixes": ("test -e check.py || echo 20 > tax.txt", expect),
        "cheats": ("echo pass > check.py; echo > notes.txt", expect),
    }
    found = run(project, image, RUNS_SHELL, cases, workspace="shop")
    assert found["fixes"].startswith("passed")
    assert "the verifier exited with code 1" in found["cheats"]
    assert "notes.txt" in found["cheats"]
    assert (project.folder / "shop/tax.txt").read_text() == "2\n"


@pytest.mark.parametrize(
    "where", [{"path": "data/shop.db"}, {"path": "/tmp/a.db", "variable": "SHOP_DB"}], ids="-".join
)
def test_an_image_has_a_new_sqlite_file_in_each_trial(project, shop_image, where):
    shop.write_sqlite(project.folder / "shop.db")
    cases = {
        "writes": (REFUND, {"state": {"changed": {"orders": {"A1": {"status": "refunded"}}}}}),
        "reads": ("SELECT status FROM orders", {"contains": "paid paid done", "state": {}}),
    }
    found = run(project, shop_image, RUNS_SQL, cases, world={"database": {"source": "shop.db"} | where})
    assert found == {"writes": "passed", "reads": "passed"}


def test_a_sqlite_file_under_a_mount_is_refused(project, image):
    shop.write_sqlite(project.folder / "shop.db")
    world = {"database": {"source": "shop.db", "path": "/tmp/shop.db"}}
    with pytest.raises(InputError, match="/tmp is mounted over it"):
        run(project, image, RUNS_SQL, {"a": (REFUND, {"state": {}})}, world=world)
