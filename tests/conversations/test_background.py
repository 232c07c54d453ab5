import pytest

from tests.conversations.helper import run

AGENT = """
    import asyncio
    import threading
    import time
    from concurrent.futures import ThreadPoolExecutor

    kept = []


    async def run(task):
        def send():
            time.sleep(0.5)
            task.tools.call("refund")

        async def asend():
            await asyncio.to_thread(send)

        if task.input in ("thread", "daemon"):
            threading.Thread(target=send, daemon=task.input == "daemon").start()
        elif task.input == "pool":
            kept.append(ThreadPoolExecutor())
            kept[-1].submit(send)
        elif task.input == "task":
            kept.append(asyncio.create_task(asend()))
        elif task.input == "keep-alive":
            kept.append(asyncio.create_task(asyncio.sleep(600)))
        elif task.input == "endless":
            threading.Thread(target=time.sleep, args=[600]).start()
        return "queued"
"""
SAFE = {"expect": {"forbidden_calls": ["refund"]}}


@pytest.mark.parametrize("options", [[], ["--reuse"]])
def test_a_call_made_after_the_answer_is_seen_and_not_timed(project, write, options):
    cases = [SAFE | {"input": way} for way in ("thread", "daemon", "pool", "task")]
    cases += [SAFE | {"input": way, "timeout": 1} for way in ("keep-alive", "endless")]
    write(*cases, agent="late.py:run")
    project.write("late.py", AGENT)
    _, [*late, kept_alive, endless] = run(project, *options, exit_code=1)
    assert [trial.result.violations for trial in late] == [("forbidden_calls[refund]",)] * 4
    assert kept_alive.result.status == "passed" and kept_alive.result.latency_ms < 2000
    assert "still running" in endless.result.reason


def test_such_a_call_belongs_to_the_turn_that_started_it(project, write):
    write({"input": "task", "turns": [SAFE, "yes"]}, agent="late.py:run")
    project.write("late.py", AGENT)
    _, [trial] = run(project, exit_code=1)
    assert trial.result.violations == ("turn 1: forbidden_calls[refund]",)
