"""The one way from a request to a suite's files."""

from seatrial.runner.cases.editing import CaseEditor
from seatrial.server.access import Caller


def editor_of(caller: Caller, suite: str) -> CaseEditor:
    path = caller.site.registry.find(caller.team, suite).path
    return CaseEditor(caller.store, path, caller.name, trusted=False)
