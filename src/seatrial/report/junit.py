"""Render a run as JUnit XML: one test for the verdict, then one for each case."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seatrial.core.evaluation import Evaluation
from seatrial.report.by_case import CaseOutcome, case_outcomes
from seatrial.report.causes import MOST_CAUSES, causes_block
from seatrial.report.evaluation import verdict_block
from seatrial.report.format import printable
from seatrial.report.links import Dashboard

_TAGS = {"failed": "failure", "errored": "error"}
_MOST_DETAIL = 10 * 2**20
"""The total bytes of failure details. GitLab refuses a file of 30 MB."""
# XML cannot hold the first two. In a test's output, GitLab and Jenkins take the last for a file to attach.
_NOT_TEXT = re.compile(r"[\ufffe\uffff]|\[(?=\[ATTACHMENT\|)")


def junit_report(evaluation: Evaluation, dashboard: Dashboard | None = None) -> str:
    run, block = evaluation.run, verdict_block(evaluation)
    name, outcomes = _text(run.suite), case_outcomes(evaluation, dashboard)
    addresses = dashboard.of_evaluation(evaluation).values() if dashboard else ()
    causes = causes_block(run.id, evaluation.causes, MOST_CAUSES["html"])
    detail = "\n".join([block.as_text(), *causes.as_text(), *addresses])
    holds = block.verdict.word not in ("ship", "partial")
    verdict = CaseOutcome("failed" if holds else "passed", block.headline, detail)
    counts = Counter(each.status for each in (verdict, *outcomes.values()))
    totals = {
        "name": name,
        "tests": str(counts.total()),
        "failures": str(counts["failed"]),
        "errors": str(counts["errored"]),
        "time": f"{((run.finished_at or run.started_at) - run.started_at).total_seconds():.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, timestamp=f"{run.started_at:%Y-%m-%dT%H:%M:%S}")
    # Its own class keeps it apart from a case named "verdict".
    test = _add(suite, f"{name}.gate", "verdict", verdict)
    if block.verdict.is_partial:
        test.insert(0, Element("skipped", message=_text(block.headline)))
        suite.set("skipped", "1")
    room = _MOST_DETAIL
    for case, outcome in outcomes.items():
        room -= len((outcome.message + outcome.detail).encode())
        _add(suite, name, case, outcome if room > 0 else outcome._replace(message="", detail=""))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add(suite: Element, group: str, name: str, outcome: CaseOutcome) -> Element:
    test = SubElement(suite, "testcase", classname=group, name=_text(name), time=f"{outcome.seconds:.3f}")
    if tag := _TAGS.get(outcome.status):
        SubElement(test, tag, message=_text(outcome.message)).text = _text(outcome.detail)
    elif outcome.detail:
        SubElement(test, "system-out").text = _text(outcome.detail)
    return test


def _text(text: str) -> str:
    return _NOT_TEXT.sub(lambda found: f"\\u{ord(found[0]):04x}", printable(text))
