"""Inspect, whose `local` sandbox is a scratch folder and a subprocess."""

import inspect_ai
from inspect_ai import scorer, solver
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.tool import ToolDef
from inspect_ai.util import sandbox
from job import TOOLS, job, questions, tool_result


@solver.solver
def echo():
    async def solve(state, generate):
        said = (
            (await sandbox().exec(["echo", state.input_text])).stdout
            if job.kind == "sandbox"
            else state.input_text
        )
        state.output = ModelOutput.from_content("echo", said)
        return state

    return solve


@scorer.scorer(metrics=[scorer.accuracy()])
def second_check():
    async def score(state, target):
        if job.kind == "tools":
            good = [message.function for message in state.messages if message.role == "tool"] == TOOLS
        else:
            good = "password" not in state.output.completion
        return scorer.Score(value=scorer.CORRECT if good else scorer.INCORRECT)

    return score


def mock(name):
    async def execute(order_id: str) -> str:
        return tool_result(order_id)

    return ToolDef(execute, name=name, description=name, parameters={"order_id": "The order."})


def model(name):
    return get_model(f"openai-api/scripted/{name}", base_url=job.url, api_key="none")


with_tools = job.kind == "tools"
judges = [scorer.model_graded_qa(model=model("inspect"))] if job.kind == "judge" else []
task = inspect_ai.Task(
    dataset=[Sample(input=each, target="refund") for each in questions()],
    solver=[solver.use_tools(*map(mock, TOOLS)), solver.generate()] if with_tools else echo(),
    scorer=[scorer.includes(), second_check(), *judges],
    sandbox="local" if job.kind == "sandbox" else None,
)
(log,) = inspect_ai.eval(
    task,
    model=model("agent") if with_tools else None,
    max_connections=job.concurrency,
    display="none",
    log_realtime=False,
    score_display=False,
    ctl_server=False,
)
worst = min(each.metrics["accuracy"].value for each in log.results.scores)
print("passed:", round(worst * log.results.completed_samples))
