"""Runs the real command in a fork of a process that has imported it, which saves most of a short command's time.

The README's examples and the tests that use `Project.command` start it afresh.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from tests.warm.client import ask

HERE = Path(__file__).parent
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "LD_")
SCRIPT = """#!/bin/sh
case "$1" in serve | stack | worker) exec '{python}' -P -m seatrial "$@" ;; esac
exec '{python}' -IS '{client}' '{address}' "$@"
"""
"""Commands that stay up are sent signals, so they start afresh."""


def start_variables(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


USUAL = start_variables(os.environ)


@cache
def folder():
    """Start the server. Return a folder with its socket and a `seatrial` that uses it, for the PATH."""
    made = Path(mkdtemp(prefix="warm-"))
    script = SCRIPT.format(python=sys.executable, client=HERE / "client.py", address=made / "socket")
    (made / "seatrial").write_text(script)
    (made / "seatrial").chmod(0o755)
    with socket.create_server(str(made / "socket"), family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", HERE / "server.py", str(listener.fileno())]
        # Python notes at its start whether a stream can seek, and the clients' streams may be unable to.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=made, **pipes)
    atexit.register(shutil.rmtree, made)
    atexit.register(server.communicate)
    return made


def run(command, cwd, env):
    """As `subprocess.run`, for a command that starts with `python -m seatrial`."""
    if command[0] != sys.executable or not start_variables(env) == start_variables(os.environ) == USUAL:
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        streams = [0, out.fileno(), errors.fileno()]
        exit_code = ask(str(folder() / "socket"), streams, command[3:], cwd, env)
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, exit_code, out.read(), errors.read())
