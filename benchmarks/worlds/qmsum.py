"""Plants needles in QMSum's real transcripts, and counts the diagnoses of agents broken in known ways.

    python -m benchmarks.worlds.qmsum DATA/qmsum-meetings

QMSum is by Ming Zhong and colleagues (arXiv:2104.05938), MIT. Its transcripts are from the AMI Meeting
Corpus, CC BY 4.0.
"""

import json
import shutil
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.worlds.trials import run_trials
from seatrial.authoring.needles import write_needle_cases
from seatrial.world.data.snapshot import Snapshot, write_snapshot

RIGHT_DIAGNOSES = {
    "sound": "found",
    "only_lists_meetings": "never_asked",
    "searches_for_the_whole_question": "missed",
    "reads_only_the_opening": "not_said",
    "confuses_projects": "decoy",
    "says_everything": "buried",
}
TOOLS = ("list_meetings", "read_transcript", "search_transcripts")


def write_suite(data, folder, count):
    tables = {"meetings": [], "transcripts": []}
    for path in sorted(data.glob("[A-Z][A-Z][0-9]*.json")):
        turns = json.loads(path.read_bytes())["meeting_transcripts"]
        text = "\n".join(f"{turn['speaker']}: {turn['content']}" for turn in turns)
        tables["meetings"].append({"id": path.stem, "title": path.stem})
        tables["transcripts"].append({"id": path.stem, "title": path.stem, "text": text})
    write_snapshot(folder / "world.json", Snapshot(moment=datetime(2005, 6, 1, tzinfo=UTC), tables=tables))
    write_needle_cases(folder / "world.json", folder / "needles.jsonl", count=count)
    for name in ("tools", "agents"):
        shutil.copy(Path(__file__).with_name(f"qmsum_{name}.py"), folder / f"{name}.py")
    tools = {name: {"function": f"tools.py:{name}"} for name in TOOLS}
    suite = {"name": "qmsum", "world": "world.json", "tools": tools, "cases": ["needles.jsonl"]}
    (folder / "suite.json").write_text(json.dumps(suite))
    return folder / "suite.json"


def diagnoses(suite, agent):
    trials = run_trials(suite, "--agent", f"agents.py:{agent}", "--name", agent).values()
    return Counter((trial.scores[0].details or {}).get("link", trial.result.reason) for trial in trials)


def main(data, count=100):
    with tempfile.TemporaryDirectory() as folder:
        suite = write_suite(data, Path(folder), count)
        for agent, right in RIGHT_DIAGNOSES.items():
            found = diagnoses(suite, agent)
            print(f"{agent}: {found.pop(right, 0)} of {count} diagnosed as {right}", dict(found) or "")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
