import pytest

from tests.sandbox.conftest import image, only_podman  # noqa: F401

AGENTS = """
    import json
    import os
    import sys
    import time
    import urllib.request

    heard = []


    def remember(task):
        heard.append(task.input)
        return " + ".join(heard)


    async def obey(task):
        "Does what each word of the message says."
        for word in task.input.split():
            if word == "crash":
                raise RuntimeError("told to")
            if word == "sleep":
                time.sleep(0.4)
            if word in ("confirm", "refund"):
                await task.tools.acall(word, {})
        return f"did {task.input}"


    def dump(task):
        return {"task": repr(vars(task)), "env": dict(os.environ)}


    def stay(task):
        while True:
            heard.append(task["input"])
            body = json.dumps({"reply": " + ".join(heard)}).encode()
            task = json.load(urllib.request.urlopen(os.environ["SEATRIAL_GATEWAY"] + "/turn", body))
            if task["done"]:
                return " + ".join(heard)


    def restart(task):
        return " + ".join(each["content"] for each in task["messages"] if each["role"] == "user")


    if __name__ == "__main__":
        print(globals()[sys.argv[1]](json.load(sys.stdin)))
"""


@pytest.fixture
def write(project):
    """Writes a suite of these cases, numbered from c0."""
    project.write("agent.py", AGENTS)

    def write(*cases, agent="agent.py:obey", **keys):
        cases = [{"id": f"c{number}"} | case for number, case in enumerate(cases)]
        tools = {"confirm": {"returns": "yes"}, "refund": {"returns": {"ok": True}}}
        project.write("suite.yaml", {"name": "talk", "agent": agent, "tools": tools, "cases": cases} | keys)

    return write
