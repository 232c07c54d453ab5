"""Tab, pressed in a real bash."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import need

# Ctrl-A, so that the completed line is printed and not run.
PRINT_THE_LINE = "\x01printf '<%s>' \x05; echo DONE$?\n"


@pytest.fixture
def complete(project):
    need("bash")
    ours, theirs = pty.openpty()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.Popen(
        ["bash", "--norc", "--noprofile", "-i"],
        cwd=project.folder,
        env=os.environ | {"PATH": path, "TERM": "dumb", "INPUTRC": os.devnull, "HISTFILE": os.devnull},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )

    def until(mark):
        shown = b""
        while mark not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        return shown.decode()

    def press_tab(typed):
        os.write(ours, f"{typed}\t{PRINT_THE_LINE}".encode())
        shown = until(b"DONE0")
        return shown[shown.rindex("<seatrial>") + 1 : shown.rindex(">DONE0")].split("><")[-1]

    os.write(ours, b'eval "$(seatrial completion bash)"; PS1=READY$?\n')
    until(b"READY0")
    yield press_tab
    shell.kill()
    shell.wait()
    os.close(ours)
    os.close(theirs)


def test_tab_completes_commands_options_files_and_labels(project, complete):
    project.write("results.csv", "case,passed\na,true\n")
    for label in ("nightly", "no$(touch x)"):
        project.seatrial("import", "results", "results.csv", "--suite", "s", "--name", label, exit_code=0)
    assert complete("seatrial leader") == "leaderboard"
    assert complete("seatrial run suite.yaml --fai") == "--failed"
    assert complete("seatrial check resu") == "results.csv"
    assert complete("seatrial baseline promote n") == "nightly"
    assert complete("seatrial gate nightly --baseline resu") == "results.csv"


def test_completing_makes_no_store(project, monkeypatch, request):
    monkeypatch.delenv("SEATRIAL_STORE")
    assert request.getfixturevalue("complete")("seatrial show v") == "v"
    assert list(project.folder.iterdir()) == []
