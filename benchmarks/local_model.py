"""An openai-SDK agent runs a suite against a real model, and the recording is then replayed.

python benchmarks/local_model.py http://127.0.0.1:8080/v1

Tokens in the stored run are checked against those that the agent itself was told.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

AGENT = """
import json
from openai import OpenAI

def run(task):
    client = OpenAI()
    request = dict(model="local", messages=[{"role": "user", "content": task.input}], max_tokens=48)
    if task.context.get("stream"):
        chunks = client.chat.completions.create(**request, stream=True)
        return {"text": "".join(chunk.choices[0].delta.content or "" for chunk in chunks)}
    if task.context.get("tools"):
        request |= dict(tools=[TOOL], tool_choice="required", parallel_tool_calls=False)
    reply = client.chat.completions.create(**request)
    message = reply.choices[0].message
    for call in message.tool_calls or ():
        task.tools.call(call.function.name, json.loads(call.function.arguments))
    return {"text": message.content, "tokens": [reply.usage.prompt_tokens, reply.usage.completion_tokens]}
"""
LOOKUP = {
    "description": "Find an order by its id.",
    "parameters": {
        "type": "object",
        "properties": {"order_id": {"type": "string"}},
        "required": ["order_id"],
    },
}
CAPITAL = {"input": "What is the capital of France?", "expect": {"contains": ["Paris"]}}
SUITE = {
    "name": "local-model",
    "agent": "agent.py:run",
    "timeout": 300,
    "prices": {"local": {"input": 1, "output": 2}},
    "tools": {"lookup_order": LOOKUP | {"returns": {"status": "delivered"}}},
    "cases": [
        {"id": "plain", **CAPITAL},
        {"id": "streamed", "context": {"stream": True}, **CAPITAL},
        {
            "id": "tool",
            "input": "Look up order A1.",
            "context": {"tools": True},
            "expect": {"calls": [{"tool": "lookup_order", "args": {"order_id": "A1"}}], "extra_calls": False},
        },
    ],
}


def run(folder, base_url, *options):
    environ = {
        name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "SEATRIAL_"))
    }

    def seatrial(*args):
        command = [sys.executable, "-m", "seatrial", *args, "--json"]
        env = environ | {"OPENAI_BASE_URL": base_url}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.stdout

    summary = json.loads(seatrial("run", "suite.yaml", "--concurrency", "1", *options))
    trials = [json.loads(line) for line in seatrial("show", summary["run"], "--trials").splitlines()]
    print(*options, {key: summary[key] for key in ("verdict", "trials", "tokens", "cost_usd")})
    return {trial["case"]: trial for trial in trials}


def main(base_url):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tool = {"type": "function", "function": {"name": "lookup_order", **LOOKUP}}
        (folder / "agent.py").write_text(f"TOOL = {tool!r}\n{AGENT}")
        (folder / "suite.yaml").write_text(json.dumps(SUITE))
        live = run(folder, base_url, "--record", "recording")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            replayed = run(folder, f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "--replay", "recording")
    for case, trial in live.items():
        tokens = [trial["input_tokens"], trial["output_tokens"]]
        print(f"{case}: {trial['status']}, tokens {tokens}, {trial['latency_ms']:.0f} ms, {trial['output']}")
        assert min(tokens) > 0 and trial["output"].get("tokens", tokens) == tokens
        assert all(replayed[case][key] == trial[key] for key in ("status", "output", "score", "cost_usd"))


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
