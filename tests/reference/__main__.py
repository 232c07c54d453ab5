"""Writes the generated pages of docs/reference: `python -m tests.reference`."""

from pathlib import Path

from tests.reference import cli, python, suite

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {"cli.md": cli.page, "python.md": python.page, "suite.md": suite.page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (FOLDER / name).write_text(page())
