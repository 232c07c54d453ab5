"""Runs the examples of each page, in order, in one scratch folder a page.

A block titled with a file name is written to that file. The `$ ` lines of a `console` block are run, and must
exit 0 unless they end in `# exit N`. An untitled `python` block is run as a script.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def runnable(page):
    return any(kind in ("console", "python") for kind, _, _ in BLOCK.findall(page.read_text()))


def run(command, folder, exit_code=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name != "SEATRIAL_STORE"}
    done = subprocess.run(
        command, cwd=folder, env=environment | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == exit_code, f"{command[-1]}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, project):
    for kind, title, body in BLOCK.findall(page.read_text()):
        if title:
            project.write(title, body)
        elif kind == "python":
            run([sys.executable, "-c", body], project.folder)
        elif kind == "console":
            for line in re.findall(r"^\$ ((?:.*\\\n)*.*)", body, re.MULTILINE):
                stated = re.search(r"# exit (\d+)", line)
                run(["bash", "-o", "pipefail", "-c", line], project.folder, int(stated[1]) if stated else 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
