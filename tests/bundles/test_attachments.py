import pytest

from seatrial import InputError


@pytest.mark.needs("namespace")
def test_attachments_go_to_a_worker_from_inside_the_project_only(project, git, worker, tmp_path_factory):
    def suite(file):
        case = {"id": "a", "input": "x", "attachments": [file], "expect": {"equals": "%PDF-1.4"}}
        return project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": [case]})

    project.write("agent.py", "def run(task):\n    return task.attachments[0].content.decode()\n")
    project.write(".gitignore", "*.pdf\n")
    project.write("scans/bill.pdf", "%PDF-1.4")
    assert worker.run(suite("scans/bill.pdf"))["a"].result.status == "passed"

    (outside := tmp_path_factory.mktemp("outside") / "bill.pdf").write_text("%PDF-1.4")
    with pytest.raises(InputError, match="outside the project"):
        worker.open(suite(str(outside)))
