"""Copy an agent that is a Python object into its sandbox, with what it refers to and nothing else.

The sandbox is a new process, never a fork of this one, so the copy is all that it has of this one's memory.
"""

import inspect
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from msgspec.structs import replace

from seatrial.core.base import digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.expect import Expect
from seatrial.core.score import Result, Score
from seatrial.core.suite import Suite
from seatrial.files.functions import is_object, is_own_file, object_at, reference_for, shown_name
from seatrial.files.survey import Survey
from seatrial.providers.secrets import StoreScrubber
from seatrial.runner.agents.command import require_built_in_sandbox
from seatrial.runner.agents.watched_code import WatchedCode
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest import unpacking
from seatrial.suites.function_digests import captured_by, codes_in, reach_of
from seatrial.world.functions import WORLD, undecorated

MAX_MB = 256
_SDK_CLIENTS = {
    ("openai", "OpenAI"): ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    ("anthropic", "Anthropic"): ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
}
_MAKE_IT_INSIDE = "Create it inside the function, or in a module that the function imports."


class _Refused(Exception):
    """Says what is wrong with a value, to follow its name."""


def with_packed_agent(
    config: SandboxConfig, suite: Suite, scrubber: StoreScrubber, surveys: list[Survey]
) -> SandboxConfig:
    """Add the copy, and name the agent by its digest. Raises `InputError` if it holds what it must not have."""
    require_built_in_sandbox(config)
    assert config.agent.python
    agent, name = object_at(config.agent.python), shown_name(config.agent.python)
    if config.agent.lock:
        raise InputError(f"{name} is a Python object, which needs this Python's packages. Remove `lock`.")
    packer = _Packer(config, suite, scrubber, agent, {each.root for each in surveys})
    with ExitStack() as stack:
        for module in packer.hidden_modules - {sys.modules["__main__"]}:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            content = packer.dumps(agent)
        except _Refused as error:
            path = " -> ".join([name, *packer.culprit(agent, set())])
            raise InputError(f"The agent cannot go into its sandbox: {path} {error}") from None
    packed = {"pickle": content, "paths": sorted(packer.paths), "watched": packer.watched.parameters}
    version = digest([reach_of(agent).digest, sorted(packer.tools_called)])
    return replace(config, packed=packed, agent=replace(config.agent, python=reference_for(version, name)))


class _Packer:
    def __init__(
        self, config: SandboxConfig, suite: Suite, scrubber: StoreScrubber, agent: object, shown: set[Path]
    ) -> None:
        self._scrubber, self._hidden, self._shown = scrubber, set(config.hidden), shown
        self.hidden_modules = {
            module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and module.__name__ == name and self._is_hidden(vars(module))
        }
        """Their functions are copied, since the sandbox cannot import them."""
        self.watched = WatchedCode(config, agent)
        self.paths: set[str] = set()
        """Where the sandbox finds the user's modules that it imports."""
        self.tools_called: set[str] = set()
        self._tools = {
            id(undecorated(object_at(tool.function))): name
            for tools in (*(case.tools for case in suite.cases), suite.tools)
            for name, tool in tools.items()
            if tool.function and is_object(tool.function)
        }
        self._agent = agent
        self._mocked = {
            name
            for tools in (*(case.tools for case in suite.cases), suite.tools)
            for name, tool in tools.items()
            if tool.has_answer and not (suite.tools.get(name) or tool).route
        }
        scorers = {each.function for case in suite.cases for one in case.expectations for each in one.scorers}
        self._scorers = {id(object_at(each)) for each in scorers if is_object(each)}

    def dumps(self, value: object) -> bytes:
        packer, output = self, io.BytesIO()

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, each: object) -> None:
                packer.check(each)  # No other hook is called for text, lists and dicts.
                if output.tell() > MAX_MB << 20:
                    raise _too_large()

            def reducer_override(self, each: object) -> Any:
                reduced = packer.reduce(each) or super().reducer_override(each)
                if isinstance(each, type) and reduced is not NotImplemented and len(reduced) > 2:
                    # pydantic keeps every variable of the function in which a model was defined.
                    reduced[2][0].pop("__pydantic_parent_namespace__", None)
                return reduced

        try:
            Pickler(output).dump(value)
        except InputError as error:  # Without the notes that `pickle` adds.
            raise InputError(*error.problems) from None
        except _Refused:
            raise
        except Exception as error:
            said = self._scrubber.error(f"{error}"[:200])
            raise _Refused(f"cannot be copied ({said}). {_MAKE_IT_INSIDE}") from None
        if output.tell() > MAX_MB << 20:
            raise _too_large()
        return output.getvalue()

    def culprit(self, value: object, seen: set[int]) -> Iterator[str]:
        """Yield the names that lead from a value which is refused to the part of it that is to blame."""
        seen.add(id(value))
        if isinstance(value, FunctionType) and id(value) not in self._scorers:
            # A helper may refer back to its caller, so data is tried first.
            for name, each in sorted(captured_by(value).items(), key=lambda pair: callable(pair[1])):
                try:
                    self.dumps(None if id(each) in seen else each)
                except _Refused:
                    yield from (name, *self.culprit(each, seen))
                    return

    def check(self, value: Any) -> None:
        if isinstance(value, str | bytes):
            text = value if isinstance(value, str) else value.decode(errors="replace")
            if not all(map(self._scrubber.is_public, self._scrubber.secrets_in(text))):
                raise _Refused(
                    "holds a real key. Keep it in `os.environ`, and read it inside the function, "
                    "where the agent gets a placeholder."
                )
        elif (
            isinstance(value, Case | Expect | Suite | Evaluation | Result | Score)
            or id(value) in self._scorers
            or (isinstance(value, dict) and "expect" in value and not {"input", "cases"}.isdisjoint(value))
        ):
            raise _Refused("shows what is expected of it. Give the agent its data in a case's `context`.")

    def reduce(self, value: Any) -> Any:
        """Say how to rebuild a value that must not be copied as it is. None for any other."""
        kind = type(value)
        if tool := self._tools.get(id(value)) or self._namesake(value):
            self.tools_called.add(tool)
            name, is_async = getattr(value, "__name__", tool), inspect.iscoroutinefunction(value)
            return unpacking.tool_caller, (tool, name, value.__doc__, _signature(value), is_async)
        if value is os.environ:
            return unpacking.imported, ("os", "environ")
        if kind is CodeType:
            return cloudpickle.Pickler.dispatch_table[CodeType](self.watched.version_of(value))
        if kind is ModuleType:
            return self._module(value)
        if kind is FunctionType and value.__globals__.get(value.__qualname__) is value:
            module = self._importable(value.__globals__)
            return module and (unpacking.imported, (module, value.__qualname__))
        if isinstance(value, type):
            self._importable(getattr(sys.modules.get(value.__module__), "__dict__", {}))
        elif hasattr(kind, "cache_info") and is_own_file(_file_of(value.__wrapped__)):
            return unpacking.cached, (value.__wrapped__, value.cache_parameters())
        return _client(value)

    def _namesake(self, value: object) -> str | None:
        """Return the mock that has the name of one of the user's functions, unless that function calls it."""
        if (
            type(value) is not FunctionType
            or value is self._agent
            or (name := value.__name__) not in self._mocked
        ):
            return None
        code = value.__code__
        texts = (each for one in codes_in(code) for each in one.co_consts if isinstance(each, str))
        calls_it = any(each.rpartition("/")[2] == name for each in texts) or "tools" in code.co_names
        is_method = code.co_varnames[:1] in (("self",), ("cls",))
        return name if is_own_file(code.co_filename) and not (calls_it or is_method) else None

    def _module(self, module: ModuleType) -> Any:
        if module.__name__ == "__main__" or self._is_hidden(vars(module)):
            raise _Refused(
                "is a module that may hold expectations, or lies outside the project. "
                "Use `from ... import` for what the agent needs of it."
            )
        name = self._importable(vars(module))
        return name and name not in sys.modules and (unpacking.imported, (name,))

    def _importable(self, names: dict[str, Any]) -> str | None:
        """Return the name of one of the user's own modules, if the sandbox can import it."""
        file, name = names.get("__file__") or "", names.get("__name__", "__main__")
        if name == "__main__" or not is_own_file(file) or self._is_hidden(names):
            return None
        path = Path(file).absolute()
        path = path.parent if path.stem == "__init__" else path.with_suffix("")
        parts = tuple(name.split("."))
        if path.parts[-len(parts) :] != parts:
            return None
        self.paths.add(str(path.parents[len(parts) - 1]))
        return str(name)

    def _is_hidden(self, names: dict[str, Any]) -> bool:
        file = names.get("__file__")
        if not (isinstance(file, str) and is_own_file(file)):
            return False
        path = Path(file).resolve()
        places = {path, *path.parents}
        return self._shown.isdisjoint(places) or not self._hidden.isdisjoint(places)


def _too_large() -> _Refused:
    return _Refused(f"is larger than {MAX_MB} MB. Keep the data in a file, and read it inside the function.")


def _file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


def _signature(function: Any) -> inspect.Signature:
    """Return a mock tool's parameters as the agent gives them."""
    signature = inspect.signature(function)
    with suppress(Exception):
        signature = inspect.signature(function, eval_str=True)
    return inspect.Signature([each for name, each in signature.parameters.items() if name != WORLD])


def _client(value: Any) -> Any:
    """Rebuild an SDK's client that has the usual address. It holds a real key and open connections."""
    kind = type(value)
    if not (
        usual := _SDK_CLIENTS.get((kind.__module__.partition(".")[0], kind.__name__.removeprefix("Async")))
    ):
        return None
    address = os.environ.get(usual[0]) or usual[1]
    extras = (getattr(value, name, None) for name in ("_custom_headers", "_custom_query"))
    if str(value.base_url).rstrip("/") != address.rstrip("/") or any(extras):
        raise _Refused(f"is a client with its own address or headers. {_MAKE_IT_INSIDE}")
    return unpacking.client, (kind, {"timeout": value.timeout, "max_retries": value.max_retries})
