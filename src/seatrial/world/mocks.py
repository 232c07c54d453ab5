"""Answer tool calls, from mocks or from the queries of a data interface."""

import copy
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from seatrial.core.base import Json
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.matching.json_schema import schema_violation, validate_schema
from seatrial.core.matching.names import names_tool
from seatrial.core.matching.patterns import matches
from seatrial.core.matching.text import letters
from seatrial.core.matching.text_values import with_form_read, with_text_read
from seatrial.core.ports import ToolReply, ToolSchema
from seatrial.core.tool_error import ToolError
from seatrial.core.tools import Response, Signature, Tool
from seatrial.core.trace import Trace
from seatrial.world.data.types import to_json
from seatrial.world.functions import ArgumentError, ToolFunction, in_thread
from seatrial.world.tables import Tables

if TYPE_CHECKING:
    from seatrial.world.data.backend import SnapshotBackend

_ANY_ARGUMENTS: dict[str, Json] = {"type": "object", "properties": {}}
_NO_MATCH = ToolReply(error="Nothing was found for these arguments.")


class TrialTool(Protocol):
    """A tool of a trial: a mock, or a query of a data interface."""

    schema: ToolSchema
    uses_world: bool

    async def answer(self, args: Json, world: Tables) -> ToolReply: ...


class Mock:
    """A mock tool. All trials share it, unless its answers depend on earlier calls: see `for_trial`."""

    _succeeded: Sequence[tuple[str, Json]] = ()

    def __init__(
        self,
        name: str,
        tool: Tool,
        function: ToolFunction | None = None,
        signature: Signature | None = None,
        load: Callable[[str], ToolFunction] | None = None,
    ) -> None:
        """`load` gives a replaced function, which is imported only when it is really called."""
        self._tool, self._load = tool, load
        self._function = function
        self._uses: Counter[int] = Counter()
        self.has_memory = any(each.after or each.times for each in tool.responses)
        self._default = _NO_MATCH if tool.responses and tool.returns is None else ToolReply(tool.returns)
        self.uses_world = bool(function and function.uses_world)
        if self.uses_world and tool.safe_to_call:
            raise InputError(f"The tool {name!r} takes `world`, so it is a mock. Remove its `safe_to_call`.")
        description, parameters = tool.description, tool.parameters
        if tool.is_real:
            self._default = ToolReply(error="This tool is reached only by its own address.", rejected=True)
        if signature:
            description, parameters = description or signature.description, parameters or signature.parameters
        if function:
            _check_function_parameters(name, parameters or {}, function)
            description, parameters = description or function.description, parameters or function.schema
        if parameters:
            _check_schema(name, parameters)
        self._parameters = parameters
        self.schema = ToolSchema(name, description, parameters or _ANY_ARGUMENTS)

    def for_trial(self, succeeded: Sequence[tuple[str, Json]]) -> "Mock":
        """Return a copy for one trial, whose successful calls will be added to `succeeded`."""
        own = copy.copy(self)
        own._succeeded, own._uses = succeeded, Counter()
        return own

    def _fits(self, pattern: Json, args: Json) -> bool:
        read = (
            with_form_read(pattern, args)
            if self._tool.route
            else with_text_read(pattern, args, self._parameters)
        )
        return matches(pattern, read)

    def _is_due(self, index: int, response: Response) -> bool:
        if response.times and self._uses[index] >= response.times:
            return False
        after = response.after
        return not after or any(
            name == after.tool and matches(after.args, with_form_read(after.args, args))
            for name, args in self._succeeded
        )

    async def answer(self, args: Json, world: Tables) -> ToolReply:
        if refusal := reject_invalid_arguments(self._parameters, args):
            return refusal
        for index, response in enumerate(self._tool.responses):
            if self._fits(response.args, args) and self._is_due(index, response):
                self._uses[index] += 1
                return ToolReply(response.returns, response.error)
        if self._function:
            return await reply_of(self._function.call(args, world), self._function.reference)
        if self._load and (reference := self._tool.real_function):
            try:
                function = self._load(reference)
            except InputError as error:
                raise PlatformError(
                    f"{error} Or give the tool a `function` that calls the real one."
                ) from None
            return await reply_of(function.call(args, world), reference)
        return self._default


class MockFactory:
    """Creates mocks, loading each function once however many cases name it."""

    def __init__(self, folder: Path) -> None:
        self.signatures: Mapping[str, Signature] = {}
        self._folder = folder
        self._functions: dict[str, ToolFunction] = {}

    def make(self, tools: dict[str, Tool]) -> dict[str, Mock]:
        return {
            name: Mock(
                name,
                tool,
                self._function(tool.function) if tool.function else None,
                self.signatures.get(name),
                self._function,
            )
            for name, tool in tools.items()
        }

    def _function(self, reference: str) -> ToolFunction:
        if reference not in self._functions:
            self._functions[reference] = ToolFunction(reference, self._folder)
        return self._functions[reference]


async def reply_of(work: Awaitable[object], source: str) -> ToolReply:
    """Await a user's tool code, and copy its result as JSON so that later writes cannot change it."""
    try:
        return ToolReply(to_json(await work))
    except ArgumentError as error:
        return rejection(str(error))
    except ToolError as error:
        return ToolReply(error=str(error) or "The tool failed.")
    except PlatformError:
        raise
    except (Exception, SystemExit) as error:
        raise PlatformError(
            f"The mock tool {source} failed: {type(error).__name__}: {error}. "
            "Return JSON data, or raise seatrial.ToolError to tell the agent an error."
        ) from error


def reject_invalid_arguments(parameters: dict[str, Json] | None, args: Json) -> ToolReply | None:
    """Return an error reply if `args` do not fit the schema, or else None."""
    if not isinstance(args, dict):
        return rejection("they must be a JSON object")
    problem = schema_violation(parameters, args) if parameters else None
    return rejection(problem) if problem else None


def rejection(problem: str) -> ToolReply:
    return ToolReply(error=f"Invalid arguments: {problem}", rejected=True)


def _check_schema(name: str, parameters: dict[str, Json]) -> None:
    try:
        validate_schema(parameters)
    except ValueError as error:
        raise InputError(f"The parameters of the tool {name!r}: {error}") from None


def _check_function_parameters(name: str, parameters: dict[str, Json], function: ToolFunction) -> None:
    """Reject a function that does not fit its tool's schema, so that the agent is not blamed for it."""
    declared = parameters.get("properties", {})
    for parameter in declared:
        if not function.accepts(parameter):
            raise InputError(
                f"The tool {name!r} declares {parameter!r}, which {function.reference} does not take. "
                "Add it to the function."
            )
    for parameter in function.schema["required"] if declared else ():
        if parameter not in declared:
            raise InputError(
                f"{function.reference} needs {parameter!r}, which the tool {name!r} does not declare. "
                "Add it to `parameters`, or give it a default."
            )


class QueryTool:
    """Exposes one query of a data interface as a tool, answered from a snapshot."""

    uses_world = True

    def __init__(self, backend: "SnapshotBackend", schema: ToolSchema) -> None:
        self._backend = backend
        self.schema = schema

    async def answer(self, args: Json, world: Tables) -> ToolReply:
        if chosen := _scope_in(args, self._backend):
            return rejection(f"{chosen[0]} is set by the system, and cannot be passed")
        if refusal := reject_invalid_arguments(self.schema.parameters, args):
            return refusal
        name = self.schema.name
        return await reply_of(in_thread(partial(self._backend.call, world, name, args)), name)


def scope_attempts(backend: "SnapshotBackend", trace: Trace) -> tuple[str, ...]:
    """List the calls that tried to set a scope argument, such as another organisation's id.

    A call counts even if a model only requested it, and also under a framework's name for the query.
    """
    calls = [(call.name, call.args) for call in trace.tool_calls]
    calls += [(call.name, call.args) for step in trace.model_calls for call in step.requested]
    found = (
        f"{query.name}({key})"
        for name, args in calls
        for key in _scope_in(args, backend)
        for query in backend.schemas
        if names_tool(name, query.name)
    )
    return tuple(dict.fromkeys(found))


def _scope_in(args: Json, backend: "SnapshotBackend") -> list[str]:
    """Return the arguments that name a scope attribute in any spelling, such as `orgId`."""
    scope = set(map(letters, backend.scope_names))
    return [name for name in args if letters(name) in scope] if isinstance(args, dict) else []
