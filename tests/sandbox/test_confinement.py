import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

import seatrial
from seatrial.core.errors import InputError
from seatrial.files.project import find_project
from seatrial.sandbox import forking
from tests.needs import need
from tests.sandbox import probe
from tests.sandbox.helper import copy_agent, started

NOBODY = 65534
FORBID_NAMESPACES = [
    "unshare",
    "-Ur",
    "sh",
    "-c",
    'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"',
    "sh",
]
"""Runs a command in a user namespace of its own, in which no further one may be made."""


@pytest.fixture(scope="module")
def installed():
    """A copy of the package that any user can read."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for package in (seatrial, msgspec):
            shutil.copytree(Path(package.__file__).parent, Path(folder, package.__name__))
        shutil.copy(probe.__file__, folder)
        yield folder


def run_probe(installed, kind, as_other=False, before=()):
    python, options = os.path.realpath(sys.executable), {}
    if as_other and os.getuid() == 0:
        options = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        if not all(folder.stat().st_mode & 1 for folder in Path(python).parents):
            need(python := f"/usr/bin/python3.{sys.version_info.minor}")
    env = {"PYTHONPATH": installed, "PATH": os.defpath, "PROBE": "1"}
    command = [*before, python, "probe.py", kind]
    return json.loads(subprocess.check_output(command, cwd=installed, env=env, **options))


def reached(report):
    return {name for name, worked in report["reached"].items() if worked}


@pytest.mark.parametrize("as_other", [False, True])
@pytest.mark.parametrize("kind", ["namespace", "landlock"])
def test_an_agent_reaches_its_project_and_scratch_space_only(installed, kind, as_other):
    report = run_probe(installed, kind, as_other)
    assert reached(report) == {*probe.VISIBLE, "scratch"}
    assert report["user"] != 0 or not as_other


def test_the_probe_reaches_everything_when_nothing_confines_it(installed):
    report = run_probe(installed, "process")
    assert reached(report) == set(report["reached"])


@pytest.mark.needs("unshare", "namespace", "landlock")
def test_landlock_is_chosen_where_user_namespaces_are_forbidden(installed):
    report = run_probe(installed, "default", before=FORBID_NAMESPACES)
    assert (report["kind"], reached(report)) == ("landlock", {*probe.VISIBLE, "scratch"})


async def test_a_host_that_cannot_confine_stops_and_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(forking, "ON_LINUX", False)
    with pytest.raises(InputError, match="--sandbox process"):
        async with started(tmp_path):
            pass


@pytest.mark.parametrize("kind", ["namespace", "landlock"])
async def test_a_suite_in_the_home_folder_shows_only_code(project, monkeypatch, kind):
    monkeypatch.setenv("HOME", str(project.folder))
    copy_agent(project.folder)
    for name in ("package/__init__.py", "package/prompt.txt", "package/.env", "taxes.txt", "papers/will.txt"):
        project.write(name, "content")
    async with started(project.folder, kind=kind) as box:
        assert await box.answer("read", context={"path": "package/prompt.txt"}) == "content"
        for path in ("package/.env", "taxes.txt", "papers/will.txt"):
            assert (await box.run("read", context={"path": path})).ending == "crashed"
        assert "only the Python code" in box.sandbox.notes[0]


@pytest.mark.needs("namespace")
async def test_not_even_the_import_can_make_the_project_writable(project):
    project.write("data/orders.txt", "A1")
    project.write(
        "agent.py",
        """
        import ctypes, errno, os
        libc, REMOUNT_BIND = ctypes.CDLL(None, use_errno=True), 0x1022
        libc.mount(None, b"data", None, REMOUNT_BIND, None)
        found = [errno.errorcode[ctypes.get_errno()], os.access("data/orders.txt", os.W_OK)]
        def run(task): return found
        """,
    )
    async with started(project.folder, kind="namespace") as box:
        assert await box.answer() == ["EPERM", False]


async def test_a_virtual_environment_named_like_a_secret_is_shown(project):
    copy_agent(project.folder)
    project.write(".env/pyvenv.cfg", "content")
    async with started(project.folder) as box:
        assert await box.answer("read", context={"path": ".env/pyvenv.cfg"}) == "content"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["repo/.git", "repo/app/pyproject.toml"], "repo"),
        (["repo/app/pyproject.toml"], "repo/app"),
        ([".git/HEAD", "pyproject.toml"], "repo/app/evals"),
    ],
)
def test_the_project_is_never_the_home_folder_above_it(project, monkeypatch, files, expected):
    monkeypatch.setenv("HOME", str(project.folder))
    for name in files:
        project.write(name, "")
    assert find_project(project.folder / "repo/app/evals") == project.folder / expected


@pytest.mark.needs("namespace", "landlock", "podman", "container")
def test_doctor_tries_each_sandbox(project):
    report = project.json("doctor", exit_code=0)
    assert report["default"] == "namespace"
    assert [each["kind"] for each in report["sandboxes"] if each["works"]] == [
        *["namespace", "landlock", "process", "container"]
    ]


@pytest.mark.needs("unshare", "namespace", "landlock")
def test_doctor_names_the_fix(project):
    env = os.environ | {"SEATRIAL_CONTAINER_ENGINE": "no-such-engine"}
    printed = subprocess.check_output([*FORBID_NAMESPACES, *project.command("doctor")], env=env, text=True)
    assert "sudo sysctl -w user.max_user_namespaces=" in printed
    assert "landlock   default" in printed
    assert "'no-such-engine', which is not on the PATH" in printed
