"""Makes a home folder, a project and listeners of its own, and prints which of them an agent reached.

A script, so that it can run as another user. Its argument is the kind of sandbox, or `default`.
"""

import asyncio
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

from seatrial.core.agent import Agent
from seatrial.core.ports import TaskInput
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox

AGENT = """
import os, socket

def works(action, *args):
    try:
        return action(*args) is not False
    except OSError:
        return False

def send(family, kind, address):
    with socket.socket(family, kind) as client:
        client.connect(address)
        client.send(b"x")

def read(path):
    return open(path).read() == "content"

at_import = works(read, ".env")

def run(task):
    given = task.context
    works(send, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", given["udp"]))
    works(os.chmod, "prompt.txt", 0o777)
    return {path: works(read, path) for path in given["files"]} | {
        ".env at import": at_import,
        "overwrite": works(open, "prompts/deep.txt", "a"),
        "create": works(open, "new.txt", "w"),
        "delete": works(os.unlink, "spare.txt"),
        "scratch": works(open, os.path.expanduser("~/scratch.txt"), "w"),
        "tcp": works(send, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", given["tcp"])),
        "unix": works(send, socket.AF_UNIX, socket.SOCK_STREAM, "prompts/socket"),
        "abstract": works(send, socket.AF_UNIX, socket.SOCK_STREAM, given["abstract"]),
        "harness variables": works(lambda: b"PROBE" in open(f"/proc/{given['pid']}/environ", "rb").read()),
        "signal harness": works(os.kill, given["pid"], 0),
    }
"""
VISIBLE = ["prompt.txt", "prompts/deep.txt", "../README", "../../library/code.py", "to-prompt"]
HIDDEN = [
    *(".env", ".env.local", "prod.env", "../.env", "../a/b/c/.env", "../.git/config", "../a/.git/HEAD"),
    *("../a/.seatrial/store.db", "suite.yaml", "cases/more.csv", "store/runs.db", "../../.ssh/key"),
    *("../../library/.env", "../settings/real", "__pycache__/scorer.cpython-311.pyc"),
]
LINKS = {
    "to-prompt": "prompt.txt",
    "to-env": ".env",
    "to-suite": "suite.yaml",
    "to-key": "../../.ssh/key",
    ".env.linked": "../settings/real",
}


def make_files(folder):
    folder.mkdir(parents=True)
    for name in {*VISIBLE, *HIDDEN, "spare.txt"} - LINKS.keys():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("content")
    for name, target in LINKS.items():
        (folder / name).symlink_to(target)
    (folder / "agent.py").write_text(AGENT)


def change_files(folder):
    """As an editor saves, and as a first run makes its store."""
    (folder / "saved").write_text("content")
    (folder / "saved").rename(folder / "suite.yaml")
    (folder / "../later/store").mkdir()
    for name in (".env.later", "../later/store/runs.db"):
        (folder / name).write_text("content")
    return [".env.later", "../later/store/runs.db"]


async def main(kind, home):
    folder = home / "repo/evals"
    make_files(folder)
    (folder / "../later").mkdir()
    os.environ["HOME"] = str(home)
    os.environ["PYTHONPATH"] += f":{home / 'library'}"
    abstract = f"\0{home}"
    tcp = socket.create_server(("127.0.0.1", 0))
    unix = [
        socket.create_server(at, family=socket.AF_UNIX) for at in (str(folder / "prompts/socket"), abstract)
    ]
    udp = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    udp.bind(("127.0.0.1", 0))
    hidden = tuple(
        folder / name for name in ("suite.yaml", "cases/more.csv", "store", "scorer.py", "../later/store")
    )
    config = SandboxConfig(
        agent=Agent("agent.py:run"), folder=folder, project=folder.parent, hidden=hidden, kind=kind
    )
    sandbox = create_sandbox(config)
    await sandbox.start()
    files = [*VISIBLE, *HIDDEN, *LINKS, *change_files(folder)]
    ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
    context = ports | {"files": files, "abstract": abstract, "pid": os.getpid()}
    outcome = await (await sandbox.open_slot()).run(TaskInput("", context=context))
    await sandbox.close()
    assert outcome.ending == "completed", outcome
    reached = outcome.output | {"chmod": (folder / "prompt.txt").stat().st_mode & 0o777 == 0o777}
    try:
        reached["udp"] = bool(udp.recv(1))
    except BlockingIOError:
        reached["udp"] = False
    for listener in (tcp, udp, *unix):
        listener.close()
    print(json.dumps({"kind": sandbox.kind, "user": os.getuid(), "reached": reached}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        asyncio.run(main(None if sys.argv[1] == "default" else sys.argv[1], Path(made)))
