"""Running a suite, reading its results, and keeping the store."""

import json
import subprocess

from inputs import AGENT, made_up_cases, suite_of, write_document
from row import Row

VERDICT = (0, 1, 3)
SCORER = """
import os
import signal
from pathlib import Path


def stop_once(case, trace):
    if trace.output.endswith("STOP") and not Path(".seatrial/stopped").exists():
        Path(".seatrial/stopped").touch()
        os.kill(os.getpid(), signal.SIGINT)
    return True
"""
READ_TRACES = """
import seatrial

with seatrial.open_store() as store:
    assert sum(len(trial.trace.output) for trial in store.trials(store.find_run("new").id))
"""
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q -p seatrial.pytest_plugin --seatrial suite.yaml"
ACTIONS = (
    "GITHUB_EVENT_PATH=event.json GITHUB_OUTPUT=output.txt GITHUB_STEP_SUMMARY=summary.txt RUNNER_TEMP=."
)


def write(folder, count):
    cases = made_up_cases(count)
    cases[-1]["expect"]["scorers"] = ["scorer.py:stop_once"]
    write_document(folder / "suite.yaml", suite_of(cases))
    (folder / "agent.py").write_text(AGENT)
    (folder / "scorer.py").write_text(SCORER)
    (folder / "read_traces.py").write_text(READ_TRACES)
    (folder / "unmeasurable.yaml").write_text("min_metrics: {macro_f1: 0.5}\n")
    commit = "-c user.name=Bench -c user.email=bench@example.com commit -qm Start"
    for words in ("init -qb main", "add .", commit, "remote add origin ."):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    (folder / "event.json").write_text(json.dumps({"repository": {"default_branch": "main"}}))


def run(options, **keys):
    return Row(f"seatrial run suite.yaml {options}", **{"exits": VERDICT} | keys)


def python(call, *covers, **keys):
    return Row(
        f'python -c "import asyncio, seatrial; {call}"',
        covers=tuple(f"seatrial.{each}" for each in covers),
        **keys,
    )


ROWS = [
    *(
        Row(f"SEATRIAL_STORE=demos seatrial {line}", flat=True, most=100)
        for line in ("--help", "demo", "demo revenue", "init starter", "doctor", "completion bash", "schema")
    ),
    run("--reuse --name old", needed=True),
    run("--reuse --name new --agent agent.py:new --baseline old", needed=True),
    Row("seatrial runs", flat=True),
    Row("seatrial show new"),
    Row("seatrial show new --json"),
    Row("seatrial show new --trials"),
    Row("seatrial show new --trials --json"),
    Row("seatrial show new --status failed"),
    Row("seatrial show new --case case-8", flat=True),
    Row("seatrial show new --cause 1"),
    Row("seatrial show new --junit junit.xml"),
    Row("seatrial show new --markdown summary.md"),
    Row("seatrial show new --html report.html"),
    Row("seatrial compare old new", exits=VERDICT),
    Row("seatrial gate new --baseline old", exits=VERDICT),
    Row("seatrial trend"),
    Row("seatrial leaderboard"),
    Row("seatrial export results new --out new.csv"),
    Row("seatrial export results new --out new.jsonl"),
    Row("seatrial export results new --out new.parquet"),
    Row("seatrial export otel new --out spans.jsonl --content"),
    Row("seatrial store export"),
    Row("seatrial query 'SELECT agent, avg(passed) FROM trials GROUP BY agent'"),
    Row("seatrial store backup backup"),
    Row("SEATRIAL_STORE=restored seatrial store restore backup"),
    Row("SEATRIAL_STORE=copied seatrial store copy .seatrial"),
    Row("seatrial store prune", flat=True),
    Row("seatrial token create ada", flat=True),
    Row("seatrial token list", flat=True),
    Row("seatrial token revoke ada", flat=True),
    python("seatrial.load_suite('suite.yaml')", "load_suite", "Case"),
    python("seatrial.gate('new', baseline='old')", "gate", "Evaluation"),
    python("seatrial.compare('old', 'new')", "compare"),
    Row("python read_traces.py", covers=("seatrial.open_store", "seatrial.Trace")),
    Row("seatrial rescore new", exits=VERDICT),
    run("--case case-8", flat=True),
    run("--reuse --failed new"),
    run("--reuse --incremental --name whole"),
    run("--reuse --incremental --name carried"),
    run("--reuse --agent agent.py:stopping --name cut", exits=(130,)),
    run("--resume cut"),
    run("--name fresh"),
    run("--reuse --agent agent.py:new --baseline old --early-stop"),
    run("--reuse --agent agent.py:unsteady --baseline old --until-decided"),
    run("--reuse --baseline-ref main --name paired"),
    Row("seatrial explain paired"),
    Row(f"{ACTIONS} seatrial github suite.yaml --options=--reuse", exits=VERDICT),
    Row("seatrial ab suite.yaml agent.py:old agent.py:new --reuse", exits=VERDICT),
    Row("seatrial robustness suite.yaml --reuse"),
    python("seatrial.run('suite.yaml', reuse=True)", "run", "Task"),
    python("asyncio.run(seatrial.arun('suite.yaml', reuse=True))", "arun"),
    Row(f"{PYTEST} --seatrial-options=--reuse", exits=(0, 1)),
    Row(f"{PYTEST} -k 'case[case-8]'", exits=(0, 1), flat=True),
    Row("seatrial flaky suite.yaml --reuse --agent agent.py:unsteady"),
    Row("seatrial quarantine"),
    Row("seatrial quarantine release --all"),
    Row("seatrial accept old --policy unmeasurable.yaml --reason Fine"),
    python("seatrial.accept('whole', 'Fine', policy='unmeasurable.yaml')", "accept"),
    Row("seatrial baseline promote old"),
    Row("seatrial baseline show", flat=True),
    Row("seatrial baseline export old --out baseline.json"),
    Row("seatrial gate new --baseline baseline.json", exits=VERDICT),
]
