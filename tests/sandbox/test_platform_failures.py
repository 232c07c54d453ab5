"""A bug in the sandbox is a platform failure, and an agent cannot pass its own failure off as one."""

import shutil
import tempfile
from pathlib import Path

import pytest

import seatrial
from seatrial.core.agent import Agent
from seatrial.core.errors import InputError, PlatformError
from seatrial.sandbox import parent
from seatrial.sandbox.containers import image as image_module
from tests.sandbox.helper import FORKING, started

RAISE = "raise RuntimeError('planted')"
NOW = "2024-03-01T12:00:00+00:00"


@pytest.fixture
def plant(tmp_path_factory, monkeypatch):
    """Make the sandbox run a copy of the guest, and return a function that adds a first line to a `def`."""
    copy = tmp_path_factory.mktemp("guest") / "seatrial"
    source = Path(seatrial.__file__).parent
    for package in ("core", "sandbox"):
        shutil.copytree(source / package, copy / package)
    shutil.copy(source / "__init__.py", copy)
    monkeypatch.setattr(parent, "__file__", str(copy / "sandbox/parent.py"))

    def add(file, function, line=RAISE):
        path = copy / "sandbox/guest" / file
        before, found, after = path.read_text().partition(f"def {function}(")
        assert found
        signature, _, body = after.partition(":\n")
        indent = body[: len(body) - len(body.lstrip())]
        path.write_text(f"{before}{found}{signature}:\n{indent}{line}\n{body}")

    return add


@pytest.mark.parametrize(
    ("kind", "file", "function"),
    [
        ("namespace", "confining/namespaces.py", "enter_trial"),
        ("landlock", "confining/landlock.py", "enter_trial"),
        ("process", "confining/base.py", "enter_trial"),
        ("process", "clock.py", "set"),
        ("process", "slot.py", "_supervise"),
        ("namespace", "confining/base.py", "scratch_was_used"),
    ],
)
async def test_a_bug_in_a_trial_errors_it_with_the_traceback(project, plant, kind, file, function):
    project.write("agent.py", "def run(task): return 'fine'")
    plant(file, function)
    async with started(project.folder, kind=kind) as box:
        for _ in range(2):
            result = await box.run(now=NOW)
            assert result.ending == "platform"
            assert f"in {function}\n" in result.log and "RuntimeError: planted" in result.log


@pytest.mark.parametrize("agent", ["agent.py:run", "late.py:run", Agent(command=("true",))])
@pytest.mark.parametrize("line", ["os._exit(0)", "os.kill(os.getpid(), 11)", "__import__('time').sleep(60)"])
async def test_a_silent_death_or_a_hang_in_set_up_errors_the_trial(project, plant, agent, line):
    project.write("agent.py", "def run(task): return 'fine'")
    project.write("late.py", "from agent import run\nheld = open('agent.py')")
    plant("confining/base.py", "enter_trial", line)
    async with started(project.folder, agent, kind="process") as box:
        result = await box.run(stop_after=2 if "sleep" in line else 60)
    assert (result.ending, "before it called the agent" in result.detail) == ("platform", True)


@pytest.mark.parametrize(
    ("kind", "file", "function"),
    [
        ("process", "boot.py", "_confinement"),
        ("namespace", "confining/namespaces.py", "prepare"),
        ("namespace", "confining/namespaces.py", "enter_slot"),
        ("landlock", "confining/landlock.py", "enter"),
        ("process", "clock.py", "time"),
        ("process", "tool_client.py", "feed"),
        ("process", "task.py", "call"),
        ("process", "values.py", "to_json"),
        ("process", "worker.py", "_answer"),
        ("process", "background.py", "may_be_busy"),
        ("process", "exit_handlers.py", "run"),
        ("process", "warming/ahead.py", "warm_up"),
        ("process", "fork_safety.py", "found"),
    ],
)
async def test_a_bug_found_at_the_start_stops_the_run_with_the_traceback(
    project, plant, kind, file, function
):
    project.write("agent.py", "def run(task): return 'fine'")
    plant(file, function)
    with pytest.raises(PlatformError, match=f"(?s)in {function}\n.*RuntimeError: planted"):
        async with started(project.folder, kind=kind, now=NOW):
            pass


@pytest.mark.needs("container")
@pytest.mark.parametrize(("script", "message"), [(RAISE, "planted"), ("print(); input()", "no listener")])
async def test_a_bug_in_the_container_anchor_stops_the_run(tmp_path, monkeypatch, image, script, message):
    (tmp_path / "anchor.py").write_text(script.replace("print()", "print(flush=True)"))
    monkeypatch.setattr(image_module, "__file__", str(tmp_path / "image.py"))
    with pytest.raises(PlatformError, match=message):
        async with started(tmp_path, Agent(image=image)):
            pass


FORGERIES = {
    "exit code": "def run(task): os._exit(126)",
    "our words": """
def run(task):
    print("Seatrial's sandbox exited with code 126 before it called the agent.")
    os._exit(126)
""",
    "our exception": "def run(task): raise __import__('seatrial').PlatformError('planted')",
    "an error inside our code": "def run(task): task.tools.call(None)",
    "a callback": """
class Answer:
    def model_dump(self, mode): raise SystemExit(126)
def run(task): return Answer()
""",
    "every descriptor": """
def run(task):
    for fd in range(3, 100):
        for forged in (protocol.REPORT.pack(protocol.ENDED, protocol.NOT_SET_UP, 126, 0, 0), protocol.frame(b"!")):
            with contextlib.suppress(OSError):
                os.write(fd, forged)
    os._exit(126)
""",
    "closed descriptors": "def run(task): os.closerange(0, 100)",
    "a fork hook": """
forks = []
os.register_at_fork(after_in_child=lambda: forks.append(1) or (len(forks) > 1 and os._exit(126)))
def run(task): os._exit(126)
""",
    "an audit hook": """
sys.addaudithook(lambda event, _: event == "os.fork" and 1 / 0)
def run(task): os._exit(126)
""",
    "a profile hook": """
sys.setprofile(lambda frame, *_: frame.f_code.co_name == "enter_trial" and 1 / 0)
def run(task): os._exit(126)
""",
}


@pytest.mark.parametrize("kind", ["namespace", "process"])
@pytest.mark.parametrize("forgery", FORGERIES)
async def test_an_agent_cannot_blame_the_platform(project, kind, forgery):
    imports = "import contextlib, os, sys\nfrom seatrial.sandbox.guest import protocol\n"
    project.write("agent.py", imports + FORGERIES[forgery])
    async with started(project.folder, kind=kind) as box:
        assert [(await box.run()).ending for _ in range(2)] == ["crashed", "crashed"]


@pytest.mark.parametrize("kind", FORKING)
async def test_scratch_that_cannot_be_removed_does_not_excuse_the_trial(
    project, kind, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))
    project.write(
        "agent.py",
        """
        import os
        def run(task):
            start = os.getcwd()
            os.chdir(os.environ["TMPDIR"])
            for _ in range(int(task.input)):
                os.mkdir("d" * 200)
                os.chdir("d" * 200)
            os.chdir(start)
            raise ValueError("wrong")
        """,
    )
    async with started(project.folder, kind=kind) as box:
        for depth in ("30", "0"):
            result = await box.run(depth)
            assert (result.ending, result.detail[:17]) == ("crashed", "ValueError: wrong")


async def test_a_turn_that_starts_with_no_time_left_is_a_timeout(tmp_path):
    async with started(tmp_path, Agent(command=("sleep", "60")), kind="process") as box:
        assert {(await box.run(stop_after=0)).ending for _ in range(20)} == {"timeout"}


async def test_a_program_that_cannot_be_executed_is_the_users_error(project):
    project.write("agent", "#!/no/such/interpreter").chmod(0o755)
    async with started(project.folder, Agent(command=("./agent",)), kind="process") as box:
        result = await box.run()
    assert (result.ending, "FileNotFoundError" in result.detail) == ("crashed", True)


async def test_an_import_that_exits_is_the_users_error(project):
    project.write("agent.py", "import os\nos._exit(126)")
    with pytest.raises(InputError, match="The agent exited with code 126"):
        async with started(project.folder, kind="process"):
            pass
