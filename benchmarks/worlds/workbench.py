"""Replays WorkBench's recorded agents in sandboxes, and compares our end-state checks with its verdicts.

    python -m benchmarks.worlds.workbench DATA/workbench

WorkBench is by Olly Styles and colleagues (arXiv:2405.00823), under the MIT licence.
"""

import ast
import csv
import json
import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.worlds.trials import run_trials
from seatrial.world.data.snapshot import Snapshot, write_snapshot

TABLES = {
    "emails": ("emails.csv", "email_id"),
    "events": ("calendar_events.csv", "event_id"),
    "customers": ("customer_relationship_manager_data.csv", "customer_id"),
    "tasks": ("project_tasks.csv", "task_id"),
}
TOOLS = {
    "email": ("send_email", "forward_email", "reply_email", "delete_email"),
    "calendar": ("create_event", "update_event", "delete_event"),
    "customer_relationship_manager": ("add_customer", "update_customer", "delete_customer"),
    "project_management": ("update_task",),
}
DOMAINS = ("email", "calendar", "customer_relationship_manager")
CASE_MATTERS = ("status", "list_name", "board")
AGENT = """
def run(task):
    for call in task.context["calls"]:
        try:
            task.tools.call(call["tool"], call["args"])
        except Exception:
            pass
    return "" if task.context["error"] else "Done."
"""


def read_csv(path):
    csv.field_size_limit(1 << 28)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def parse_calls(cell):
    """Calls are Python expressions: parsed, never run, and skipped if they do not parse."""
    for text in ast.literal_eval(cell):
        try:
            call = ast.parse(text.replace("\n", "\\n"), mode="eval").body
            args = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (SyntaxError, ValueError, AttributeError):
            continue
        yield {"tool": ast.unparse(call.func).removesuffix(".func").replace(".", "-"), "args": args}


def cases_and_verdicts(data, runs):
    verdicts = {(row["domain"], row["run"], row["query"]): row for row in read_csv(data / "verdicts.csv")}
    for domain in DOMAINS:
        tasks = read_csv(data / "tasks" / f"{domain}_queries_and_answers.csv")
        answers = {task["query"]: task["answer"] for task in tasks}
        for path in sorted((data / "results" / domain).glob("*.csv")):
            run = path.stem.rsplit("_", 2)[0]
            for number, row in enumerate(read_csv(path) if not runs or run in runs else ()):
                case = {
                    "id": f"{domain}-{run}-{number}",
                    "input": row["query"],
                    "context": {"calls": list(parse_calls(row["function_calls"])), "error": row["error"]},
                    "expect": {"state": {"reference": list(parse_calls(answers[row["query"]]))}},
                }
                yield case, verdicts[domain, run, row["query"]]


def write_suite(data, folder, cases):
    tables = {name: read_csv(data / "world" / file) for name, (file, _) in TABLES.items()}
    keys = {name: key for name, (_, key) in TABLES.items()}
    moment = datetime(2023, 11, 30, tzinfo=UTC)
    write_snapshot(folder / "world.json", Snapshot(moment=moment, tables=tables, keys=keys))
    shutil.copy(Path(__file__).with_name("workbench_tools.py"), folder / "tools.py")
    (folder / "agent.py").write_text(AGENT)
    caseless = [
        f"{name}.{field}" for name, rows in tables.items() for field in rows[0] if field not in CASE_MATTERS
    ]
    suite = {
        "name": "workbench",
        "agent": "agent.py:run",
        "world": "world.json",
        "tools": {f"{app}-{name}": {"function": f"tools.py:{name}"} for app in TOOLS for name in TOOLS[app]},
        "expect": {"must_complete": True, "state": {"ignore_case": caseless}},
        "cases": cases,
    }
    (folder / "suite.json").write_text(json.dumps(suite))
    return folder / "suite.json"


def replay(data, folder, runs=()):
    """For each row: its id, WorkBench's verdicts, ours, and our reason."""
    cases, verdicts = zip(*cases_and_verdicts(data, runs), strict=True)
    trials = run_trials(write_suite(data, folder, cases))
    for case, verdict in zip(cases, verdicts, strict=True):
        trial = trials[case["id"]]
        failed = {score.check for score in trial.scores if score.status == "failed"}
        ours = {
            "correct": trial.result.status == "passed",
            # WorkBench counts any change that leaves the wrong state, even a right one that is incomplete.
            "side_effects": bool(trial.trace.world.changes and failed & {"state", "side_effects"}),
            "side_effects check alone": "side_effects" in failed,
        }
        yield case["id"], {name: verdict[name.split()[0]] == "1" for name in ours}, ours, trial.result.reason


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        rows = list(replay(data, Path(folder)))
    for name in rows[0][1]:
        differing = [row for row in rows if row[1][name] != row[2][name]]
        agreed = len(rows) - len(differing)
        print(f"{name}: {agreed} of {len(rows)} agree ({agreed / len(rows):.2%})")
        for case, theirs, _, reason in differing:
            print(f"  {case}: WorkBench says {theirs[name]}; {reason[:240] or 'passed'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
