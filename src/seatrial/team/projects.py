"""Tell whether a path that a run stored belongs to a submitted project."""

from seatrial.files.project import enclosing_bundle
from seatrial.runner.project import LocalProject, ProjectSource


def project_at(path: str) -> ProjectSource:
    """Return the project that holds `path`. A stored run has only its path to show that it was submitted."""
    if bundle := enclosing_bundle(path):
        from seatrial.team.bundles.project import SubmittedProject
        from seatrial.team.bundles.unpacking import PROJECT

        return SubmittedProject(bundle / PROJECT)
    return LocalProject(path)
