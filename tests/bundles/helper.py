from seatrial.team.bundles.contents import Contents
from seatrial.team.bundles.manifest import Manifest

ECHO = "def run(task):\n    return task.input\n"


def write_suite(project, agent=ECHO, /, **keys):
    project.write("agent.py", agent)
    cases = [{"id": "one", "input": "hello", "expect": {"equals": "hello"}}]
    return project.write("suite.yaml", {"name": "sent", "agent": "agent.py:run", "cases": cases} | keys)


def send_unchecked(project, store, suite="suite.yaml"):
    """As a client of someone's own making could."""
    contents = Contents()
    contents.add_folder(project.folder, project.folder)
    return contents.packed(Manifest(suite)).send(store.artifacts)


def files_in(folder):
    return {
        str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_symlink() or path.is_file()
    }
