"""Seatrial installed apart from the agent's project, as pipx, `uv tool` and the Action install it."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.environments import install_seatrial, make_environment

AGENT = """
    import subprocess, sys
    from datetime import date

    import shoplib


    def run(task):
        try:
            import sqlalchemy as ours
        except ImportError:
            ours = None
        child = subprocess.check_output(["python", "-c", "import shoplib; print(shoplib.VERSION)"], text=True)
        return [shoplib.VERSION, child.strip(), bool(ours), sys.version_info[:2], str(date.today())]
"""
TOOL_RECORDS = {
    "uv-receipt.toml": '[tool]\nrequirements = [{ name = "seatrial" }]',
    "pipx_metadata.json": '{"injected_packages": {}}',
}


@pytest.fixture
def installed(project, tmp_path_factory, monkeypatch):
    """Returns the folder of a separate environment, whose Seatrial `project` then runs."""
    folder = tmp_path_factory.mktemp("tool")
    install_seatrial(folder)
    monkeypatch.setattr(project, "command", lambda *args: [folder / "bin/python", "-m", "seatrial", *args])
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    project.write("agent.py", AGENT)
    project.write(
        "scorers.py", "import shoplib\ndef same(case, trace): return trace.output[0] == shoplib.VERSION"
    )
    case = {"id": "a", "input": "?", "expect": {"scorers": ["scorers.py:same"]}}
    project.write("suite.yaml", {"name": "shop", "agent": "agent.py:run", "cases": [case]})
    return folder


def output(project, *options, **variables):
    run = project.json("run", "suite.yaml", *options, exit_code=0, env=variables)["run"]
    return run, project.trials(run)[0]["output"]


@pytest.mark.parametrize("record", TOOL_RECORDS)
def test_a_tool_runs_the_agent_and_its_scorers_with_the_projects_packages(project, installed, record):
    (installed / record).write_text(TOOL_RECORDS[record])
    make_environment(project.folder / ".venv", shoplib="VERSION = '1.0'")
    suite = json.loads((project.folder / "suite.yaml").read_text())
    project.write("suite.yaml", suite | {"now": "2020-02-03T00:00:00Z"})
    assert output(project)[1] == ["1.0", "1.0", False, list(sys.version_info[:2]), "2020-02-03"]


@pytest.mark.needs("/usr/bin/python3", "landlock")
def test_another_python_outside_the_project_is_part_of_the_agents_identity(
    project, installed, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    packages = make_environment(elsewhere, "/usr/bin/python3", shoplib="VERSION = '1.0'")
    (installed / "pipx_metadata.json").write_text(TOOL_RECORDS["pipx_metadata.json"])
    make_environment(project.folder / ".venv", shoplib="VERSION = 'not active'")
    _, seen = output(project, "--incremental", VIRTUAL_ENV=str(elsewhere))
    assert (seen[0], f"python{seen[3][0]}.{seen[3][1]}") == ("1.0", packages.parent.name)
    (packages / "shoplib.py").write_text("VERSION = '2.00'")
    assert output(project, "--incremental", VIRTUAL_ENV=str(elsewhere))[1][0] == "2.00"
    assert output(project, "--sandbox", "landlock", SEATRIAL_PYTHON=str(elsewhere))[1][0] == "2.00"


def test_packages_that_were_added_beside_seatrial_are_still_used(project, installed):
    (installed / "pipx_metadata.json").write_text('{"injected_packages": {"shoplib": {}}}')
    make_environment(project.folder / ".venv", shoplib="VERSION = 'of the project'")
    said = project.seatrial("run", "suite.yaml", exit_code=2).stderr
    assert "SEATRIAL_PYTHON=project" in said
    assert output(project, SEATRIAL_PYTHON="project")[1][0] == "of the project"


def test_a_python_that_cannot_start_is_named(project, installed):
    (installed / "pipx_metadata.json").write_text(TOOL_RECORDS["pipx_metadata.json"])
    make_environment(project.folder / ".venv")
    python = Path(project.folder, ".venv/bin/python")
    python.unlink()
    os.symlink("/gone/python", python)
    assert f"{python}, does not start" in " ".join(
        project.seatrial("run", "suite.yaml", exit_code=2).stderr.split()
    )
    said = project.seatrial("run", "suite.yaml", exit_code=2, env={"SEATRIAL_PYTHON": "nowhere"}).stderr
    assert "SEATRIAL_PYTHON is 'nowhere'" in said
