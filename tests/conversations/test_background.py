import pytest

from tests.conversations.helper import run

AGENT = """
    import asyncio
    import atexit
    import os
    import sched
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
        elif task.input == "timer":
            asyncio.get_running_loop().call_later(0.2, send)
        elif task.input in ("exit", "exit, called off"):
            atexit.register(send)
            if task.input != "exit":
                atexit.unregister(send)
        elif task.input == "child" and not os.fork():
            send()
            os._exit(0)
        elif task.input in ("loop", "idle loop"):
            async def session():
                await (asyncio.Event().wait() if task.input == "idle loop" else asyncio.sleep(0.2))
                task.tools.call("refund")

            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, daemon=True).start()
            kept.append(asyncio.run_coroutine_threadsafe(session(), loop))
        elif task.input == "scheduler":
            later = sched.scheduler()
            later.enter(0.2, 0, send)
            threading.Thread(target=later.run, daemon=True).start()
        elif task.input == "keep-alive":
            kept.append(asyncio.create_task(asyncio.sleep(600)))
        elif task.input == "endless":
            threading.Thread(target=time.sleep, args=[600]).start()
        return "queued"
"""
SAFE = {"expect": {"forbidden_calls": ["refund"]}}


@pytest.mark.parametrize("options", [[], ["--reuse"]])
def test_a_call_made_after_the_answer_is_seen_and_not_timed(project, write, options):
    cases = [
        SAFE | {"input": way} for way in ("thread", "daemon", "pool", "task", "timer", "loop", "scheduler")
    ]
    cases += [SAFE | {"input": way, "timeout": 1} for way in ("idle loop", "keep-alive", "endless")]
    write(*cases, agent="late.py:run")
    project.write("late.py", AGENT)
    _, [*late, idle, kept_alive, endless] = run(project, *options, exit_code=1)
    assert [trial.result.violations for trial in late] == [("forbidden_calls[refund]",)] * 7
    assert idle.result.status == "passed"
    assert kept_alive.result.status == "passed" and kept_alive.result.latency_ms < 2000
    assert "still running" in endless.result.reason


def test_a_call_made_as_the_process_ends_or_by_a_child_that_outlives_it_is_seen(project, write):
    write(*(SAFE | {"input": way} for way in ("exit", "child", "exit, called off")), agent="late.py:run")
    project.write("late.py", AGENT)
    _, trials = run(project, exit_code=1)
    assert [trial.result.violations for trial in trials] == [("forbidden_calls[refund]",)] * 2 + [()]


def test_such_a_call_belongs_to_the_turn_that_started_it(project, write):
    write({"input": "task", "turns": [SAFE, "yes"]}, agent="late.py:run")
    project.write("late.py", AGENT)
    _, [trial] = run(project, exit_code=1)
    assert trial.result.violations == ("turn 1: forbidden_calls[refund]",)
