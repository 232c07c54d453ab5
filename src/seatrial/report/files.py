"""Write a run's reports to files, for CI."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.files.output import replacing
from seatrial.report.links import Dashboard

# GitHub names a step's summary without a suffix.
_SUFFIXES = {"junit": (".xml",), "markdown": (".md", ""), "html": (".html", ".htm")}


def dashboard() -> Dashboard | None:
    """Return the dashboard that `SEATRIAL_URL` names, if it is set."""
    address = os.environ.get("SEATRIAL_URL", "").strip().rstrip("/")
    if address and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", address):
        raise InputError(
            "SEATRIAL_URL must be an address such as https://seatrial.example.com, with no login."
        )
    return Dashboard(address) if address else None


def clear_reports(paths: Mapping[str, str]) -> None:
    """Check that the reports can be written, and delete any earlier ones.

    A bad path then fails before the run is paid for, and an old report cannot pass for this run's.
    """
    dashboard()
    for kind, path in paths.items():
        if Path(path).suffix.lower() not in _SUFFIXES[kind]:
            raise InputError(f"--{kind} would replace {path!r}. Name a {_SUFFIXES[kind][0]} file.")
        with replacing(Path(path)):
            pass
        os.remove(path)


def write_reports(evaluation: Evaluation, paths: Mapping[str, str]) -> None:
    """Write the reports. `paths` maps each wanted kind (`junit`, `markdown`, `html`) to its file."""
    for kind, path in paths.items():
        with replacing(Path(path)) as file:
            file.write(_renderer(kind)(evaluation, dashboard()).encode())


def _renderer(kind: str) -> Callable[[Evaluation, Dashboard | None], str]:
    if kind == "junit":
        from seatrial.report.junit import junit_report

        return junit_report
    if kind == "markdown":
        from seatrial.report.markdown import markdown_report

        return markdown_report
    return _html_with_traces


def _html_with_traces(evaluation: Evaluation, dashboard: Dashboard | None) -> str:
    from seatrial.report.html import html_report
    from seatrial.store.store import open_store

    with open_store() as store:
        return html_report(evaluation, dashboard, store)
