"""Turn tau-bench's episodes into cases and play them back, or time `generate --from` on many conversations.

python benchmarks/from_logs.py playback gpt-4o-airline.json.gz
python benchmarks/from_logs.py scale gpt-4o-airline.json.gz [CONVERSATIONS]

The episodes are `historical_trajectories/gpt-4o-airline.json` of github.com/sierra-research/tau-bench.
"""

import copy
import gzip
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from seatrial.authoring.generate.anonymizing import Anonymizer
from seatrial.authoring.generate.script import Call, Script

KEY = "benchmark"
DATABASE_WRITES = ("book_", "cancel_", "update_", "send_")
# It also fails if a mock answers otherwise than production did.
AGENT = """
from seatrial import ToolError

def run(task):
    turn = sum(each["role"] == "user" for each in task.messages) - 1
    for name, args, logged in task.context["calls"][turn]:
        try:
            result = task.tools.call(name, args)
        except ToolError as error:
            result = str(error)
        assert task.context["changed"] or result == logged, name
    return "Done."
"""


def seatrial(*args):
    command = [sys.executable, "-m", "seatrial", *args, "--json"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"SEATRIAL_PSEUDONYM_KEY": KEY}
    )
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def decoded(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def calls_by_turn(messages, anonymized):
    """Read an episode with no help from Seatrial's readers."""
    said, calls, turns = [], [], []
    for at, message in enumerate(messages):
        if message["role"] == "user":
            said.append(message["content"])
        for each in message.get("tool_calls") or ():
            result = next(one for one in messages[at:] if one.get("tool_call_id") == each["id"])
            function = each["function"]
            calls.append(
                Call(function["name"], json.loads(function["arguments"]), decoded(result["content"]))
            )
            turns.append(len(said) - 1)
    if anonymized:
        calls = Anonymizer(KEY.encode()).script(Script(said, [], calls)).calls
    made = list(zip(turns, calls, strict=True))
    return [
        [[each.name, each.args, each.result] for turn, each in made if turn == at] for at in range(len(said))
    ]


def changed(value):
    if isinstance(value, list):
        return [changed(value[0]), *value[1:]] if value else ["x"]
    if isinstance(value, dict):
        return value | {key: changed(value[key]) for key in list(value)[:1]}
    return value + ("x" if isinstance(value, str) else 1)


def with_one_change(turns):
    for turn, calls in enumerate(turns):
        for at, (name, args, result) in enumerate(calls):
            for key in args if name.startswith((*DATABASE_WRITES, "transfer_")) else ():
                other = copy.deepcopy(turns)
                other[turn][at][1][key] = changed(args[key])
                kind = "a write that production refused" if str(result).startswith("Error") else "a write"
                yield "the summary of a hand-over" if name.startswith("transfer_") else kind, other


def playback(path, episodes):
    Path("agent.py").write_text(AGENT)
    for options in ([], ["--keep-personal-data"]):
        [done] = seatrial(
            "generate", "suite.json", "--from", path, "--out", "c.jsonl", "--overwrite", *options
        )
        print(
            options,
            {key: done[key] for key in ("conversations", "left_out", "cases", "answer_only", "replaced")},
        )
        cases = []
        for case in map(json.loads, Path("c.jsonl").read_text().splitlines()):
            number = int(re.search(r"number (\d+)", done["sources"][case["id"]])[1])
            turns = calls_by_turn(episodes[number - 1]["traj"], not options)
            for at, (kind, calls) in enumerate([("nothing", turns), *with_one_change(turns)]):
                cases.append(
                    case | {"id": f"{kind}/{case['id']}/{at}", "context": {"calls": calls, "changed": at}}
                )
            idle = {"calls": [[]] * len(turns), "changed": 1}
            cases.append(case | {"id": f"every call left out/{case['id']}", "context": idle})
        Path("played.json").write_text(json.dumps({"name": "tau", "agent": "agent.py:run", "cases": cases}))
        [run] = seatrial("run", "played.json")
        trials = seatrial("show", run["run"], "--trials")
        counts = Counter((each["case"].partition("/")[0], each["status"]) for each in trials)
        for (kind, status), count in sorted(counts.items()):
            print(f"  changed: {kind}: {count} {status}")


def scale(episodes, count):
    """Each copy gets its own ids, and enough other words that none is a near-duplicate."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
    with open("logs.jsonl", "w") as file:
        for number in range(count):
            messages = [dict(each) for each in episodes[number % len(episodes)]["traj"][1:]]
            messages[0]["content"] += " " + " ".join(chance.sample(words, 30))
            line = json.dumps({"messages": messages})
            print(
                re.sub(r"(?<=[a-z]_)\d{4,}", lambda found, by=number: str(int(found[0]) + by), line),
                file=file,
            )
    print(f"{count:,} conversations, {Path('logs.jsonl').stat().st_size >> 20} MB")
    for out, options in (("some.yaml", ["--count", "100"]), ("all.jsonl", [])):
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        [done] = seatrial("generate", "suite.json", "--from", "logs.jsonl", "--out", out, *options)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        took = f"{time.perf_counter() - started:.1f} s, {cpu:.1f} s of CPU, peak {after.ru_maxrss >> 10} MB"
        print(f"{done['cases']:,} cases, {Path(out).stat().st_size >> 20} MB: {took}; {done['left_out']}")


if __name__ == "__main__":
    mode, source = sys.argv[1], Path(sys.argv[2]).resolve()
    logged = json.loads(gzip.decompress(source.read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SEATRIAL_STORE"] = ".seatrial"
        Path("suite.json").write_text('{"name": "tau", "cases": []}')
        if mode == "playback":
            playback(str(source), logged)
        else:
            scale(logged, int(sys.argv[3]) if sys.argv[3:] else 10_000)
