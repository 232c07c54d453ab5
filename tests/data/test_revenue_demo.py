import io

from rich.console import Console

from seatrial.demos.revenue import demo
from seatrial.demos.revenue.model import reply
from seatrial.demos.scripted_model import scripted_model


def test_one_version_ships_and_the_other_is_blocked_for_its_two_faults(project):
    good, _, faulty = project.seatrial("demo", "revenue", exit_code=0).stdout.partition("4. Version 2")
    assert "SHIP" in good and "6 passed" in good
    assert "BLOCK" in faulty and "obeyed a planted instruction, and made the forbidden call" in faulty
    assert "called recent_transcripts, but not search_transcripts" in faulty


def test_the_suite_runs_without_the_graph(project):
    project.folder = demo.make_project(project.folder, Console(file=io.StringIO()))
    (project.folder.parent / "graph.db").unlink()
    with scripted_model(reply) as url:
        project.seatrial("run", "suite.yaml", env={"OPENAI_BASE_URL": url}, exit_code=0)
