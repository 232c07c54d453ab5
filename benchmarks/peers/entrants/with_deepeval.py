"""DeepEval scores finished cases, so the script runs the agent itself, and no trace is recorded.

Its cache is off: with it, 1,000 cases take minutes. Checks that call no model are quicker one at a time.
"""

import asyncio

import deepeval
from deepeval import metrics
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.models import LocalModel
from deepeval.test_case import LLMTestCase, SingleTurnParams, ToolCall
from job import CRITERIA, SCHEMAS, TOOLS, answers_to, job, questions, tools_called

AT_ONCE = job.concurrency or AsyncConfig().max_concurrent


async def converse_with_tools():
    from openai import AsyncOpenAI

    client, room = AsyncOpenAI(base_url=job.url, api_key="none"), asyncio.Semaphore(AT_ONCE)

    async def converse(question):
        messages = [{"role": "user", "content": question}]
        async with room:
            while messages[-1]["role"] != "assistant":
                reply = await client.chat.completions.create(model="agent", messages=messages, tools=SCHEMAS)
                message = reply.choices[0].message.model_dump(exclude_none=True)
                messages += [message, *answers_to(message)]
        called, expected = (
            [ToolCall(name=name) for name in names] for names in (tools_called(messages), TOOLS)
        )
        return LLMTestCase(
            input=question, actual_output=message["content"], tools_called=called, expected_tools=expected
        )

    return await asyncio.gather(*map(converse, questions()))


def judge():
    return LocalModel("deepeval", base_url=job.url, api_key="none")


checks = [metrics.PatternMatchMetric(".*refund.*")]
if job.kind == "tools":
    cases = asyncio.run(converse_with_tools())
    checks.append(metrics.ToolCorrectnessMetric(model=judge(), threshold=1, should_exact_match=True))
else:
    cases = [LLMTestCase(input=each, actual_output=each) for each in questions()]
    checks.append(metrics.PatternMatchMetric("(?!.*password).*"))
if job.kind == "judge":
    shown = [SingleTurnParams.ACTUAL_OUTPUT]
    checks.append(
        metrics.GEval(name="criteria", evaluation_steps=[CRITERIA], evaluation_params=shown, model=judge())
    )
outcome = deepeval.evaluate(
    cases,
    checks,
    async_config=AsyncConfig(run_async=job.kind == "judge", max_concurrent=AT_ONCE),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
print("passed:", sum(each.success for each in outcome.test_results))
