"""Write `files/` with a release's own code. What is there came from commit 42bf358; never make it with later code.

    git worktree add /tmp/release 42bf358
    (cd /tmp/release && uv sync --all-extras)
    createdb shop
    /tmp/release/.venv/bin/python -m tests.released.make_files /tmp/release postgresql://localhost/shop

Run it from this repository's root, with `pg_dump` on the PATH. It works in a copy of `shop/` at /tmp/shop, since
runs record their paths. Every model is scripted. It writes:

    names.json       the commands, routes, schemas and Python names
    shop.tar.xz      the project with its SQLite store, graph, snapshot, baseline file, recording and backup
    postgres.tar.xz  a plain SQL dump of a team's store and graph, and its artifacts

Each archive has an `expected.json`, with what the release itself read back. The project is archived too, because its
files are in the digests and must not be reformatted.
"""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from datetime import UTC, datetime
from pathlib import Path
from socket import socket

import psycopg

import seatrial
from seatrial.demos.revenue.company import write_exports
from seatrial.graph import LiveSellerData
from tests.released import helper
from tests.released.helper import FILES, SELLER, printed

SHOP = Path("/tmp/shop")
SEATRIAL = [sys.executable, "-m", "seatrial"]
# Modules with an `__all__` are documented whole.
MODULES = {
    "seatrial": None,
    "seatrial.data": None,
    "seatrial.graph": None,
    "seatrial.unconverted": ["rewrite"],
    "seatrial.store.store": ["open_store"],
    "seatrial.world.data.snapshot": ["Snapshot", "write_snapshot"],
    "seatrial.demos.scripted_model": ["scripted_model"],
    "seatrial.demos.support.model": ["reply"],
    "seatrial.demos.revenue.company": ["write_exports"],
    "seatrial.pytest_plugin": [],
}
COMMANDS = [
    "runs --limit 50",
    "show v1",
    "show v2",
    "show v2 --trials",
    "show judged --trials",
    "baseline show --suite support",
    "quarantine",
    "token list",
    "token list --team payments",
    "dataset list",
    "dataset list refunds",
    "dataset diff refunds@1 refunds@2",
    "case history flaky.yaml steady",
    "review judged --all",
    "calibrate judged",
]
ROUTES = ["/api/me", "/api/runs", "/api/baselines", "/api/runs/v1/trial?case=simulated", "/api/datasets"]


def command(line, *exit_codes):
    done = subprocess.run([*SEATRIAL, *line.split()], capture_output=True, text=True)
    assert done.returncode in (exit_codes or [0]), f"{line}: {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def python_names(checkout):
    """Each documented name, with those of its attributes that the docs mention."""
    docs = "".join(page.read_text() for page in [checkout / "README.md", *checkout.glob("docs/*.md")])
    mentioned = set(re.findall(r"[`.]([a-z]\w*)", docs))
    found = {}
    for path, names in MODULES.items():
        module = importlib.import_module(path)
        values = {name: getattr(module, name) for name in (module.__all__ if names is None else names)}
        found[path] = {
            name: sorted(mentioned.intersection(dir(value))) if isinstance(value, type) else []
            for name, value in values.items()
        }
    return found


def write_names(checkout):
    with helper.serving([*SEATRIAL, "serve"]) as http:
        api = helper.http_api(http.get("/openapi.json").json())
    names = {"python": python_names(checkout), "commands": helper.commands(), **api}
    parts = [
        f'"{part}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in held.items())
        + "\n}"
        for part, held in names.items()
    ]
    (FILES / "names.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


def fill_graph(graph):
    command(f"graph ingest exports --org vendor --user {SELLER['user']} --graph {graph}")
    moment = datetime(2026, 3, 2, 9, tzinfo=UTC)
    return helper.graph_answers(LiveSellerData(**SELLER, graph=graph, now=moment))


def fill_store():
    """Use every feature that stores something, and return what the release reads back."""
    Path("edit.yaml").write_text(command("case show flaky.yaml steady").replace("Hello", "Hello there"))
    command("case save flaky.yaml edit.yaml")
    command("case restore flaky.yaml steady 1")
    command("run suite.yaml --name v1 --record recording")
    command("run suite.yaml --name v2 --baseline v1 --agent agent.py:worse", 1)
    command("ab suite.yaml agent.py:run agent.py:worse --name ab --case greeting", 1)
    command("run suite.yaml --name cut-short --repeats 2 --concurrency 1 --budget 0.004 --yes", 3, 4)
    command("run suite.yaml --name rescored --case refund")
    Path("stricter.yaml").write_text(
        Path("suite.yaml").read_text().replace("[refunded]", "[refunded, sorry]")
    )
    command("rescore rescored --suite stricter.yaml", 0, 1)
    command("baseline promote v1")
    command("goldens reviewed suite.yaml refund")
    command("import results results.csv --suite imported --name imported")
    command("run judged.yaml --name judged", 0, 1, 3)
    command("review judged --sample 4")
    for case, score in {"late": 5, "lost": 4, "wet": 2, "rude": 1}.items():
        command(f"label judged {case} {score} --by reviewer", 0, 1, 3)
    command("flaky flaky.yaml --concurrency 1")
    command("dataset publish refunds flaky.yaml --owner care")
    command("dataset publish refunds suite.yaml --note Second")
    command("dataset publish exam exam.csv --held-out")
    command("run exam.yaml --name exam")
    command("run seller.yaml --name seller")
    tokens = {
        "admin": json.loads(command("token create ci --role admin --json"))["secret"],
        "payments": json.loads(command("token create reader --role viewer --team payments --json"))["secret"],
        "revoked": json.loads(command("token create old --role admin --json"))["secret"],
    }
    command("token revoke old")
    command("dataset pull refunds@2 --out pulled.yaml")
    pulled = Path("pulled.yaml").read_text()
    Path("pulled.yaml").unlink()
    return {"tokens": tokens, "pulled": pulled}


def read_back(token):
    with seatrial.open_store() as store:
        ids = [each.run.id for each in store.list_runs(limit=50)]
    commands = {line: printed(line) for line in COMMANDS}
    with helper.serving([*SEATRIAL, "serve", "--sign-in"]) as http:
        http.headers["authorization"] = f"Bearer {token}"
        routes = {route: http.get(route).raise_for_status().json() for route in ROUTES}
    return {"commands": commands, "routes": routes, "runs": {each: helper.stored_run(each) for each in ids}}


def make_laptop():
    write_exports(Path("exports"))
    graph = fill_graph(".seatrial/graph.db")
    scope = f"--scope org=vendor --scope user={SELLER['user']}"
    command(f"snapshot capture seatrial.graph:LiveSellerData {scope} --at 2026-03-02T09:00Z --out march.json")
    expected = fill_store() | {"graph": graph}
    command("baseline export v1 --out baseline.json")
    command("run every_key.yaml --name every-key", 1)
    expected |= read_back(expected["tokens"]["admin"]) | {"digests": helper.digests("every-key")}
    command("store backup backup")
    Path("expected.json").write_text(json.dumps(expected))
    archive("shop.tar.xz", SHOP)


def make_team(url):
    """Leave a run queued, as no worker is up, and an alert undelivered, as its receiver is down."""
    folder = SHOP / ".team"
    os.environ |= {"SEATRIAL_STORE": url, "SEATRIAL_ARTIFACTS": str(folder / "artifacts")}
    expected = fill_store() | {"graph": fill_graph(url)}
    with socket() as closed, psycopg.connect(url, autocommit=True) as database:
        closed.bind(("127.0.0.1", 0))
        hook = {"HOOK_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "HOOK_SECRET": helper.HOOK_SECRET}
        with helper.serving(
            [*SEATRIAL, "serve", "--registry", "registry.yaml"], env=os.environ | hook
        ) as http:
            order = {"suite": "support", "label": "queued"}
            http.post("/api/runs", json=order).raise_for_status()
            owed = "SELECT body FROM server_duties WHERE kind = 'Deliver' AND due_at IS NOT NULL"
            while not (bodies := database.execute(owed).fetchall()):
                time.sleep(0.5)
    expected["alerts"] = [json.loads(body)["alert"] for (body,) in bodies]
    dump = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    sql = subprocess.run(dump, check=True, capture_output=True, text=True).stdout
    # Without psql's own commands, any client can load it.
    (folder / "dump.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*\n", "", sql))
    (folder / "expected.json").write_text(json.dumps(expected | read_back(expected["tokens"]["admin"])))
    archive("postgres.tar.xz", folder)


def archive(name, folder):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if "__pycache__" in entry.name else entry

    with tarfile.open(FILES / name, "w:xz") as tar:
        tar.add(folder, ".", filter=anonymous)


def main(checkout, postgres_url):
    assert Path(seatrial.__file__).is_relative_to(checkout), f"Run this with the Python of {checkout}."
    shutil.copytree(Path(__file__).parent / "shop", SHOP)
    try:
        os.chdir(SHOP)
        for name in [name for name in os.environ if name.startswith(("SEATRIAL_", "OPENAI_", "ANTHROPIC_"))]:
            del os.environ[name]
        write_names(checkout)
        with helper.models() as variables:
            os.environ |= variables
            make_laptop()
            make_team(postgres_url)
    finally:
        shutil.rmtree(SHOP)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
