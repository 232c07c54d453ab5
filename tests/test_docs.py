"""Runs the examples of each page, in order, in one scratch folder a page.

A block titled with a file name is written to that file. The `$ ` lines of a `console` block are run, and must
exit 0 unless they end in `# exit N`. An untitled `python` block is run as a script.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests import warm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def runnable(page):
    return any(kind in ("console", "python") for kind, _, _ in BLOCK.findall(page.read_text()))


def with_needs(page, text, name):
    """Mark a page with the programs, and the local embedding model, that its examples use."""
    blocks = BLOCK.findall(text)
    commands = "".join(re.findall(r"^\$ .*\n", "".join(body for _, _, body in blocks), re.MULTILINE))
    files = "".join(body for _, title, body in blocks if title)
    names = {"bash", *re.findall(r"\b(curl|git|node|openssl|perl) ", commands)}
    if "similar_to" in files or re.search("seatrial (duplicates|similar)", commands):
        names.add("fastembed")
    return pytest.param(page, id=name, marks=pytest.mark.needs(*sorted(names)))


def run(command, folder, afresh, exit_code=0):
    first = [] if afresh else [str(warm.folder())]
    path = os.pathsep.join([*first, str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "SEATRIAL_STORE"}
    for role in ("AUTHOR", "COMMITTER"):  # A reader's git knows who they are.
        environment |= {f"GIT_{role}_NAME": "reader", f"GIT_{role}_EMAIL": "reader@example.com"}
    done = subprocess.run(
        command, cwd=folder, env=environment | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == exit_code, f"{command[-1]}\n{done.stdout}\n{done.stderr}"


def run_examples(text, folder, afresh=False):
    """Run the examples in one page's text, in order, in a folder."""
    for kind, title, body in BLOCK.findall(text):
        if title:
            (folder / title).parent.mkdir(parents=True, exist_ok=True)
            (folder / title).write_text(textwrap.dedent(body).lstrip("\n"))
        elif kind == "python":
            run([sys.executable, "-c", body], folder, afresh)
        elif kind == "console":
            for line in re.findall(r"^\$ ((?:.*\\\n)*.*)", body, re.MULTILINE):
                stated = re.search(r"# exit (\d+)", line)
                run(["bash", "-o", "pipefail", "-c", line], folder, afresh, int(stated[1]) if stated else 0)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives a page's headings. A repeated heading gets -1, -2 and so on."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{n}" if (n := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize(
    "page", [with_needs(page, page.read_text(), name_of(page)) for page in PAGES if runnable(page)]
)
def test_examples_run(page, project):
    run_examples(page.read_text(), project.folder, afresh=page == ROOT / "README.md")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [name for name in map(name_of, PAGES[1:]) if name not in readme] == []
