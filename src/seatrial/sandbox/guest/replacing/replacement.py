"""Call the mock tool in place of a replaced function, and derive its schema from the signature."""

import ast
import gc
import inspect
import re
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from seatrial.sandbox.guest import tool_client
from seatrial.sandbox.guest.replacing.definitions import Definition
from seatrial.sandbox.guest.values import FRAMEWORK_CONTEXT, to_json

_FILLED_BY_FRAMEWORK = re.compile(rf"\b({FRAMEWORK_CONTEXT}|Injected(ToolArg|ToolCallId|State|Store))\b")
_FUNCTION_HOLDERS = {
    ("agents", "FunctionTool"): ("__wrapped__",),
    ("anthropic", "BetaFunctionTool"): ("func",),
    ("anthropic", "BetaAsyncFunctionTool"): ("func",),
    ("langchain_core", "StructuredTool"): ("func", "coroutine"),
    ("langchain_core", "Tool"): ("func", "coroutine"),
    ("pydantic_ai", "Tool"): ("function",),
}


class Replacement:
    def __init__(self, tool: str, definition: Definition) -> None:
        self.tool = tool
        self._definition = definition
        self._made: list[weakref.ref[Any]] = []
        self._keywords = definition.args.kwarg and definition.args.kwarg.arg

    def register(self, function: Callable[..., object]) -> Callable[..., object]:
        """The innermost decorator of the replaced `def`."""
        self._made.append(weakref.ref(function))
        return function

    @property
    def function(self) -> Any:
        """The newest function that the `def` made and something still holds."""
        return next(filter(None, (made() for made in reversed(self._made))), None)

    def call(self, values: dict[str, Any]) -> object:
        return self._typed(tool_client.call(self.tool, self._arguments(values)))

    async def acall(self, values: dict[str, Any]) -> object:
        return self._typed(await tool_client.acall(self.tool, self._arguments(values)))

    def signature(self, other_names: list[str]) -> dict[str, object]:
        arguments = self._definition.args
        positional = [*arguments.posonlyargs, *arguments.args]
        required = positional[: len(positional) - len(arguments.defaults)]
        required += [
            each
            for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
            if not default
        ]
        properties = {name: self._schema(name) for name in self._parameters}
        schema = {
            "type": "object",
            "properties": properties,
            # A framework's context is left out of the call.
            "required": [
                each.arg for each in required if each.arg in properties and not _may_be_context(each)
            ],
            "additionalProperties": bool(self._keywords),
        }
        description = ast.get_docstring(self._definition) or ""
        return {"description": description, "parameters": schema, "other_names": other_names}

    @cached_property
    def _parameters(self) -> list[str]:
        """The parameters that the caller gives, rather than a framework."""
        return [
            node.arg
            for node in ast.iter_child_nodes(self._definition.args)
            if isinstance(node, ast.arg)
            and node.arg not in ("self", "cls", self._keywords)
            and not _FILLED_BY_FRAMEWORK.search(
                f"{ast.unparse(node.annotation or ast.Pass())} {self._type(node.arg)}"
            )
        ]

    def _type(self, name: str) -> Any:
        function = self.function
        if function is None:
            return Any
        try:
            annotation = _annotation(function, name)
            return eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation
        except Exception:
            return Any  # It is imported only for type checkers.

    def _schema(self, name: str) -> dict[str, Any]:
        if self.function is None:
            return {}
        parameter = _signature(self.function).parameters[name]
        schema = {} if parameter.kind is parameter.VAR_POSITIONAL else _schema_of(self._type(name))
        return {"anyOf": [schema, {"type": "null"}]} if schema and parameter.default is None else schema

    def _arguments(self, values: dict[str, Any]) -> dict[str, object]:
        chosen = {name: values[name] for name in self._parameters if name in values}
        chosen |= values.get(self._keywords or "", {})
        return {
            name: _as_data(value)
            for name, value in chosen.items()
            if not _FILLED_BY_FRAMEWORK.match(type(value).__name__) and not self._is_unset(name, value)
        }

    def _is_unset(self, name: str, value: object) -> bool:
        """Whether `value` is a default such as `NOT_GIVEN`, which stands for no value."""
        if _as_data(value) != f"<{type(value).__name__}>" or self.function is None:
            return False
        parameter = _signature(self.function).parameters.get(name)
        return parameter is not None and parameter.default is value

    def _typed(self, result: object) -> object:
        """Convert the result to the function's return type, where it fits."""
        kind = self._type("return")
        if kind is str and not isinstance(result, str):
            return to_json(result).decode()
        try:
            return msgspec.convert(result, kind, dec_hook=lambda model, data: model.model_validate(data))
        except Exception:
            return result


def framework_names(replacements: list[Replacement]) -> dict[str, list[str]]:
    """By tool, the other names under which frameworks offer its function to a model."""
    names: dict[str, list[str]] = {each.tool: [] for each in replacements}
    if not any(package in sys.modules for package, _ in _FUNCTION_HOLDERS):
        return names
    tools = {id(each.function): each.tool for each in replacements if each.function}
    objects = gc.get_objects()
    holders = {
        kind: attributes
        for kind in set(map(type, objects))
        if (attributes := _FUNCTION_HOLDERS.get((str(kind.__module__).partition(".")[0], kind.__name__)))
    }
    for holder in (each for each in objects if type(each) in holders):
        for attribute in holders[type(holder)]:
            function: Any = getattr(holder, attribute, None)
            tool = tools.get(id(inspect.unwrap(getattr(function, "__func__", function))))
            if tool and holder.name not in (tool, *names[tool]):
                names[tool].append(holder.name)
    return names


if sys.version_info >= (3, 14):
    # Annotations are evaluated when they are read, and may name what only a type checker imports.
    from annotationlib import Format, ForwardRef, get_annotations

    def _signature(function: Any) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def _annotation(function: Any, name: str) -> Any:
        annotation = get_annotations(function, format=Format.FORWARDREF).get(name, Any)
        return annotation.evaluate() if isinstance(annotation, ForwardRef) else annotation

else:
    _signature = inspect.signature

    def _annotation(function: Any, name: str) -> Any:
        return function.__annotations__.get(name, Any)


def _may_be_context(parameter: ast.arg) -> bool:
    return parameter.annotation is None and parameter.arg in ("ctx", "context")


def _schema_of(kind: Any) -> dict[str, Any]:
    """Any value will do where the type has no schema that stands alone."""
    if "Decimal" in repr(kind):
        return {}  # Callers give it as text or as a number.
    with suppress(Exception):
        if pydantic := sys.modules.get("pydantic"):
            return _inlined(pydantic.TypeAdapter(kind).json_schema())
        return _inlined(msgspec.json.schema(kind))
    return {}


def _inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises `RecursionError` for a type that holds itself."""
    shared = schema.pop("$defs", {})

    def inline(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inline, part))
        if not isinstance(part, dict):
            return part
        if isinstance(part.get("$ref"), str):
            return inline(shared[part["$ref"].rpartition("/")[2]])
        # Python is looser than JSON Schema about formats: a `datetime` needs no time zone.
        return {
            key: inline(value)
            for key, value in part.items()
            if not (key == "format" and isinstance(value, str))
        }

    result: dict[str, Any] = inline(schema)
    return result


def _as_data(value: object) -> object:
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_unknown))
    except (TypeError, ValueError, RecursionError):
        return f"<{type(value).__name__}>"


def _unknown(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.__fspath__() if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"
