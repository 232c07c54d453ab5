"""The examples in the release's docs still run, with the same exit codes."""

import subprocess

import pytest

from tests.released.helper import RELEASE
from tests.test_docs import BLOCK, ROOT, run_examples, with_needs


def git(*args):
    return subprocess.run(["git", *args], cwd=ROOT, check=True, capture_output=True, encoding="utf-8").stdout


def released_pages():
    try:
        names = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").splitlines()
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"needs git, and commit {RELEASE} in this clone: git fetch --unshallow"
        return [pytest.param("", marks=pytest.mark.skip(reason=reason), id="no-history")]
    pages = {name: git("show", f"{RELEASE}:{name}") for name in names if name.endswith(".md")}
    return [
        with_needs(text, text, name)
        for name, text in pages.items()
        if any(kind in ("console", "python") for kind, _, _ in BLOCK.findall(text))
    ]


@pytest.mark.parametrize("text", released_pages())
def test_released_examples_run(text, tmp_path):
    run_examples(text, tmp_path)
