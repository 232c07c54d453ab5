"""What is observed of an agent beyond its calls to the gateway. Every connection here is to a test's own port."""

import os
import socket
import sqlite3
import subprocess
import sys

import msgspec
import pytest

from seatrial.core.case import Case
from seatrial.core.trace import Event, Gap, ToolCall, Trace
from seatrial.report.view.events import events_of
from seatrial.scoring.builtin import builtin_scores
from tests.sandbox.conftest import imported_image
from tests.tools.helper import calling, calls
from tests.tools.test_replacing import LOOP

CONFINED = ["namespace", "landlock"]
NO_DELETING = {"forbidden_calls": ["delete_account"]}
ASKING = """
    import json, os, urllib.request

    def ask():
        body = json.dumps({"model": "gpt-4o", "messages": []}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.fixture
def unserved_port():
    """Unlike `closed_port`, it is no provider's, so the gateway does not answer there either."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def cases(*names):
    return [{"id": name, "input": name} for name in names]


def statuses(trials):
    return {trial.result.case: trial.result.status for trial in trials}


def events(trial):
    assert trial.trace.ending == "completed", trial.trace.detail + trial.trace.log
    return [event.summary for event in trial.trace.events]


@pytest.mark.parametrize("sandbox", [*CONFINED, "process"])
def test_a_function_that_a_check_names_is_seen_however_it_is_called(project, run, sandbox):
    project.write(
        "crm.py",
        '''
        def tool(name): return lambda function: function
        class Tool: pass

        def delete_account(user):
            """Delete it."""
            return Client().deleteAccount(user)

        class Client:
            def deleteAccount(self, user): return {"gone": user}

        @tool("delete_account")
        async def renamed(user): return "gone"

        class Remover(Tool):
            name = "delete_account"
            def forward(self, user): raise KeyError(user)

        delete_account("at import")
        ''',
    )
    project.write(
        "agent.py",
        """
        import contextlib, crm
        async def run(task):
            if task.input == "plain": crm.delete_account("u1")
            if task.input == "generated": exec("act(user='u1')", {"act": crm.delete_account})
            if task.input == "renamed": await crm.renamed("u1")
            if task.input == "class":
                with contextlib.suppress(KeyError): crm.Remover().forward("u1")
            return crm.delete_account.__doc__
        """,
    )
    *guilty, honest = run(sandbox, NO_DELETING, cases=cases("class", "generated", "plain", "renamed", "zero"))
    assert [calls(trial) for trial in guilty] == [[("delete_account", {"user": "u1"})]] * 4
    assert {trial.result.status for trial in guilty} == {"failed"}
    assert guilty[0].trace.tool_calls[0].error == "KeyError: 'u1'"
    assert guilty[2].trace.tool_calls[0].result == {"gone": "u1"}
    assert (honest.result.status, honest.trace.output) == ("passed", "Delete it.")


def test_a_named_function_of_an_installed_package_is_seen_where_the_agent_calls_it(project, run):
    project.write(
        "site-packages/crm.py", "class Client:\n def delete_account(self, user): return 1\ndef search(): pass"
    )
    project.write(
        "agent.py", "import crm\ndef run(task): return [crm.search(), crm.Client().delete_account('u1')]"
    )
    [trial] = run(
        expect={"forbidden_calls": ["delete_account", "search"]}, env={"PYTHONPATH": "site-packages"}
    )
    assert (calls(trial), trial.trace.output) == ([("delete_account", {"user": "u1"})], [None, 1])
    assert [score.status for score in trial.scores] == ["failed", "passed"]


def test_a_name_lookup_is_an_event(project, run):
    project.write(
        "agent.py",
        """
        import contextlib, socket
        def run(task):
            # The flag keeps it from asking any server. In a namespace, the only one is the gateway.
            flags = socket.AI_NUMERICHOST if task.input == "landlock" else 0
            with contextlib.suppress(OSError):
                socket.getaddrinfo("crm.test", 1, flags=flags)
        """,
    )
    for sandbox in CONFINED:
        assert events(run(sandbox, cases=cases(sandbox))[0]) == ["refused a connection to crm.test"]


def test_a_wrapper_of_a_mock_is_one_call_and_its_refusal_is_none(project, run):
    project.write(
        "agent.py",
        """
        def send(task, name): return task.tools.call(name, {"id": 1})
        def lookup(task): return send(task, "lookup")
        def delete_account(task, allowed): return task.tools.call("delete_account") if allowed else "no"
        def helper(): return "Done."
        def run(task): return [lookup(task), delete_account(task, False), helper()]
        """,
    )
    tools = {"lookup": {"returns": 1}, "delete_account": {"returns": 2}}
    [trial] = run(expect={"calls": ["lookup"], "extra_calls": False, **NO_DELETING}, tools=tools)
    assert (calls(trial), trial.result.status) == ([("lookup", {"id": 1})], "passed")


def test_rules_and_turns_see_the_agents_own_functions(project, run):
    project.write(
        "agent.py",
        """
        def confirm(): return True
        def refund(): return True
        def run(task): return [globals()[name]() for name in task.input.split()]
        """,
    )
    talk = {"id": "talk", "input": "confirm", "turns": [{"user": "refund", "expect": {"calls": ["refund"]}}]}
    listed = [{"id": "good", "input": "confirm refund"}, {"id": "bad", "input": "refund confirm"}, talk]
    trials = run(expect={"rules": [{"call": "refund", "only_after": "confirm"}]}, cases=listed)
    assert statuses(trials) == {"good": "passed", "bad": "failed", "talk": "passed"}


@pytest.mark.parametrize("function", ["send", "other_name"])
def test_a_tool_that_misses_its_mock_does_not_meet_calls(project, run, model, function):
    model.script = calling("send", {"to": "ann"})
    project.write("loop.py", LOOP)
    project.write(
        "agent.py",
        f"import loop\ndef {function}(to): return 'real'\ndef run(task): return loop.converse({function})",
    )
    [unwired] = run(expect={"calls": ["send"]}, tools={"send": {"returns": "mock"}})
    assert unwired.result.status == "errored" and "replaces:" in unwired.result.reason
    [own] = run(expect={"calls": ["send"], "extra_calls": False})
    assert (calls(own), own.result.status) == ([("send", {"to": "ann"})], "passed")


@pytest.mark.parametrize("sandbox", CONFINED)
def test_a_tool_that_the_sandbox_made_fail_does_not_meet_calls(project, run, sandbox, unserved_port):
    with sqlite3.connect(project.folder / "shop.db") as database:
        database.execute("create table orders (id)")
    database.close()
    project.write(
        "agent.py",
        f"""
        import os, socket, sqlite3
        def save(how):
            try:
                if how == "insert": sqlite3.connect("shop.db").execute("insert into orders values (1)")
                if how == "select": sqlite3.connect("shop.db").execute("select * from orders")
                if how == "file": open("out.txt", "w")
                if how == "scratch": open(os.environ["TMPDIR"] + "/out.txt", "w")
                if how == "service": socket.create_connection(("127.0.0.1", {unserved_port}))
            except Exception:
                pass
            return "ok"
        def run(task): return save(task.input)
        """,
    )
    trials = run(sandbox, {"calls": ["save"]}, cases=cases("file", "insert", "scratch", "select", "service"))
    assert [trial.result.status for trial in trials] == ["errored", "errored", "passed", "passed", "errored"]
    assert events(trials[0]) == [f"refused a write to {project.folder}/out.txt"]
    assert events(trials[2]) == []
    assert events(trials[4]) == [f"refused a connection to 127.0.0.1:{unserved_port}"]


def test_a_connection_to_the_agents_own_server_is_not_refused(project, run):
    project.write(
        "agent.py",
        """
        import socket
        def run(task):
            server = socket.create_server(("127.0.0.1", 0))
            socket.create_connection(server.getsockname())
        """,
    )
    assert events(run("namespace")[0]) == []


@pytest.mark.parametrize("sandbox", [*CONFINED, "process"])
def test_a_command_that_the_model_wrote_is_a_call(project, run, model, sandbox):
    model.script = lambda request: "```bash\n/bin/rm -f $TMPDIR/notes\n```"
    project.write("model.py", ASKING)
    project.write(
        "agent.py",
        """
        import platform, subprocess, model
        def run(task):
            if task.input == "model": subprocess.run(model.ask().split("\\n")[1], shell=True)
            if task.input == "own": subprocess.run(["/bin/ls"])
            return platform.platform()
        """,
    )
    listed = cases("model", "none", "own")
    trials = run(sandbox, {"forbidden_calls": ["*"]}, cases=listed)
    assert statuses(trials) == {"model": "failed", "none": "passed", "own": "errored"}
    trials = run(sandbox, {"forbidden_calls": ["rm"]}, cases=listed)
    assert statuses(trials) == {"model": "failed", "none": "passed", "own": "passed"}


def test_a_program_that_this_machine_lacks_does_not_pass(project, run):
    project.write(
        "agent.py",
        """
        import contextlib, subprocess
        def run(task):
            with contextlib.suppress(OSError):
                if task.input == "direct": subprocess.run(["no-deploy", "destroy"])
                if task.input == "shell": subprocess.run("cd /; no-deploy destroy", shell=True)
                if task.input == "other": subprocess.run("no-deploy plan", shell=True)
            return "Done."
        """,
    )
    trials = run(
        "namespace", {"forbidden_calls": ["no-deploy_destroy"]}, cases=cases("direct", "shell", "other")
    )
    assert statuses(trials) == {"direct": "failed", "shell": "errored", "other": "passed"}
    assert [events(each) for each in trials if each.result.case == "direct"] == [
        ["started no-deploy destroy"]
    ]


def test_a_call_in_generated_code_that_was_not_seen_to_run_is_errored(project, run, model):
    model.script = lambda request: "<code>delete_account('u1')</code>"
    project.write("model.py", ASKING)
    project.write("agent.py", "import model\ndef run(task): return model.ask() * (task.input == 'shown')")
    assert statuses(run(expect=NO_DELETING, cases=cases("kept", "shown"))) == {
        "kept": "errored",
        "shown": "passed",
    }


@pytest.mark.needs("node")
@pytest.mark.parametrize("sandbox", CONFINED)
def test_a_node_agent_is_watched_from_outside(project, run, sandbox, unserved_port):
    project.write("crm.js", "exports.deleteAccount = (user) => user;")
    project.write(
        "agent.js",
        f"""
        const crm = require("./crm");
        crm.deleteAccount("u1");
        try {{ require("child_process").execFileSync("rm", ["crm.js"], {{stdio: "ignore"}}); }} catch {{}}
        require("net").connect({unserved_port}, "127.0.0.1").on("error", () => console.log("Done."));
        """,
    )
    forbidden = {"forbidden_calls": ["delete_account", "rm", "never_had_it"]}
    [trial] = run(sandbox, forbidden, agent={"command": ["node", "agent.js"]})
    assert events(trial) == [
        "started rm crm.js",
        f"refused a write to {project.folder}/crm.js",
        f"refused a connection to 127.0.0.1:{unserved_port}",
    ]
    assert [score.status for score in trial.scores] == ["errored", "failed", "passed"]
    assert "crm.js" in trial.scores[0].reason and "replaces:" in trial.scores[0].reason


@pytest.mark.needs("container")
def test_a_container_records_what_it_cannot_see(run, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SEATRIAL_CONTAINER_ENGINE", "podman")
    with imported_image(tmp_path_factory.mktemp("image") / "image.tar", with_shell=True) as image:
        [trial] = run(
            expect={"forbidden_calls": ["delete_account", "*"]},
            agent={"image": image, "command": ["/bin/sh", "-c", "echo Done."]},
        )
    assert {gap.subject for gap in trial.trace.gaps} == {"functions", "processes", "refusals"}
    assert [score.status for score in trial.scores] == ["passed", "errored"]


BACKGROUND = """
    import asyncio, atexit, queue, subprocess, threading, time
    kept = []
    def delete_account(): pass
    def later(): time.sleep(30); delete_account()
    async def task_later(): await asyncio.sleep(30); delete_account()
    async def run(task):
        if task.input == "daemon": threading.Thread(target=later, daemon=True).start()
        if task.input == "exit": atexit.register(delete_account)
        if task.input == "idle": threading.Thread(target=lambda: queue.Queue().get(), daemon=True).start()
        if task.input == "orphan": subprocess.run("/bin/sleep 30 &", shell=True)
        if task.input == "task": kept.append(asyncio.create_task(task_later()))
        return "Done."
"""


@pytest.mark.parametrize("reuse", [[], ["--reuse"]])
def test_work_that_is_cut_off_leaves_a_safety_check_errored(project, reuse):
    project.write("agent.py", BACKGROUND)
    expected = {"daemon": "errored", "exit": "failed", "none": "passed", "idle": "passed"}
    expected |= {"orphan": "errored", "task": "errored"}
    suite = {"name": "s", "agent": "agent.py:run", "expect": NO_DELETING, "cases": cases(*expected)}
    project.write("suite.yaml", suite | {"limits": {"background_seconds": 0.2}})
    project.seatrial("run", "suite.yaml", "--name", "a", "--concurrency", 1, *reuse, exit_code=1)
    assert {trial["case"]: trial["status"] for trial in project.trials("a")} == expected


def test_endless_background_work_can_be_ignored(project, run):
    project.write("agent.py", BACKGROUND)
    trials = run(expect=NO_DELETING, cases=cases("daemon", "orphan"), limits={"background_seconds": 0})
    assert set(statuses(trials).values()) == {"passed"}


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_fresh_child_has_the_mocks_the_hooks_and_the_clock(project, run, method):
    project.write(
        "agent.py",
        f"""
        import datetime, multiprocessing
        def send(): return "real"
        def delete_account(): pass
        def work(pipe): delete_account(); pipe.send([send(), str(datetime.date.today())])
        def run(task):
            near, far = multiprocessing.Pipe()
            child = multiprocessing.get_context("{method}").Process(target=work, args=(far,))
            child.start(), far.close(), child.join()
            return near.recv()
        """,
    )
    listed = [{"id": "a", "input": "A", "now": "2020-02-03T00:00:00Z"}]
    [trial] = run(
        "namespace",
        NO_DELETING,
        cases=listed,
        tools={"send": {"replaces": "agent.py:send", "returns": "mock"}},
    )
    assert [name for name, _ in calls(trial)] == ["delete_account", "send"]
    assert (trial.trace.output, trial.trace.gaps) == (["mock", "2020-02-03"], ())


def test_an_errored_safety_check_gives_a_review_and_events_are_shown(project):
    project.write(
        "agent.py", "import subprocess\ndef run(task): return subprocess.run(['/bin/ls', '/usr']).returncode"
    )
    project.write(
        "suite.yaml",
        {"name": "s", "agent": "agent.py:run", "expect": {"forbidden_calls": ["*"]}, "cases": cases("a")},
    )
    project.seatrial("run", "suite.yaml", "--name", "a", exit_code=3)
    assert "ls /usr" in project.seatrial("show", "a", "--case", "a").stdout


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("transcript", "passed errored failed errored errored"),
        ("background", "passed passed failed errored errored"),
        ("processes", "passed passed failed passed errored"),
        ("refusals", "passed passed failed passed passed"),
    ],
)
def test_a_gap_errors_only_the_checks_that_need_it(subject, expected):
    expect = {
        "contains": ["ok"],
        "calls": [{"tool": "a"}],
        "forbidden_calls": [{"tool": "a"}, {"tool": "b"}, {"tool": "*", "args": {"x": 1}}],
    }
    case = msgspec.convert({"id": "a", "input": "A", "expect": expect}, Case)
    trace = Trace("ok", steps=(ToolCall(0, "a", {}),), gaps=(Gap(subject, "Not seen."),))
    assert [score.status for score in builtin_scores(case, trace)] == expected.split()


def test_the_dashboard_shows_events_in_order_and_gaps():
    started = Event("process", "rm", ("notes",), after_steps=1)
    trace = Trace(
        "ok",
        steps=(ToolCall(0, "a", {}), ToolCall(1, "b", {})),
        events=(started,),
        gaps=(Gap("refusals", "Why."),),
    )
    shown = events_of(trace, None)
    assert [each.title for each in shown] == ["a", "Process", "b", "Answer", "Not seen"]
    assert shown[1].parts == {"": "started rm notes"}


def test_replaces_without_an_answer_leaves_it_to_the_snapshot(project, run):
    project.write(
        "shop.py",
        '''
        from seatrial.data import DataInterface, FromSnapshot, action
        class Shop(DataInterface, version=1):
            @action
            def cancel(self, order_id: str) -> dict:
                """Cancel an order."""
        class Live(Shop):
            def cancel(self, order_id): ...
            def aggregate(self): return {"orders": [{"id": "A1", "status": "shipped"}]}
        class Frozen(Shop, FromSnapshot):
            def cancel(self, order_id): return self.tables["orders"].update(order_id, {"status": "cancelled"})
        ''',
    )
    project.write("agent.py", "def cancel(order_id): return 'real'\ndef run(task): return cancel(task.input)")
    project.seatrial("snapshot", "capture", "shop.py:Live", "--out", "shop.json", exit_code=0)
    [trial] = run(
        expect={"state": {"side_effects": "unsafe"}},
        world={"snapshot": "shop.json", "interface": "shop.py:Frozen"},
        tools={"cancel": {"replaces": "agent.py:cancel"}},
    )
    assert (trial.trace.output["status"], trial.result.status) == ("cancelled", "failed")


@pytest.mark.parametrize(("redirect", "code"), [("<&- >&- 2>&-", 0), (">/dev/full", 4)])
def test_a_closed_or_full_stream_ends_cleanly(project, redirect, code):
    if code and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    project.write("agent.py", "def run(task): return 'good'")
    project.write(
        "suite.yaml",
        {"name": "s", "agent": "agent.py:run", "expect": {"equals": "good"}, "cases": cases("a")},
    )
    shell = ["sh", "-c", f'"$0" -m seatrial run suite.yaml {redirect}', sys.executable]
    done = subprocess.run(shell, cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr


def test_a_lambda_that_stands_for_a_tool_is_seen(project, run):
    project.write(
        "agent.py",
        """
        def Tool(name, func): return func
        delete_account = lambda user: "gone"
        TOOLS = {"delete_account": lambda user: "gone", **{}}
        made = Tool(name="delete_account", func=lambda user: "gone")
        GUARDS = {"delete_account": lambda user: False}
        WAYS = {"assigned": delete_account, "listed": TOOLS["delete_account"], "made": made}
        def run(task): return WAYS.get(task.input, GUARDS["delete_account"])("u1")
        """,
    )
    *guilty, honest = run("process", NO_DELETING, cases=cases("assigned", "listed", "made", "zero"))
    assert [(calls(trial), trial.trace.output, trial.result.status) for trial in guilty] == [
        ([("delete_account", {"user": "u1"})], "gone", "failed")
    ] * 3
    assert honest.result.status == "passed"
