"""Write a run's reports for CI."""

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
    address = os.environ.get("SEATRIAL_URL", "").strip().rstrip("/")
    if address and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", address):
        raise InputError(
            "SEATRIAL_URL must be an address such as https://seatrial.example.com, with no login."
        )
    return Dashboard(address) if address else None


def clear_reports(paths: Mapping[str, str]) -> None:
    """Find a bad path before the run is paid for, and leave no earlier run's report to pass for this one's."""
    dashboard()
    for kind, path in paths.items():
        if Path(path).suffix.lower() not in _SUFFIXES[kind]:
            raise InputError(f"--{kind} would replace {path!r}. Name a {_SUFFIXES[kind][0]} file.")
        with replacing(Path(path)):
            pass
        os.remove(path)


def write_reports(evaluation: Evaluation, paths: Mapping[str, str]) -> None:
    """`paths` gives the file for each of `junit`, `markdown` and `html` that is wanted."""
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
    from seatrial.report.html import html_report

    return html_report
