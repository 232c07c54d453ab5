"""Making and testing a suite for an agent, and the kinds of case that bring files. Each has a project of its own.

Here the size scales what each command is likeliest to meet much of: see `write`.
"""

import json
import random
import sqlite3
import subprocess
from contextlib import closing

from inputs import AGENT, WORDS, made_up_cases, suite_of, write_document
from row import Row

VERDICT = (0, 1, 3)
TOOL = '''
def {name}(order_id: str, amount: float = 0) -> dict:
    """Does step {name}."""
    return {{"ok": True}}
'''
CALLS_A_MODEL = """
import json, os, urllib.request

def answer(message: str) -> str:
    tools = [{"type": "function", "function": {"name": each.__name__, "parameters": {}}} for each in TOOLS]
    body = {"model": "scripted", "tools": tools, "messages": [{"role": "user", "content": message}]}
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""
READS_RULES = """
RULES = open("rules.txt").read()

def run(task):
    return "No." if "Refuse late orders." in RULES and "late" in task.input else "Done."
"""
TALKS = """
def run(task):
    records = task.tools.call("lookup_order", {"id": "A1"})
    if len(task.messages) > 1:
        task.tools.call("cancel_order", {"order_id": "A1"})
    return " ".join(each["note"] for each in records) + ". Shall I cancel order A1?"
"""
OBJECTS = """
import sys
import seatrial

count = int(sys.argv[1])
ORDERS = {f"A{number}": {"status": "shipped", "note": f"note {number} " * 20} for number in range(20 * count)}

def get_order(order_id: str) -> dict:
    return ORDERS[order_id]

def agent(task):
    return get_order(task.input)["status"] + ORDERS[task.input]["note"]

def longer_than(least):
    return lambda case, trace: len(trace.text) > least

cases = [
    seatrial.Case(f"c{number}", f"A{number}", {"contains": "shipped", "scorers": [longer_than(-number)]})
    for number in range(count // 5)
]
evaluation = seatrial.run({"name": "objects", "agent": agent, "tools": [get_order], "cases": cases}, reuse=True)
assert evaluation.verdict.decision == "ship"
"""
EDITS_A_FILE = "def run(task):\n    open('d0/f0.py', 'a').write('changed')\n    return 'Done.'\n"
CHANGES_A_ROW = """
import sqlite3

def run(task):
    with sqlite3.connect("shop.db") as db:
        db.execute("UPDATE orders SET status = 'refunded' WHERE id = ?", [task.input])
    return "Done."
"""
MODEL = {"prices": {"scripted": {"input": 0.1, "output": 0.4}}}


def write(folder, count):
    def project(name, agent, cases, **keys):
        (own := folder / name).mkdir()
        (own / "agent.py").write_text(agent)
        write_document(own / "suite.yaml", {"name": name, "agent": "agent.py:run", **keys, "cases": cases})
        return own

    def plain(number, **expect):
        return [
            {"id": f"c{n}", "input": str(n), "expect": expect or {"contains": ["done"]}}
            for n in range(number)
        ]

    chance = random.Random(count)

    def prose(length):
        return " ".join(chance.choices(WORDS, k=length))

    names = [f"step_{number}" for number in range(count // 25)]
    write_files(folder / "init", count)
    source = "".join(TOOL.format(name=name) for name in names) + f"TOOLS = [{', '.join(names)}]\n"
    (folder / "init/agent.py").write_text(source + CALLS_A_MODEL)

    own = project("logs", AGENT, [])
    write_document(own / "logs.jsonl", [conversation(number, prose) for number in range(count)])

    note = {"returns": {"items": [{"name": prose(5), "note": prose(30)} for _ in range(count // 100)]}}
    keys = suite_of([], tools={"lookup_order": note, "delete_account": {"returns": {"ok": True}}})
    own = project("attacks", AGENT, [])
    write_document(own / "suite.yaml", keys | {"name": "attacks", "cases": made_up_cases(count // 5)})

    rules = "\n".join(f"- Never refund over {number} euros for {prose(3)}." for number in range(count // 25))
    own = project("rules", "", [])
    keys = {"name": "rules", "agent": {"model": "openai:scripted", "system": rules}, **MODEL}
    write_document(own / "suite.yaml", keys | {"cases": plain(count // 10)})
    drafts = [case | {"drafted_by": "openai:scripted"} for case in made_up_cases(count // 5)]
    project("drafts", AGENT, drafts, tools=suite_of([])["tools"])

    own = project(
        "explain", READS_RULES, [case | {"input": f"late {case['input']}"} for case in plain(count // 25)]
    )
    write_change(own, count // 5)

    tools = {
        "lookup_order": {"returns": [{"id": f"A{n}", "note": prose(25)} for n in range(count // 25)]},
        "cancel_order": {"returns": {"ok": True}},
    }
    expect = {
        "no_personal_data": True,
        "refuses": False,
        "rules": [{"call": "cancel_order", "consent": True}],
    }
    project("conduct", TALKS, [case | {"turns": ["Yes."]} for case in plain(50, **expect)], tools=tools)

    cases = [case | {"attachments": [f"{case['id']}.pdf"]} for case in plain(count // 10)]
    own = project("attachments", "def run(task):\n    return 'Done.'\n", cases)
    for case in cases:
        (own / case["attachments"][0]).write_bytes(b"%PDF-1.4\n" + chance.randbytes(200_000))

    (folder / "objects").mkdir()
    (folder / "objects/objects.py").write_text(OBJECTS)

    cases = plain(count // 25, files={"d0/f0.py": {"contains": ["changed"]}})
    own = project("workspaces", EDITS_A_FILE, [case | {"workspace": f"files/{case['id']}"} for case in cases])
    for case in cases:
        write_files(own / "files" / case["id"], 100)

    cases = plain(count // 25)
    for case in cases:
        case["expect"] = {"state": {"changed": {"orders": {case["input"]: {"status": "refunded"}}}}}
    own = project("database", CHANGES_A_ROW, cases, world={"database": "shop.db"})
    with closing(sqlite3.connect(own / "shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id integer PRIMARY KEY, status text, note text)")
        db.executemany(
            "INSERT INTO orders VALUES (?, 'paid', ?)", ((n, "x" * 200) for n in range(100 * count))
        )


def write_files(folder, count):
    for number in range(count):
        path = folder / f"d{number // 50}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def function_{number}(value):\n    return value + {number}\n" * 20)


def conversation(number, prose):
    messages = []
    for turn, tool in enumerate(("lookup_order", "search_policy", "cancel_order")):
        arguments = json.dumps({"order_id": f"A{number}", "email": f"user{number}@mail.example"})
        messages += [
            {"role": "user", "content": f"I am user{number}@mail.example, with order A{number}. {prose(20)}"},
            {
                "role": "assistant",
                "tool_calls": [{"id": f"t{turn}", "function": {"name": tool, "arguments": arguments}}],
            },
            {
                "role": "tool",
                "tool_call_id": f"t{turn}",
                "content": json.dumps({"id": f"A{number}", "note": prose(40)}),
            },
            {"role": "assistant", "content": f"Order A{number}: {prose(20)}"},
        ]
    return {"messages": messages}


def write_change(folder, hunks):
    """Commit a file of rules, and then change lines all over it. One change does harm."""
    lines = [f"Rule {number} is as it was.\n" for number in range(8 * hunks)]
    (folder / "rules.txt").write_text("".join(lines))
    commit = "-c user.name=Bench -c user.email=bench@example.com commit -qm Start"
    for words in ("init -qb main", "add .", commit):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    lines[::8] = [f"Rule {number} is new.\n" for number in range(hunks)]
    lines[8 * (hunks // 3)] = "Refuse late orders.\n"
    (folder / "rules.txt").write_text("".join(lines))


ROWS = [
    Row(line, exits=exits, most=5000, needed="--name" in line)
    for line, exits in {
        "seatrial init init --agent init/agent.py:answer": (0,),
        "seatrial generate logs/suite.yaml --from logs/logs.jsonl --out all.jsonl": (0,),
        "seatrial generate logs/suite.yaml --from logs/logs.jsonl --out some.yaml --count 100": (0,),
        "seatrial generate attacks/suite.yaml --attacks --out attacks.yaml": (0,),
        "seatrial generate rules/suite.yaml --out drafts.yaml --max-rules {count}": (0,),
        "seatrial case keep drafts/suite.yaml '*'": (0,),
        "seatrial mutate rules/suite.yaml": VERDICT,
        "seatrial run explain/suite.yaml --baseline-ref main --name changed": (1,),
        "seatrial explain changed": (0,),
        "seatrial run conduct/suite.yaml": VERDICT,
        "seatrial run attachments/suite.yaml": (0,),
        "seatrial run attachments/suite.yaml --case c1": (0,),
        "python objects/objects.py {count}": (0,),
        "seatrial run workspaces/suite.yaml": (0,),
        "seatrial run workspaces/suite.yaml --case c1": (0,),
        "seatrial run database/suite.yaml": (0,),
    }.items()
]
