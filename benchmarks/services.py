"""What it costs to start a server, or Node, for each trial. The agents answer at once and call no model.

python benchmarks/services.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEW, MANY, ROUNDS = 5, 55, 3
FILES = {
    "app.py": """
from fastapi import FastAPI
app = FastAPI()
def run(task):
    return "Hello."
@app.post("/")
async def chat(sent: dict):
    return "Hello."
""",
    "server.mjs": """
import { createServer } from "node:http";
createServer((_, response) => response.end("Hello.")).listen(process.env.PORT);
""",
    "agent.mjs": 'export const run = () => "Hello.";',
}
AGENTS = {
    "Python function": "app.py:run",
    "FastAPI, by uvicorn": {"serve": ["uvicorn", "app:app", "--port", "$PORT"]},
    "Node function": "agent.mjs:run",
    "Node server": {"serve": ["node", "server.mjs"]},
}


def seconds(folder, repeats):
    command = [sys.executable, "-m", "seatrial", "run", "suite.yaml", "--no-baseline", "--concurrency", "1"]
    began = time.perf_counter()
    subprocess.run([*command, "--repeats", str(repeats)], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    print(f"Wall-clock ms for each further trial, one at a time: the least of {ROUNDS} runs")
    for name, agent in AGENTS.items():
        case = {"id": "a", "input": "Hi", "expect": {"equals": "Hello."}}
        suite = json.dumps({"name": "timed", "agent": agent, "cases": [case]})
        with tempfile.TemporaryDirectory() as folder:
            for file, text in (FILES | {"suite.yaml": suite}).items():
                Path(folder, file).write_text(text)
            few, many = (min(seconds(folder, count) for _ in range(ROUNDS)) for count in (FEW, MANY))
        print(f"{name:22}{(many - few) / (MANY - FEW) * 1000:6.0f}", flush=True)


if __name__ == "__main__":
    main()
