import json

from tests.store.records import a_run, a_trial, infos

AGENT = """
import time

def run(task):
    time.sleep(task.context.get("sleep", 0))
    return "refund"

def rude(task):
    return "no"
"""


def write_suite(project, *, slow=0, **keys):
    """Two quick cases, then `slow` that each take a minute."""
    project.write("agent.py", AGENT)
    case = {"input": "Help", "expect": {"contains": ["refund"]}}
    cases = [{"id": "a", **case}, {"id": "b", **case}]
    cases += [{"id": f"slow-{number}", "context": {"sleep": 60}, **case} for number in range(slow)]
    return project.write("suite.yaml", {"name": "support", "agent": "agent.py:run", "cases": cases, **keys})


def save(store, id, marks, **run):
    """`marks` has an item a case, and in it a character a trial: `1` passed and `0` failed."""
    cases = [f"c{number}" for number in range(len(marks))]
    trials = [
        a_trial(case, repeat, "passed" if mark == "1" else "failed")
        for case, each in zip(cases, marks, strict=True)
        for repeat, mark in enumerate(each)
    ]
    store.import_run(a_run(id, planned=len(trials), repeats=len(marks[0]), **run), infos(*cases), trials)


def follow(server, run_id):
    with server.socket(f"/api/runs/{run_id}/live?after=0") as socket:
        return [json.loads(text) for text in socket]
