"""Compute the digests that tell whether two runs met the same case."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath

from msgspec.structs import replace

from seatrial.core.base import Json, digest, given
from seatrial.core.case import Case, CaseInfo
from seatrial.core.expect import Expect
from seatrial.core.held_out import is_held_out
from seatrial.core.matching.json_schema import without_descriptions
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.core.workspace import Workspace
from seatrial.core.world import WorldSource
from seatrial.suites.rules import checks_beyond_safety

# Whatever is not blanked here is in the digest, so a new field of `Case` is covered from the start.
_LABELS = {"id": "", "tags": (), "difficulty": None, "critical": False, "group": None}
_DIGESTED_APART = {"expect": Expect(), "tools": {}, "world": None, "rubric": None, "workspace": None}
_BLANKED: dict[str, Json] = _LABELS | _DIGESTED_APART

_SMALLEST_HELD_OUT_SLICE = 3


def describe_cases(suite: Suite, cases: Iterable[Case]) -> tuple[CaseInfo, ...]:
    """Return each case's digests and labels."""
    return tuple(map(_Describer(suite).describe, cases))


class _Describer:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._tools = {name: self._tool(tool) for name, tool in suite.tools.items()}
        self._world = suite.world and self._data(suite.world)
        self._surroundings = digest([self._tools, self._world, suite.limits])
        self._shared_golden = self._golden(suite.expect)
        self._judge = suite.judge.digest if suite.judge else ""

    def describe(self, case: Case) -> CaseInfo:
        judge = self._suite.judge
        golden = self._shared_golden if case.expect is self._suite.expect else self._golden(case.expect)
        if case.turns:
            golden = digest([golden, [self._of_turn(turn.expect) for turn in case.script]])
        if case.harbor:  # Its files count, and not where they lie.
            case = replace(
                case, harbor=replace(case.harbor, path=self._suite.source.digests[case.harbor.key])
            )
        judging = judge.version_for(case) if judge else ""
        judged = bool(judge and judge.applies_to(case))
        has_safety_check = case.has_safety_check
        surroundings = self._surroundings_of(case)
        if case.workspace:
            surroundings = digest([surroundings, self._workspace(case.workspace)])
        return CaseInfo(
            id=case.id,
            digest=digest([replace(case, **_BLANKED), golden, surroundings, judging]),
            golden=golden,
            rubric=digest(case.rubric) if case.rubric else "",
            judge=self._judge if judged else "",
            tags=self._shown_tags(case) if is_held_out(case.id) else case.tags,
            difficulty=case.difficulty,
            critical=case.critical,
            safety=has_safety_check or bool(judge and judge.checks_safety(case)),
            group=case.group,
            safety_only=has_safety_check
            and not (judged or any(map(checks_beyond_safety, case.expectations))),
        )

    def _shown_tags(self, case: Case) -> tuple[str, ...]:
        """Leave out rare tags. One such as a ticket's number would identify a held-out case and its outcome."""
        return tuple(tag for tag in case.tags if self._held_out_tags[tag] >= _SMALLEST_HELD_OUT_SLICE)

    @cached_property
    def _held_out_tags(self) -> Counter[str]:
        return Counter(tag for case in self._suite.cases if is_held_out(case.id) for tag in set(case.tags))

    def _golden(self, expect: Expect) -> str:
        if expect.similar_to:  # Another model gives other similarities.
            rest = self._golden(replace(expect, similar_to=None))
            return digest([rest, expect.similar_to, self._suite.embeddings])
        if expect.verify:
            rest = self._golden(replace(expect, verify=None))
            return digest([rest, expect.verify.digest(self._suite.source.digests)])
        if not expect.scorers:
            return digest(expect)
        scorers = tuple(replace(each, function=self._code(each.function)) for each in expect.scorers)
        return digest(replace(expect, scorers=scorers))

    def _of_turn(self, expect: Expect) -> Expect | str:
        return self._golden(expect) if expect.scorers else expect

    def _surroundings_of(self, case: Case) -> str:
        if not (case.tools or case.world):
            return self._surroundings
        tools = self._tools | {name: self._tool(tool) for name, tool in case.tools.items()}
        world = self._data(case.world) if case.world else None
        if world and self._world:
            world = self._world | world
        return digest([tools, world or self._world, self._suite.limits])

    def _workspace(self, workspace: Workspace) -> list[Json]:
        """Identify it by its content, and by the parts that the suite hides or exposes."""
        top, suite = PurePath(workspace.path), self._suite
        inside = [
            [name for name in each if PurePath(name).is_relative_to(top)]
            for each in (suite.hide, suite.expose)
        ]
        return [suite.source.digests[workspace.key], inside]

    def _tool(self, tool: Tool) -> str:
        parameters = tool.parameters and without_descriptions(tool.parameters)
        function = tool.function and self._code(tool.function)
        return digest(replace(tool, description="", parameters=parameters, function=function))

    def _data(self, world: WorldSource) -> dict[str, Json]:
        """Digest each part by name, so that a case's parts replace the suite's as in `WorldSource.over`."""
        files = self._suite.source.digests
        parts = {
            f"tables.{name}": digest(replace(table, file=table.file and self._file(table.file)))
            for name, table in world.tables.items()
        }
        if world.snapshot:
            parts["snapshot"] = files[world.snapshot]
        if world.interface:
            parts["interface"] = self._code(world.interface)
        # A server's content is not known here, so it is in the run's identity.
        if database := world.database:
            parts["database"] = digest([database.file and files[database.file], database.keys])
        return parts | given(replace(world, snapshot=None, interface=None, tables={}, database=None))

    def _file(self, name: str) -> str:
        return self._suite.source.digests[name] + PurePath(name).suffix

    def _code(self, reference: str) -> str:
        """Identify a function by its name and its file's content, wherever that file lies."""
        return f"{self._suite.source.digests[reference]}:{reference.rpartition(':')[2]}"
