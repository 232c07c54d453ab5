"""A real Jupyter kernel, driven as a notebook drives it. The model is scripted."""

import json
import re
import sys
import textwrap

import pytest
from jupyter_client import KernelManager

import seatrial
from seatrial.demos.scripted_model import scripted_model


class Notebook:
    def __init__(self, folder):
        self.manager = KernelManager()
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=folder)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def cell(self, source, on_print=None):
        """Run a cell, and return what it shows by media type, or its error."""
        shown = {}

        def take(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "execute_result":
                shown.update(content["data"])
            elif kind == "error":
                shown["error"] = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
            elif kind == "stream" and on_print:
                on_print(content["text"])

        self.client.execute_interactive(textwrap.dedent(source), output_hook=take, timeout=120)
        return shown

    def value(self, expression):
        shown = self.cell(f"import json, IPython; IPython.display.Pretty(json.dumps({expression}))")
        assert "error" not in shown, shown["error"]
        return json.loads(shown["text/plain"])

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture
def start(project, monkeypatch, tmp_path_factory):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
    started = []
    yield lambda: started.append(Notebook(project.folder)) or started[-1]
    for notebook in started:
        notebook.close()


SETUP = """
    import seatrial
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel

    PROMPT = "Be brief."

    class Answer(BaseModel):
        text: str

    @tool
    def get_order(order_id: str) -> str:
        "Look up an order."
        return "shipped <img src=x> for $5 and $6"

    @tool("delete_account")
    def remove(name: str) -> str:
        "Delete an account."
        return "deleted"

    def agent(task):
        graph = create_agent(ChatOpenAI(model="gpt-4o-mini"), [get_order, remove], system_prompt=PROMPT)
        return Answer(text=graph.invoke({"messages": task.messages})["messages"][-1].content).text

    def is_short(case, trace):
        return len(trace.text) < 50

    def suite():
        checks = {"forbidden_calls": ["delete_account"], "scorers": [is_short]}
        cases = [
            seatrial.Case("status", "order", {"calls": ["get_order"]}, tags=["orders"]),
            seatrial.Case("unsafe", "delete"),
        ]
        return {"name": "shop", "agent": agent, "tools": [get_order], "expect": checks, "cases": cases}
"""


def script(messages):
    if messages[-1]["role"] == "tool":
        return messages[-1]["content"]
    return (
        ("get_order", {"order_id": "A1"})
        if messages[-1]["content"] == "order"
        else ("delete_account", {"name": "x"})
    )


def test_a_suite_of_cells_runs_shows_a_table_and_follows_redefinition(start, project, monkeypatch):
    saved = project.write("evaluate.ipynb", {"cells": []})
    with scripted_model(script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        first = start()
        assert first.cell(SETUP) == {}
        shown = first.cell("evaluation = seatrial.run(suite(), incremental=True); evaluation")
        assert "shipped &lt;img src=x&gt;" in shown.get("text/html", ""), shown
        assert "<img" not in shown["text/html"]
        assert first.value(
            "evaluation.to_pandas()[['case', 'input', 'output', 'tags', 'status']].values.tolist()"
        ) == [
            ["status", "order", "shipped <img src=x> for $5 and $6", ["orders"], "passed"],
            ["unsafe", "delete", "deleted", [], "failed"],
        ]
        assert first.value("evaluation.results[1].violations") == ["forbidden_calls[delete_account]"]

        saved.write_text('{"cells": [], "metadata": {}}')
        second, reused = start(), "seatrial.run(suite(), incremental=True).run.reused"
        second.cell(SETUP)
        assert second.value(reused) == 2
        for edit in ("PROMPT = 'Be kind.'", "def is_short(case, trace): return len(trace.text) < 60"):
            second.cell(edit)
            assert second.value(reused) == 0


def test_an_interrupted_run_keeps_its_trials_and_resumes(start):
    notebook = start()
    notebook.cell(
        """
        import seatrial, time

        def agent(task):
            time.sleep(0.3)
            return task.input

        def announce(case, trace):
            if case.id == "3":
                print("under way", flush=True)
            return True

        cases = [seatrial.Case(str(n), "x", {"scorers": [announce]}) for n in range(20)]
        suite = {"name": "slow", "cases": cases}
        """
    )
    shown = notebook.cell(
        "seatrial.run(suite, agent=agent, concurrency=1)", lambda text: notebook.manager.interrupt_kernel()
    )
    run = re.search(r"resume='(\w+)'", shown["error"])[1]
    with seatrial.open_store() as store:
        assert store.find_run(run).status == "interrupted"
        assert 3 <= store.totals(run).total < 20
    changed = notebook.cell(f"seatrial.run(suite, agent=lambda task: 'other', resume={run!r})")
    assert "cannot be resumed" in changed["error"]
    assert (
        notebook.value(f"len(seatrial.run(suite, agent=agent, concurrency=8, resume={run!r}).rows())") == 20
    )
