"""Agents that use the parts of Python that differ between the supported versions."""

import sys

import pytest

from tests.sandbox.helper import FORKING, started

AGENTS = {
    "asyncio is imported": "import asyncio\ndef run(task): return 'ok'",
    "asyncio subprocess": """
        import asyncio
        async def run(task):
            child = await asyncio.create_subprocess_exec("/bin/sh", "-c", "printf ok", stdout=asyncio.subprocess.PIPE)
            return (await child.communicate())[0].decode()
        """,
    "asyncio signal handler": """
        import asyncio, os, signal
        async def main():
            received = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, received.set)
            os.kill(os.getpid(), signal.SIGUSR1)
            await received.wait()
            return "ok"
        asyncio.run(asyncio.sleep(0))
        def run(task): return asyncio.run(main())
        """,
    "native thread with warnings as errors": """
        import ctypes, warnings
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, libc.pause, None)
        warnings.simplefilter("error")
        def run(task): return "ok"
        """,
    "thread pool": """
        from concurrent.futures import ThreadPoolExecutor
        def run(task): return ThreadPoolExecutor(2).submit(str, "ok").result()
        """,
    "forward references": """
        from __future__ import annotations
        import dataclasses, pydantic
        class Reply(pydantic.BaseModel):
            part: Part
        @dataclasses.dataclass
        class Part:
            text: str
        def run(task): return Reply(part={"text": "ok"}).part.text
        """,
    "text encoding": """
        import os, sys
        def run(task):
            with open(os.path.join(os.environ["TMPDIR"], "note"), "w") as file:
                return "ok" if file.encoding.lower() == sys.stdout.encoding == "utf-8" else file.encoding
        """,
}
if sys.version_info >= (3, 14):
    AGENTS["deferred annotations"] = AGENTS["forward references"].replace(
        "from __future__ import annotations", ""
    )
if sys.version_info >= (3, 15):
    AGENTS["lazy import"] = (
        "lazy from string import ascii_lowercase as abc\ndef run(task): return abc[14] + abc[10]"
    )
PROCESS_POOLS = {
    "own start method": """
        import multiprocessing
        multiprocessing.set_start_method("spawn")
        def run(task):
            with multiprocessing.Manager() as manager:
                return manager.list(["ok"])[0] if multiprocessing.get_start_method() == "spawn" else "fork"
        """,
    "multiprocessing": """
        import multiprocessing
        def shout(text): return text.lower()
        def run(task):
            with multiprocessing.Pool(2) as pool:
                return pool.map(shout, ["OK"])[0]
        """,
    "executor imported late": """
        def shout(text): return text.lower()
        def run(task):
            from concurrent.futures import ProcessPoolExecutor
            return ProcessPoolExecutor(2).submit(shout, "OK").result()
        """,
}


@pytest.mark.parametrize("kind", FORKING)
@pytest.mark.parametrize("name", AGENTS)
async def test_the_agent_answers_and_its_log_is_empty(project, kind, name):
    project.write("agent.py", AGENTS[name])
    async with started(project.folder, kind=kind) as box:
        result = await box.run(stop_after=30)
    assert (result.detail, result.log, result.output) == ("", "", "ok")


@pytest.mark.parametrize("kind", ["namespace", "process"])
@pytest.mark.parametrize("name", PROCESS_POOLS)
async def test_a_process_pool_works(project, kind, name):
    project.write("agent.py", PROCESS_POOLS[name])
    async with started(project.folder, kind=kind) as box:
        result = await box.run(stop_after=30)
    assert (result.detail, result.log, result.output) == ("", "", "ok")


@pytest.mark.parametrize("kind", ["namespace", "process"])
async def test_a_pools_processes_keep_the_replaced_tools_and_the_frozen_clock(project, kind):
    project.write(
        "agent.py",
        """
        import datetime
        def send(to): return "the real tool ran"
        def work(to): return [send(to), str(datetime.date.today())]
        def run(task):
            import multiprocessing
            with multiprocessing.Pool(1) as pool:
                return pool.apply(work, ["Ann"])
        """,
    )
    now = "2024-03-01T12:00:00+00:00"
    async with started(project.folder, kind=kind, replaced={"send": "agent.py:send"}, now=now) as box:
        assert await box.answer(now=now) == [{"to": "Ann"}, "2024-03-01"]


DEFINITIONS = {
    "def send(to: 'Contact', copies: 'int' = 1) -> 'Receipt': ...": (3, 11),
    "def send[T](to: T, copies: int = 1) -> T: ...": (3, 12),
    "def send(to: Contact, copies: int = 1) -> Receipt: ...": (3, 14),
    "def send(to: Contact | None, copies: int = 1) -> list[Receipt]: ...": (3, 14),
}


@pytest.mark.parametrize(
    "definition", [text for text, since in DEFINITIONS.items() if sys.version_info >= since]
)
async def test_a_replaced_function_may_name_types_that_are_not_loaded(project, definition):
    project.write("agent.py", f"{definition}\ndef run(task): return send('Ann')")
    async with started(project.folder, kind="process", replaced={"send": "agent.py:send"}) as box:
        assert await box.answer() == {"to": "Ann", "copies": 1}
        assert box.sandbox.signatures["send"].parameters["properties"] == {
            "to": {},
            "copies": {"type": "integer"},
        }
