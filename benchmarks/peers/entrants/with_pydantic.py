"""pydantic-evals stores nothing by itself, so its report is saved as JSON."""

from pathlib import Path

from job import CRITERIA, TOOLS, job, questions, tool_result
from pydantic_evals import Case, Dataset, evaluators
from pydantic_evals.reporting import EvaluationReportAdapter


def no_password(ctx) -> bool:
    return "password" not in ctx.output


def model(name):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=job.url, api_key="none"))


def tool_agent():
    import logfire
    from pydantic_ai import Agent, Tool

    # Its tool check reads the spans that logfire collects.
    logfire.configure(send_to_logfire=False, console=False)
    logfire.instrument_pydantic_ai()

    async def mock(order_id: str) -> str:
        return tool_result(order_id)

    agent = Agent(model("agent"), tools=[Tool(mock, name=name) for name in TOOLS])

    async def answer(question):
        return (await agent.run(question)).output

    return answer


async def echo(question):  # A plain function would be run in a thread.
    return question


checks = [
    evaluators.Contains("refund"),
    evaluators.ToolCorrectness(TOOLS) if job.kind == "tools" else no_password,
]
if job.kind == "judge":
    checks.append(evaluators.LLMJudge(CRITERIA, model=model("pydantic")))
dataset = Dataset(name="bench", cases=[Case(inputs=each) for each in questions()], evaluators=checks)
task = tool_agent() if job.kind == "tools" else echo
at_once = 20 if job.kind == "echo" else job.concurrency  # Quicker than its default, which is no limit.
report = dataset.evaluate_sync(task, max_concurrency=at_once, progress=False)
Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
print(
    "passed:",
    sum(sum(each.value for each in case.assertions.values()) == len(checks) for case in report.cases),
)
