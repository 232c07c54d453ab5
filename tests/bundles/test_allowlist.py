from pathlib import Path

import pytest

from seatrial.authoring.datasets import Publication, publish
from seatrial.core.agent import Agent
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.files.code import load_object
from seatrial.runner.options import RunOptions
from seatrial.suites.case_files import matching_files
from seatrial.team.bundles.allowlist import Allowlist, require_image
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from tests.bundles.helper import send_unchecked, write_suite
from tests.gateway.provider import KEY, ScriptedProvider
from tests.sandbox.conftest import image  # noqa: F401

OUTSIDE, REFUSED = "lies outside the project", "A worker refuses this"


@pytest.fixture
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (folder / "cases.yaml").write_text("[{id: canary, input: canary, expect: {equals: canary}}]")
    return folder


def one_case(**keys):
    return {"cases": [{"id": "a", "input": "b", "expect": {"equals": "b"}} | keys]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sandbox": "process"}, "never 'process'"),
        ({"sandbox": "landlock"}, "never 'landlock'"),
        ({"sandbox": "os:abort"}, "never 'os:abort'"),
        ({"project": "OUT"}, OUTSIDE),
        ({"hide": ["OUT"]}, OUTSIDE),
        ({"cases": ["OUT/cases.yaml"]}, OUTSIDE),
        ({"cases": ["../*/*.yaml"]}, OUTSIDE),
        ({"cases": ["*/../../*.yaml"]}, OUTSIDE),
        ({"paraphrases": "../more.jsonl"}, OUTSIDE),
        ({"world": "../snapshot.json"}, OUTSIDE),
        (one_case(world={"tables": {"t": "OUT/cases.yaml"}}), OUTSIDE),
        (one_case(tools={"t": {"function": "../tools.py:f"}}), OUTSIDE),
        ({"expect": {"scorers": ["OUT/scorers.py:f"]}}, OUTSIDE),
        ({"tools": {"t": {"function": "os:getcwd"}}}, f"{OUTSIDE}|no module 'os'"),
        ({"agent": "../agent.py:run"}, OUTSIDE),
        ({"agent": "OUT/cases.yaml:run"}, OUTSIDE),
        ({"agent": "../agent.mjs:run"}, OUTSIDE),
        ({"agent": {"url": "http://127.0.0.1:PORT/"}}, REFUSED),
        ({"agent": {"python": "agent.py:run", "lock": "../requirements.txt"}}, OUTSIDE),
        ({"agent": {"model": "openai:m", "system_file": "../prompt.txt"}}, OUTSIDE),
        ({"agent": {"image": "i", "mounts": {"/data": "OUT"}}}, OUTSIDE),
        ({"agent": {"image": "i", "mounts": {"/data": "~"}}}, OUTSIDE),
        ({"tools": {"t": {"route": "GET $A/b", "forward_to": "http://127.0.0.1:PORT"}}}, REFUSED),
        (one_case(tools={"t": {"connect_to": "127.0.0.1:PORT"}}), REFUSED),
        ({"providers": {"acme": {"api": "acme.py:Acme"}}}, "outside the sandbox"),
        ({"providers": {"openai": {"hosted_tools": ["file_search"]}}}, REFUSED),
        ({"embeddings": "local:some/model"}, "does not download"),
        ({"env": {"A=B": "c"}}, "not the name of a variable"),
    ],
)
def test_sender_and_worker_both_refuse(project, store, outside, closed_port, keys, message):
    path = write_suite(project, **keys)
    path.write_text(path.read_text().replace("OUT", str(outside)).replace("PORT", str(closed_port)))
    with pytest.raises(InputError, match=message):
        pack(path)
    with pytest.raises(InputError, match=message) as refusal:
        open_bundle(store, send_unchecked(project, store), RunOptions())
    assert refusal.value.problems[0].file == "suite.yaml"


def test_an_env_file_is_never_read_by_a_worker(project, store, outside):
    write_suite(project, env_file=str(outside / "cases.yaml"))
    with pytest.raises(InputError, match="never sent"):
        open_bundle(store, send_unchecked(project, store), RunOptions())


def test_a_link_out_of_the_project_is_refused(project, outside):
    (project.folder / "cases.yaml").symlink_to(outside / "cases.yaml")
    with pytest.raises(InputError, match=OUTSIDE):
        pack(write_suite(project, cases=["*ses.yaml"]))


def test_options_are_vetted_too(project, store, outside, closed_port):
    digest = pack(write_suite(project))[0].send(store.artifacts)
    file = str(outside / "cases.yaml")
    elsewhere = Agent(f"{outside}/agent.py:run")
    refused = dict.fromkeys(("record", "replay", "policy", "baseline"), file)
    refused |= {"sandbox": "process", "baseline_ref": "HEAD", "agent": elsewhere, "baseline_agent": elsewhere}
    running = Agent(url=f"http://127.0.0.1:{closed_port}/")
    for name, value in (*refused.items(), ("agent", running), ("baseline_agent", running)):
        with pytest.raises(InputError, match=f"^{name}"):
            open_bundle(store, digest, RunOptions(**{name: value}))


def test_a_key_added_later_is_refused(tmp_path):
    later = type(Agent)("Agent", (Agent,), {"__annotations__": {"plugin": str}, "plugin": ""})
    allowlist = Allowlist(tmp_path, tmp_path, submitted=True)
    allowlist.require(later("agent.py:run"))
    with pytest.raises(InputError, match=f"plugin: {REFUSED}"):
        allowlist.require(later("agent.py:run", plugin="x"))


def test_opening_runs_no_submitted_code(project, worker, outside, git):
    marks = f"open({str(outside / 'ran')!r}, 'w')\n"
    for name in ("pkg/__init__.py", "pkg/scorers.py", "tools.py"):
        project.write(name, marks)
    keys = {"expect": {"scorers": ["pkg.scorers:f"]}, "tools": {"t": {"function": "tools.py:f"}}}
    (opened,) = worker.open(write_suite(project, marks, **keys))
    folder = Path(opened.suite.source.folder)
    assert opened.host.project.load_suite(opened.suite.source.path, worker.store) == opened.suite
    with pytest.raises(InputError, match="only runs in a sandbox"):
        load_object("tools.py:f", folder)
    assert matching_files(f"{outside}/*.yaml", folder, folder) == []
    assert not (outside / "ran").exists()


def test_datasets_are_the_senders_teams(project, store):
    ours, theirs = store, store.of_team("other")
    publish(ours, Publication("refunds"), [Case("a", "b", Expect(equals="b"))], "test")
    packed, options = pack(write_suite(project, cases=[{"dataset": "refunds@1"}]))
    assert open_bundle(ours, packed.send(ours.artifacts), options)[0].suite.cases[0].id == "a"
    with pytest.raises(InputError, match="no dataset 'refunds'"):
        open_bundle(theirs, packed.send(theirs.artifacts), options)


def test_the_suites_variables_do_not_steer_the_workers_key(project, worker, monkeypatch):
    with ScriptedProvider() as own, ScriptedProvider() as senders:
        monkeypatch.delenv("OPENAI_BASE_URL")
        monkeypatch.setenv("OPENAI_API_BASE", f"{own.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        env = {"OPENAI_BASE_URL": f"{senders.url}/v1", "http_proxy": senders.url}
        path = write_suite(project, env=env)
        assert worker.run(path, agent=Agent(model="openai:scripted"))["one"].trace.output == "Hello."
    assert (len(own.requests), len(senders.requests)) == (1, 0)


def test_an_agents_settings_show_it_nothing_outside(project, worker, outside):
    secret = outside / "cases.yaml"
    (outside / "bin").mkdir()
    (outside / "bin" / "tool").write_text("#!/bin/sh\n")
    project.write("look.sh", f'#!/bin/sh\ncat data.txt "$1" {outside}/bin/tool 2>/dev/null; true').chmod(
        0o755
    )
    project.write("data.txt", "own")
    env = {"PYTHONPATH": str(outside), "PATH": f"{outside}/bin:/usr/bin:/bin"}
    path = write_suite(project, env=env)
    agent = Agent(command=("./look.sh", str(secret)))
    assert worker.run(path, agent=agent)["one"].trace.output == "own"


def test_an_image_must_be_on_the_operators_list(project, worker, monkeypatch, image):  # noqa: F811
    project.write("data/orders.csv", "A1")
    case = {"id": "one", "input": "read", "context": {"path": "/data/orders.csv"}, "expect": {"equals": "A1"}}
    path = write_suite(project, cases=[case])
    agent = Agent(image=image, mounts={"/data": "data"})
    with pytest.raises(InputError, match="SEATRIAL_IMAGES"):
        worker.run(path, agent=agent)
    monkeypatch.setenv("SEATRIAL_IMAGES", "localhost/seatrial-test, registry.example.com/agents/")
    assert worker.run(path, agent=agent)["one"].result.status == "passed"
    require_image("registry.example.com/agents/support:1.4")
    for name in ("registry.example.com/agents-two/a", "registry.example.com/agents/../b", "dir:/some/folder"):
        with pytest.raises(InputError):
            require_image(name)
