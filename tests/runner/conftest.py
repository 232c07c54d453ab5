import pytest

AGENTS = """
    import os
    import time


    def good(task):
        return f"refund for {task.input}"


    def bad(task):
        return "no"


    def half(task):
        return good(task) if int(task.input) % 2 else bad(task)


    def slow(task):
        time.sleep(0.03)
        return good(task)


    def variables(task):
        return {name: os.environ.get(name) for name in task.context["names"]}
"""


@pytest.fixture
def suite(project):
    """Writes a suite of numbered cases that `agent.py:good` passes."""
    project.write("agent.py", AGENTS)

    def write(count=4, **keys):
        cases = [{"id": f"c{number}", "input": str(number)} for number in range(count)]
        base = {
            "name": "refunds",
            "agent": "agent.py:good",
            "expect": {"contains": ["refund"]},
            "cases": cases,
        }
        return project.write("suite.yaml", base | keys)

    return write
