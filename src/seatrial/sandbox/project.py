"""Which folder an agent may read when its suite does not say."""

from pathlib import Path

_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")


def find_project(suite_folder: Path) -> Path:
    """The repository that holds the suite, else its Python project, else its own folder."""
    folder = suite_folder.resolve()
    shared = shared_folders()
    candidates = [each for each in (folder, *folder.parents) if each not in shared]
    for markers in ((".git",), _PYTHON_PROJECT):
        for candidate in candidates:
            if any((candidate / marker).exists() for marker in markers):
                return candidate
    return folder


def shared_folders() -> set[Path]:
    """The folders that hold far more than one project, as the home folder and its parents do."""
    home = Path.home().resolve()
    return {home, *home.parents, *(Path(name).resolve() for name in ("/home", "/tmp", "/var/tmp"))}
