import os
import socket
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError
from seatrial.providers.loading import builtin_provider
from seatrial.runner.trial.private import PrivateRoot
from seatrial.sandbox.config import SandboxConfig
from tests.sandbox.helper import started


async def test_a_container_has_its_datasets_and_nothing_else(project, image):
    orders = project.write("data/orders.csv", "A1")
    login = builtin_provider("vertex", {}).agent_environment({})["GOOGLE_APPLICATION_CREDENTIALS"]
    env = {"LOGIN": login, "ORDERS": str(orders)}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with started(project.folder, Agent(image=image, mounts={"/data": "data"}), env=env) as box:
            assert "seatrial-placeholder-key" in str(await box.answer("read", context={"path": login}))
            assert await box.answer("read", context={"path": "/data/orders.csv"}) == "A1"
            assert "Read-only" in (await box.run("write", context={"path": "/data/orders.csv"})).detail
            assert "No such file" in (await box.run("read", context={"path": str(orders)})).detail
            assert await box.answer("connect", context={"port": listener.getsockname()[1]}) != "0"


async def test_an_image_without_a_shell_runs_cold(tmp_path, image_without_shell):
    async with started(tmp_path, Agent(image=image_without_shell)) as box:
        assert await box.answer("call_tool", context={"a": 1}) == '{"result": {"a": 1}}'
        assert "no /bin/sh" in box.sandbox.notes[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mounts": {"/data": "cases"}}, "would show .*golden.csv"),
        ({"mounts": {"/data": "settings"}}, r"would show .*\.env"),
        ({"mounts": {"/data": "absent"}}, "does not exist"),
        ({"command": ("no-such-program",)}, "has no program 'no-such-program'"),
    ],
)
async def test_a_bad_image_agent_is_refused(project, image, fields, message):
    project.write("settings/deep/.env", "")
    with pytest.raises(InputError, match=message):
        async with started(
            project.folder, Agent(image=image, **fields), hidden=(project.write("cases/golden.csv", ""),)
        ):
            pass


@pytest.mark.needs("podman", "container")
async def test_an_image_that_cannot_be_pulled_is_bad_input(tmp_path):
    async def not_found(request):
        return web.Response(status=404)

    async with RawTestServer(not_found) as registry:
        with pytest.raises(InputError, match="could not be pulled"):
            async with started(tmp_path, Agent(image=f"127.0.0.1:{registry.port}/absent")):
                pass


@pytest.mark.parametrize(
    ("agent", "asked"), [(Agent(image="any"), "process"), (Agent("a.py:run"), "container")]
)
async def test_images_and_containers_go_together(tmp_path, agent, asked):
    with pytest.raises(InputError, match="image"):
        async with started(tmp_path, agent, kind=asked):
            pass


@asynccontextmanager
async def with_workspace(folder, agent, **settings):
    root = PrivateRoot()
    folders = root.added_to(SandboxConfig(agent=agent, folder=folder, project=folder), "workspace").private
    try:
        async with started(folder, agent, private=folders, **settings) as box:
            yield box, box.slot.private / "workspace"
    finally:
        await root.close()


async def test_an_image_works_in_its_workspace_with_its_own_script(tmp_path, image):
    agent = Agent(image=image, command=(os.path.realpath(sys.executable), "-S", "agent.py"))
    async with with_workspace(tmp_path, agent) as (box, workspace):
        (workspace / "agent.py").write_text("the workspace's")
        assert await box.answer("read", context={"path": "agent.py"}, workspace=True) == "the workspace's"
        assert "Read-only" in (await box.run("write", context={"path": "made"})).detail
        await box.answer("write", context={"path": "made"}, workspace=True)
        assert (workspace / "made").exists()


async def test_an_image_without_a_shell_has_a_workspace_too(tmp_path, image_without_shell):
    async with with_workspace(tmp_path, Agent(image=image_without_shell)) as (box, workspace):
        await box.answer("write", context={"path": "made"}, workspace=True)
        assert (workspace / "made").exists()


async def test_an_image_runs_a_verifiers_command(tmp_path, image):
    async with with_workspace(tmp_path, Agent(image=image), runs_commands=True) as (box, workspace):
        script = 'echo "$0"; read none || echo b >&2; exit 125'
        done = await box.run(command=("sh", "-c", script, "it's $a\n"), workspace=True)
        assert (done.ending, done.exit_code, done.log) == ("completed", 125, "it's $a\n\nb\n")
        (workspace / "plain").write_text("")
        assert (await box.run(command=("./plain",), workspace=True)).ending == "platform"
