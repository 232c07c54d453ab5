"""Play recorded model outputs from the Berkeley Function Calling Leaderboard through sandboxed agents.

    python benchmarks/bfcl.py DATA_FOLDER

The cases and answers are by the Gorilla team at UC Berkeley (Apache-2.0). DATA_FOLDER holds them as
published, with the recorded outputs under result/ and the right verdicts in verdicts.csv.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

BASELINE, CANDIDATE = "claude-sonnet-4-5", "deepseek-v3.1-terminus"

AGENT = """\
import json
from pathlib import Path

RECORDED = json.loads(Path(__file__).with_suffix(".json").read_text())


def run(task):
    for name, args in RECORDED[task.context["id"]]:
        try:
            task.tools.call(name, args)
        except Exception:
            pass  # The recorded model made all its calls at once, and saw no reply.
    return "done"
"""

TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def read_lines(path):
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}


def tool_name(name):
    """Some providers allow no dot in a name, and the recordings differ."""
    return name.replace(".", "_")


def json_schema(schema):
    """Types and required keys. The benchmark's enums sometimes leave out its own right answers."""
    kind = TYPES.get(schema["type"], schema["type"])
    converted = {} if kind == "any" else {"type": kind}
    if "items" in schema:
        converted["items"] = json_schema(schema["items"])
    if "properties" in schema:
        converted["properties"] = {key: json_schema(each) for key, each in schema["properties"].items()}
        converted["required"] = schema.get("required", [])
    return converted


def value_pattern(value):
    if isinstance(value, str):
        return {"$loose": value}
    if isinstance(value, list):
        return [value_pattern(item) for item in value]
    return object_pattern(value) if isinstance(value, dict) else value


def object_pattern(choices_by_key):
    """Each key lists its right values, where empty text means that it may be left out."""
    pattern = {}
    for key, choices in choices_by_key.items():
        choices = choices if isinstance(choices, list) else [choices]
        one_of = {"$one_of": [value_pattern(choice) for choice in choices]}
        pattern[key] = {"$optional": one_of} if "" in choices else one_of
    return {"$exact": pattern}


def convert_case(question, answer):
    return {
        "id": question["id"],
        "input": question["question"][0],
        "context": {"id": question["id"]},
        "tools": {
            tool_name(tool["name"]): {
                "description": tool["description"],
                "parameters": json_schema(tool["parameters"]),
                "returns": "ok",
            }
            for tool in question["function"]
        },
        "expect": {
            "calls": [
                {"tool": tool_name(name), "args": object_pattern(args)}
                for call in answer
                for name, args in call.items()
            ],
            "extra_calls": False,
        },
    }


def write_suite(data, category, ids, folder):
    name = f"BFCL_v4_{category}.json"
    questions = read_lines(data / name)
    answers = {} if category == "irrelevance" else read_lines(data / "possible_answer" / name)
    cases = [convert_case(questions[id], answers[id]["ground_truth"] if answers else []) for id in ids]
    (folder / f"{category}.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / f"{category}.yaml").write_text(f"name: {category}\ncases: [{category}.jsonl]\n")
    return f"{category}.yaml"


def recorded_calls(result):
    """Where a model answered in words, the recording holds text in place of calls."""
    calls = [call for call in result if isinstance(call, dict)]
    return [(tool_name(name), json.loads(args)) for call in calls for name, args in call.items()]


def write_agent(data, system, category, folder):
    rows = read_lines(data / "result" / system / f"BFCL_v4_{category}_result.json")
    recorded = {id: recorded_calls(row["result"]) for id, row in rows.items()}
    (folder / "playback.json").write_text(json.dumps(recorded))
    (folder / "playback.py").write_text(AGENT)
    return "playback.py:run"


def seatrial(folder, *args):
    done = subprocess.run(
        [sys.executable, "-m", "seatrial", *args, "--json"],
        cwd=folder,
        env=os.environ | {"SEATRIAL_STORE": str(folder / ".seatrial")},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1, 3):
        raise RuntimeError(f"seatrial {' '.join(args)} gave exit {done.returncode}\n{done.stderr}")
    return done.stdout


def check(data, folder, *, every=1, categories=None):
    """How many rows were played, those where our verdict differs, and the comparison of the two models."""
    right = defaultdict(dict)
    with (data / "verdicts.csv").open() as file:
        for row in csv.DictReader(file):
            if categories is None or row["category"] in categories:
                right[row["system"], row["category"]][row["id"]] = row["value_match"] == "1"
    played, differences = 0, []
    for (system, category), verdicts in right.items():
        ids = list(verdicts)[::every]
        suite, agent = write_suite(data, category, ids, folder), write_agent(data, system, category, folder)
        label = f"{system}-{category}"
        seatrial(folder, "run", suite, "--agent", agent, "--name", label)
        trials = [json.loads(line) for line in seatrial(folder, "show", label, "--trials").splitlines()]
        assert sorted(trial["case"] for trial in trials) == sorted(ids)
        played += len(trials)
        differences += [
            (system, trial["case"], trial["status"], trial["reason"])
            for trial in trials
            if trial["status"] != ("passed" if verdicts[trial["case"]] else "failed")
        ]
    comparison = seatrial(folder, "compare", f"{BASELINE}-simple_python", f"{CANDIDATE}-simple_python")
    return played, differences, json.loads(comparison)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        played, differences, comparison = check(Path(sys.argv[1]).resolve(), Path(scratch))
    print(f"{played - len(differences)} of {played} verdicts agree ({1 - len(differences) / played:.2%})")
    for difference in differences:
        print(" ", *difference)
    rate = comparison["metrics"]["pass_rate"]
    print(f"{BASELINE} {rate['baseline']:.1%}, {CANDIDATE} {rate['candidate']:.1%}: {comparison['verdict']}")
