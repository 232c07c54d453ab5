import asyncio
import importlib
import json
import socket
import sys

import pytest

from seatrial.core.agent import Limits
from seatrial.core.errors import InputError
from seatrial.core.ports import ToolSchema
from seatrial.sandbox.guest.warming import sdk_calls
from tests.sandbox.helper import FORKING, copy_agent, serving, started

LOOKUP = ToolSchema("lookup", "Find it.", {"type": "object"})


async def test_the_task(project):
    project.write(
        "agent.py",
        """
        import datetime
        def run(task):
            today = datetime.date.today()
            return [task.input, task.messages, task.context, task.now, task.tools.schemas, today]
        """,
    )
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
    function = {"name": "lookup", "description": "Find it.", "parameters": {"type": "object"}}
    now = "2024-03-01T12:00:00+00:00"
    async with started(project.folder, now=now) as box:
        answer = await box.answer("hi", messages=messages, context={"a": [1]}, tools=[LOOKUP], now=now)
        assert answer == [
            "hi",
            messages,
            {"a": [1]},
            now,
            [{"type": "function", "function": function}],
            now[:10],
        ]
        answer = await box.answer("hi")
        assert answer[:3] == ["hi", messages[1:], {}]
        assert answer[5] != now[:10]


@pytest.mark.parametrize("kind", FORKING)
async def test_tools_from_threads_and_tasks(project, kind):
    project.write(
        "agent.py",
        """
        import asyncio, seatrial
        async def run(task):
            call, acall = task.tools.call, task.tools.acall
            results = await asyncio.gather(
                *(acall("echo", {"n": n}) for n in range(5)),
                *(asyncio.to_thread(call, "echo", {"n": n}) for n in range(5, 10)),
            )
            try:
                call("refuse")
            except seatrial.ToolError as error:
                return [results, str(error), len(call("a b/é", {"text": "é" * 100_000})["text"])]
        """,
    )
    async with started(project.folder, kind=kind) as box:
        assert await box.answer() == [[{"n": n} for n in range(10)], "Not today.", 100_000]
        assert box.requests[-1][0] == "/tools/a%20b%2F%C3%A9"


async def test_a_reused_process_keeps_its_connection_and_survives_its_loss(project):
    project.write("agent.py", "def run(task): return [task.tools.call('echo', {'n': n}) for n in (1, 2)]")
    async with started(project.folder, reuse=True) as box:
        await box.answer()
        (connection,) = box.connections
        connection.close()
        assert await box.answer() == [{"n": 1}, {"n": 2}]
        assert len(box.requests) == 4


@pytest.mark.parametrize("kind", FORKING)
async def test_reuse_keeps_a_process_until_it_fails(tmp_path, kind):
    copy_agent(tmp_path)
    async with started(tmp_path, kind=kind, reuse=True, limits=Limits(output_kb=64)) as box:
        for behaviour, ending in [("exit_quietly", "crashed"), ("hang", "timeout"), ("flood_log", "limit")]:
            assert [json.loads(await box.answer("keep_state"))["globals"] for _ in range(2)] == [1, 2]
            assert (await box.run(behaviour, stop_after=0.1 if behaviour == "hang" else 60)).ending == ending
        assert "no such order" in (await box.run("fail")).log
        assert (await box.run("roll")).log == ""


async def test_a_reused_process_is_charged_for_one_trial_at_a_time(project):
    project.write(
        "agent.py",
        """
        import time
        def run(task):
            end = time.process_time() + float(task.input)
            while time.process_time() < end: pass
        """,
    )
    async with started(project.folder, reuse=True, limits=Limits(cpu_seconds=0.2)) as box:
        assert [(await box.run(cpu)).ending for cpu in [*["0.1"] * 5, "30"]] == [*["completed"] * 5, "limit"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("object()", "neither text nor JSON"),
        ("float('nan')", "cannot be recorded"),
        ("eval('[' * 150 + ']' * 150)", "nested more than 100"),
        ("sys.exit(0)", "SystemExit: 0 (agent.py:2)"),
        ("len(b'x' * (80 << 20))", "50 MB of memory"),
        pytest.param(
            "open('/tmp/big', 'wb').write(bytes(2 << 20))", "OSError", marks=pytest.mark.needs("namespace")
        ),
        ("[os.write(fd, b'D' + b'\\xff' * 20) for fd in range(3, 30) if writable(fd)]", "before it answered"),
    ],
)
async def test_a_bad_answer_fails_the_trial(project, answer, reason):
    writable = "os.path.exists(f'/dev/fd/{fd}') and fcntl.fcntl(fd, fcntl.F_GETFL) & 1"
    project.write(
        "agent.py",
        f"import fcntl, os, sys\ndef run(task): return {answer}\ndef writable(fd): return {writable}",
    )
    async with started(project.folder, limits=Limits(memory_mb=50, scratch_mb=1)) as box:
        outcome = await box.run()
        assert outcome.ending in ("crashed", "limit")
        assert reason in outcome.detail


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        (
            "import os\nos.environ['SHOP_KEY']",
            "agent.py:run",
            r"KeyError: 'SHOP_KEY' \(agent.py:2\)\n.*`env`",
        ),
        ("import shop_sdk", "agent.py:run", "No module named 'shop_sdk'"),
        ("open('.env')", "agent.py:run", r"'\.env'.*\n.*`env_file`"),
        ("def run(task:", "agent.py:run", "SyntaxError.*line 1"),
        ("import os; print('bye'); os._exit(0)", "agent.py:run", "exited with code 0 while.*\nbye"),
        ("def run(task): pass", "agent.py:rnu", "Did you mean 'run'"),
        ("def run(): pass", "agent.py:run", "must take one argument"),
        ("run = 3", "agent:run", "Name a function"),
        ("", "agnet.py:run", "agnet.py does not exist"),
        ("", "agent.py", "names no function"),
    ],
)
async def test_a_failed_import_names_what_was_missing(project, source, reference, message):
    project.write("agent.py", source)
    project.write(".env", "SHOP_KEY=1")
    with pytest.raises(InputError, match=message):
        async with started(project.folder, reference):
            pass


@pytest.mark.parametrize("reference", ["../src/shop/agent.py:Bot.run", "shop.agent:Bot.run"])
async def test_an_agent_in_a_package(project, reference):
    project.write("src/shop/__init__.py", "NAME = 'shop'")
    project.write("src/shop/agent.py", "from . import NAME\nclass Bot:\n    def run(task): return NAME")
    folder = project.write("evals/suite.yaml", "").parent
    async with started(folder, reference, project=project.folder) as box:
        assert await box.answer() == "shop"


async def test_an_agent_outside_the_project_and_a_package_put_first(project):
    project.write("elsewhere/other.py", "import click\ndef run(task): return click.AGE")
    old = project.write("old/click.py", "AGE = 'old'").parent
    folder = project.write("project/suite.yaml", "").parent
    async with started(folder, "../elsewhere/other.py:run", first_paths=(old,)) as box:
        assert await box.answer() == "old"


RESIDUE = {
    "thread": """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def run(task): return pool.submit(lambda: "fresh").result()
        """,
    "scratch": """
        import pathlib, tempfile
        path = pathlib.Path(tempfile.mkdtemp(), "state")
        path.write_text("fresh")
        def run(task): return [path.read_text(), path.write_text("used")][0]
        """,
    "open file": """
        prompt = open("prompt.txt")
        def run(task): return prompt.read()
        """,
    "shared memory": """
        import mmap
        memory = mmap.mmap(-1, 5)
        memory[:] = b"fresh"
        def run(task): return [memory[:].decode(), memory.write(b"used!")][0]
        """,
    "remembered path": """
        import pathlib
        path = pathlib.Path.home() / "state"
        def run(task): return ["used" if path.exists() else "fresh", path.touch()][0]
        """,
}


@pytest.mark.parametrize("kind", FORKING)
@pytest.mark.parametrize("residue", RESIDUE)
async def test_what_an_import_leaves_works_and_is_not_shared(project, kind, residue):
    project.write("agent.py", RESIDUE[residue])
    project.write("prompt.txt", "fresh")
    async with started(project.folder, kind=kind) as box:
        assert [await box.answer(stop_after=10) for _ in range(2)] == ["fresh", "fresh"]
        assert len(box.sandbox.notes) == (0 if (kind, residue) == ("namespace", "remembered path") else 1)


async def test_a_library_that_starts_a_thread_is_loaded_in_each_trial_too(project):
    project.write("site-packages/library.py", RESIDUE["thread"])
    project.write("agent.py", "from library import run")
    async with started(project.folder, env={"PYTHONPATH": "site-packages"}) as box:
        assert await box.answer(stop_after=10) == "fresh"


@pytest.mark.parametrize("kind", ["namespace", "landlock"])
async def test_an_agent_that_loads_its_own_env_file_starts(project, kind):
    project.write(".env", "SHOP_KEY=real")
    project.write(
        "agent.py",
        """
        import dotenv, os, shutil
        dotenv.load_dotenv(override=True)
        KEY = os.environ["SHOP_KEY"]
        def run(task): return shutil.copy2("agent.py", os.environ["HOME"]) and KEY
        """,
    )
    async with started(project.folder, kind=kind, env={"SHOP_KEY": "placeholder"}) as box:
        assert await box.answer() == "placeholder"


async def test_a_generator_made_at_import_differs_between_trials(project):
    project.write("agent.py", "import random\nrng = random.Random()\ndef run(task): return rng.random()")
    async with started(project.folder) as box:
        assert await box.answer() != await box.answer()


async def test_numpy_is_reseeded(project):
    project.write("agent.py", "import numpy.random\ndef run(task): return numpy.random.rand(2)")
    async with started(project.folder) as box:
        assert await box.answer() != await box.answer()


@pytest.mark.parametrize("kind", ["namespace", "landlock"])
async def test_sdk_clients_made_at_import_are_warm_and_reach_their_own_slot(project, kind):
    project.write(
        "agent.py",
        """
        import ssl, sys, openai
        plain, concurrent = openai.OpenAI(), openai.AsyncOpenAI()
        async def run(task):
            loaded = set(sys.modules)
            request = {"model": "scripted", "messages": task.messages, "tools": task.tools.schemas}
            replies = [plain.chat.completions.create(**request)]
            replies.append(await concurrent.chat.completions.create(**request))
            imported = sorted(set(sys.modules) - loaded)
            trusted = ssl.create_default_context(cafile="/etc/ssl/certs/ca-certificates.crt").get_ca_certs()
            return [reply.choices[0].message.content for reply in replies], imported, bool(trusted)
        """,
    )
    settings = {"env": {"OPENAI_API_KEY": "none"}, "gateway_variables": {"OPENAI_BASE_URL": "/v1"}}
    async with started(project.folder, kind=kind, **settings) as one, serving(one.sandbox) as two:
        answers = await asyncio.gather(one.answer("1", tools=[LOOKUP]), two.answer("2", tools=[LOOKUP]))
        assert answers == [[["1", "1"], [], True], [["2", "2"], [], True]]
        assert (len(one.requests), len(two.requests), one.sandbox.notes) == (2, 2, [])


@pytest.mark.parametrize("api", sdk_calls.APIS)
def test_the_dummy_calls_run_to_their_end_and_put_sockets_back(api):
    """In a sandbox their failure is passed over, and shows only as slower trials."""
    before = dict(vars(socket.socket))
    importlib.import_module(api.partition(".")[0])
    sdk_calls.call_through(api)
    assert dict(vars(socket.socket)) == before


@pytest.mark.parametrize("kind", FORKING)
async def test_preparing_for_many_forks_changes_nothing_that_the_agent_does(project, kind):
    project.write(
        "agent.py",
        """
        import json, mmap, sys, weakref
        class Touchy(type):
            def __hash__(cls): raise SystemExit("hashed")
        class Outbox(metaclass=Touchy):
            sent = []
            def __del__(self): self.sent.append("flushed")
        def handler(): pass
        outbox, listener = Outbox(), weakref.ref(handler)
        reserved = mmap.mmap(-1, 1 << 29, mmap.MAP_PRIVATE)
        for place in range(0, len(reserved), 1 << 21):
            reserved[place] = 1
        def run(task):
            global outbox, handler
            del outbox, handler
            return [Outbox.sent, listener(), sys.getrefcount(json.dumps) > 1 << 30]
        """,
    )
    async with started(project.folder, kind=kind, trials=1000, limits=Limits(memory_mb=200)) as box:
        for _ in range(2):
            assert await box.answer() == [["flushed"], None, sys.version_info[:2] == (3, 15)]
