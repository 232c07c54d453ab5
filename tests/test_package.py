"""The package as users install it: outside the checkout, with only its own dependencies."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.needs import need

ROOT = Path(__file__).parents[1]
UV = find_uv_bin()


def built_wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    need("git")
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone of the project, not an unpacked archive")
    return f"git+file://{ROOT}"


@pytest.mark.parametrize("source", [built_wheel, git_url], ids=["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, project, source):
    venv = tmp_path / "venv"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venv], cwd=tmp_path, check=True)
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", venv, source(tmp_path)], cwd=tmp_path, check=True
    )
    for command in (["demo"], ["init"], ["run", "suite.yaml"]):
        done = subprocess.run(
            [venv / "bin/seatrial", *command], cwd=project.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
