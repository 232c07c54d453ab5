"""usage: server.py DESCRIPTOR. Forks the command for each client of that socket, until standard input closes."""

import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys

from genai_prices.data_snapshot import get_snapshot

from seatrial.cli import main

OURS = """
    cli.run cli.show cli.baseline cli.gate runner.run runner.pool sandbox.forking store.store verdict.evaluate
    analysis.planner history.results providers.transport files.yaml_text suites.index report.progress
    report.evaluation report.terminal
"""
OTHERS = ("sqlalchemy.dialects.sqlite", "uvloop", "jinja2")


def next_client(listener):
    """Return only in a fork of the server."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while select.select([listener, 0], [], [])[0] == [listener]:
        client = listener.accept()[0]
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return client
        client.close()
    os._exit(0)


def become_command(client):
    if child := os.fork():
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    for target, stream in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(stream, target)
        os.close(stream)
    with client, client.makefile("rb") as request:
        sys.argv[1:], cwd, env = marshal.loads(request.read())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)


if __name__ == "__main__":
    for name in (*(f"seatrial.{each}" for each in OURS.split()), *OTHERS):
        importlib.import_module(name)
    get_snapshot()
    gc.freeze()
    sys.argv[0] = os.path.join(os.path.dirname(sys.executable), "seatrial")
    become_command(next_client(socket.socket(fileno=int(sys.argv[1]))))
    main(prog_name="seatrial")
