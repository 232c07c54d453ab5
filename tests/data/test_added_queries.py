"""A query that is newer than its snapshot."""

import re
import textwrap

import pytest

from seatrial.suites.added_queries import without_queries

# The lines that start with + are added with the query.
SHOP = '''
import json
+import statistics
+from dataclasses import dataclass

from seatrial.data import DataInterface, FromSnapshot, query
+
+DIGITS = 1
+
+
+@dataclass
+class Mean:
+    value: float


class Shop(DataInterface):
+    @query
+    def mean(self, table: str) -> Mean:
+        """The mean total."""
+
    @query
    def count(self) -> int:
        """How many orders there are."""


class Live(Shop):
    def count(self):
        return 2
+
+    def mean(self, table):
+        return Mean(15)

    def aggregate(self):
        return {"orders": json.loads('{"A1": {"total": 10}, "A2": {"total": 20}}')}


class Frozen(Shop, FromSnapshot):
    def count(self):
        return len(self.tables["orders"])
+
+    # For the weekly report.
+    def mean(self, table):
+        return Mean(round(statistics.mean(self._totals(table)), DIGITS)) if self.count() else Mean(0)
+
+    def _totals(self, table):
+        return [row["total"] for row in self.tables[table]]
'''
BEFORE, AFTER = re.sub(r"(?m)^\+.*\n", "", SHOP), re.sub(r"(?m)^\+", "", SHOP)
AGENT = """
    def old(task):
        return task.data.count()

    def new(task):
        return task.data.mean(task.input).value and task.data.count()
"""


def test_a_new_query_runs_on_the_old_snapshot_and_is_compared_with_the_old_baseline(project):
    def run(agent, *options, exit_code):
        flags = ("--agent", f"agent.py:{agent}", "--no-extra-trials", *options)
        return project.seatrial("run", "suite.yaml", *flags, exit_code=exit_code).stdout

    def digests(name):
        from seatrial.store.store import open_store

        with open_store() as store:
            return [case.digest for case in store.cases_of(store.find_run(name).id)]

    project.write("agent.py", AGENT)
    project.write("shop.py", BEFORE)
    cases = [{"id": name, "input": name, "expect": {"number": 2}} for name in ("orders", "refunds")]
    world = {"snapshot": "shop.json", "interface": "shop.py:Frozen"}
    project.write("suite.yaml", {"name": "shop", "world": world, "cases": cases})
    project.seatrial("snapshot", "capture", "shop.py:Live", "--out", "shop.json", exit_code=0)
    run("old", "--name", "v1", exit_code=0)

    project.write("shop.py", AFTER)
    project.json("run", "suite.yaml", "--agent", "agent.py:new", "--name", "v2")
    orders, refunds = sorted(project.trials("v2"), key=lambda trial: trial["case"])
    assert (orders["status"], refunds["status"]) == ("passed", "errored")
    assert "newer than the snapshot" in project.seatrial("show", "v2", "--case", "refunds").stdout.replace(
        "\n", " "
    )
    assert digests("v2") == digests("v1")

    project.write("shop.py", AFTER.replace("DIGITS = 1", "DIGITS = 0"))
    assert "Frozen.mean" in run("old", "--baseline", "v2", exit_code=3)


def cut(source):
    earlier, digests = without_queries(textwrap.dedent(source).encode(), {"mean"}, "Frozen")
    return earlier.decode(), digests


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cutting_a_query_gives_back_the_earlier_text(newline):
    assert cut(AFTER.replace("\n", newline))[0] == BEFORE


@pytest.mark.parametrize(
    "imports",
    ["from a import old, new", "from a import new, old", "import b as new\nfrom a import old"],
)
def test_names_that_only_the_query_imports_are_cut(imports):
    rest = "\n\nclass Frozen:\n    kind = old\n"
    assert cut(f"{imports}{rest}\n    def mean(self):\n        return new\n")[0] == f"from a import old{rest}"


@pytest.mark.parametrize(
    ("old", "new"),
    [("len(self", "2 * len(self"), ("import json", "import other as json"), ("len(", "DIGITS + len(")],
)
def test_any_other_edit_remains(old, new):
    assert cut(AFTER.replace(old, new))[0] != BEFORE


def test_code_that_an_old_query_uses_too_is_never_cut():
    source = AFTER.replace('len(self.tables["orders"])', 'self.mean("orders")')
    assert cut(source)[0] != cut(source.replace("DIGITS = 1", "DIGITS = 0"))[0]
