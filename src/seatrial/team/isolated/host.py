"""Serve the ordinary world and scorers from inside the sandbox, one request at a time."""

import asyncio
import os
import site
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.files.code import admit_submitted_code
from seatrial.scoring.custom import CustomScorers
from seatrial.store.codec import encode
from seatrial.team.isolated.messages import (
    Call,
    Describe,
    Description,
    Grade,
    InTrial,
    Reply,
    Request,
    Seal,
    Setup,
)
from seatrial.world.view import DataView, View
from seatrial.world.world import World

if TYPE_CHECKING:
    from seatrial.sandbox.guest.task import Task

_decode = msgspec.json.Decoder(Request).decode


class Host:
    def __init__(self, setup_file: str) -> None:
        setup = msgspec.json.decode(Path(setup_file).read_bytes(), type=Setup)
        self._folder = setup.folder
        self._problems: tuple[Problem, ...] = ()
        self._view: View | None = None
        os.chdir(setup.folder)
        if setup.packages:
            site.addsitedir(setup.packages)
        admit_submitted_code(Path(setup.folder), Path(setup.root))
        try:
            self._scorers = CustomScorers(setup.scorers, Path(setup.folder))
            if setup.suite:
                self._cases = {case.id: case for case in setup.suite.cases}
                self._world = World(setup.suite)
                self._world.adopt(setup.signatures)
        except InputError as error:
            self._problems = error.problems

    def serve(self, task: "Task") -> str:
        os.chdir(self._folder)
        reply: Reply[object] = Reply(problems=self._problems)
        try:
            reply = reply if self._problems else Reply(self._answer(_decode(str(task.input))))
        except PlatformError as error:
            reply = Reply(error=str(error))
        return encode(reply).decode()

    def _answer(self, request: Request) -> object:
        match request:
            case Grade(scorer, case, trace):
                return self._scorers.call(scorer, case, trace)
            case Describe(case_id):
                view = self._new_view(case_id)
                using_world = frozenset(name for name, tool in view.tools.items() if tool.uses_world)
                has_data = isinstance(view, DataView)
                return Description(tuple(view.schemas), using_world, has_data, view.now, view.interface)
            case Call():
                return self._loop.run_until_complete(self._view_for(request).call(request.name, request.args))
            case Seal():
                return self._loop.run_until_complete(
                    self._view_for(request).record_end_state(request.trace)
                ).world
        return True

    def _view_for(self, request: InTrial) -> View:
        if not request.continues:
            self._view = self._new_view(request.case)
        if self._view is None:
            raise PlatformError("The process that held the trial's tables ended between two calls.")
        return self._view

    def _new_view(self, case_id: str) -> View:
        return self._world.view(self._cases[case_id], repeat=None)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Made after the fork, so that processes do not share one."""
        return asyncio.new_event_loop()
