"""Find the functions behind an agent's tools, and draft what their mocks return, by reading source alone."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from seatrial.core.agent import SCRIPT_SUFFIXES
from seatrial.core.base import Json, Record
from seatrial.core.matching.names import words_of
from seatrial.core.matching.text import letters
from seatrial.sandbox.guest.replacing.definitions import Definition, within

ANY_RESULT: dict[str, Json] = {"ok": True}
_DEEPEST = 4
_NUMBERS = {"amount", "total", "price", "cost", "count", "balance", "quantity", "days", "age", "score"}
_SCALARS: dict[str, Json] = {"str": "example", "int": 1, "float": 1.5, "Decimal": 1.5, "bool": True}
_SCALARS |= {"datetime": "2026-01-15T09:00:00Z", "date": "2026-01-15"}
_MOCK_CALL = re.compile(r"""\btools\.a?call\(\s*["']([\w.-]+)["']""")
_TOOL_DECORATOR = re.compile(r"(?:\w+\.)?(?:(?:function_|beta_)?tool|tool_plain)")
_SCRIPT_FUNCTION = re.compile(
    r"(?m)^export\s+(?:(?:async\s+)?function\s+(\w+)|const\s+(\w+)\s*=\s*(?:async\s*)?(?:function\b|\())"
)
_SCRIPT_IMPORT = re.compile(r"""(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")


class Function(Record, frozen=True):
    file: Path
    name: str
    """With the classes and functions that it lies in, as in `Shop.refund`."""
    returns: Json
    """A made-up result of the right shape."""


class Sources:
    """The agent's own files."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._texts = {file: file.read_text(errors="replace") for file in files if file.is_file()}
        self._trees: dict[Path, ast.Module] = {}
        for file in (each for each in self._texts if each.suffix == ".py"):
            with suppress(SyntaxError, ValueError, RecursionError):
                self._trees[file] = ast.parse(file.read_bytes())
        self._nodes = [node for tree in self._trees.values() for node in ast.walk(tree)]
        self._classes = {node.name: node for node in self._nodes if isinstance(node, ast.ClassDef)}

    def mention(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self._texts.values())

    def mocks_called(self) -> list[str]:
        """Return the tools that the source calls by name through `task.tools`."""
        return [name for text in self._texts.values() for name in _MOCK_CALL.findall(text)]

    def decorated_tools(self) -> Iterator[str]:
        """Yield the name of each function that a framework's decorator makes a tool."""
        for node in (each for each in self._nodes if isinstance(each, Definition)):
            for mark in node.decorator_list:
                called = mark if isinstance(mark, ast.Call) else ast.Call(mark, [], [])
                if _TOOL_DECORATOR.fullmatch(ast.unparse(called.func)):
                    names = (each.value for each in _name_arguments(called) if isinstance(each, ast.Constant))
                    yield next((each for each in names if isinstance(each, str)), node.name)

    def functions_of(self, tool: str) -> list[Function]:
        """Return the likeliest functions behind a tool. More than one means that the source does not say which."""
        aliases = set(self._aliases(tool))
        ranked: dict[int, dict[tuple[Path, str], Function]] = {}
        wanted = letters(tool)
        for file, name, node, owner, plain_name in self._functions:
            may_be = plain_name == wanted or node.name in aliases or node.decorator_list or owner
            if may_be and (rank := _rank(tool, aliases, node, owner)) is not None:
                ranked.setdefault(rank, {})[file, name] = Function(file, name, self._result_of(node))
        for file, text in self._texts.items():
            for name in map("".join, _SCRIPT_FUNCTION.findall(text) if file.suffix != ".py" else ()):
                if letters(name) == letters(tool):
                    ranked.setdefault(0, {})[file, name] = Function(file, name, ANY_RESULT)
        return list(ranked[min(ranked)].values()) if ranked else []

    @cached_property
    def _functions(self) -> list[tuple[Path, str, Definition, ast.ClassDef | None, str]]:
        """Each with its file, whole name, class and the letters of its name. They are listed once, for all tools."""
        return [
            (file, name, node, owner, letters(node.name))
            for file, tree in self._trees.items()
            for name, node, owner in _definitions(tree)
        ]

    @cached_property
    def _tables_and_calls(self) -> dict[object, list[ast.AST]]:
        """By each constant that may name a tool, the dicts and calls that have it."""
        found = defaultdict[object, list[ast.AST]](list)
        for node in self._nodes:
            if isinstance(node, ast.Dict | ast.Call):
                for each in node.keys if isinstance(node, ast.Dict) else _name_arguments(node):
                    if isinstance(each, ast.Constant):
                        found[each.value].append(node)
        return found

    def _aliases(self, tool: str) -> Iterator[str]:
        """Yield the names that a table of tools, or a tool's constructor, puts beside the tool's own."""
        for node in self._tables_and_calls.get(tool, ()):
            values: list[ast.expr] = []
            if isinstance(node, ast.Dict):
                values = [value for key, value in zip(node.keys, node.values, strict=True) if _is(key, tool)]
            elif isinstance(node, ast.Call) and _names(node, tool):
                values = [*node.args, *(each.value for each in node.keywords)]
            yield from filter(None, (getattr(each, "id", getattr(each, "attr", "")) for each in values))

    def _result_of(self, function: Definition) -> Json:
        """Prefer the fields of an object that the function returns, since an annotation may say only `dict`."""
        types = {each.arg: each.annotation for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        returned = [each.value for each in within(function) if isinstance(each, ast.Return) and each.value]
        for node in sorted(returned, key=lambda each: -each.lineno):
            if isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith("dumps"):
                node = node.args[0]
            if isinstance(node, ast.Dict) and not any(_is(key, "error") for key in node.keys):
                return self._value(node, "", types) or ANY_RESULT
        found = self._example(function.returns, 0)
        return ANY_RESULT if found in (None, {}) else found

    def _value(self, node: ast.expr, key: str, types: dict[str, ast.expr | None]) -> Json:
        if isinstance(node, ast.Dict):
            pairs = (
                (getattr(name, "value", None), each)
                for name, each in zip(node.keys, node.values, strict=True)
            )
            return {name: self._value(each, name, types) for name, each in pairs if isinstance(name, str)}
        if isinstance(node, ast.List):
            return [self._value(each, key, types) for each in node.elts]
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
            return node.value
        typed = self._example(types.get(getattr(node, "id", "")), 0)
        return example_for(key) if typed is None else typed

    def _example(self, annotation: ast.expr | None, depth: int) -> Json:
        """Return a value of the annotated type, or None if the source does not say what that is."""
        if annotation is None or depth > _DEEPEST:
            return None
        if isinstance(annotation, ast.BinOp):
            return self._example(annotation.left, depth)
        inner: list[ast.expr] = []
        if isinstance(annotation, ast.Subscript):
            inner = getattr(annotation.slice, "elts", [annotation.slice])
            annotation = annotation.value
        name = ast.unparse(annotation).strip("'").rpartition(".")[2]
        if name == "Literal" and inner:
            return self._value(inner[0], "", {})
        if name in ("Optional", "Annotated", "Union") and inner:
            return self._example(inner[0], depth)
        if name.casefold() in ("list", "sequence", "set"):
            item = self._example(inner[0], depth + 1) if inner else None
            return [] if item in (None, {}) else [item]
        if kind := self._classes.get(name):
            if any("Enum" in ast.unparse(base) for base in kind.bases):
                return next(
                    (self._value(each.value, "", {}) for each in kind.body if isinstance(each, ast.Assign)),
                    None,
                )
            fields = (each for each in kind.body if isinstance(each, ast.AnnAssign))
            return {ast.unparse(each.target): self._example(each.annotation, depth + 1) for each in fields}
        return {} if name.casefold() == "dict" else _SCALARS.get(name)


def example_for(key: str) -> Json:
    """Make up a value for a field of unknown type."""
    words = words_of(key)
    if words[:1] in (["is"], ["has"], ["ok"], ["success"]):
        return True
    return 1 if _NUMBERS & set(words) else "example"


def _definitions(
    scope: ast.AST, prefix: str = "", owner: ast.ClassDef | None = None
) -> Iterator[tuple[str, Definition, ast.ClassDef | None]]:
    for node in within(scope):
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node, f"{prefix}{node.name}.", node)
        elif isinstance(node, Definition):
            yield prefix + node.name, node, owner
            yield from _definitions(node, f"{prefix}{node.name}.")


def _rank(tool: str, aliases: set[str], function: Definition, owner: ast.ClassDef | None) -> int | None:
    """Return how sure it is that a function is the tool, 0 being the surest. None if it is not."""
    marks = [each for each in function.decorator_list if "tool" in ast.unparse(each).casefold()]
    if any(isinstance(each, ast.Call) and _names(each, tool) for each in marks):
        return 0
    if owner and function.name in ("_run", "forward") and _has_name(owner, tool):
        return 0
    if letters(function.name) == letters(tool):
        return 1 if marks else 4 if owner else 2 if function.name in aliases or not aliases else 4
    return 3 if function.name in aliases else None


def _is(node: ast.AST | None, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _name_arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args[:1], *(each.value for each in call.keywords if "name" in (each.arg or ""))]


def _names(call: ast.Call, tool: str) -> bool:
    return (
        any(_is(each, tool) for each in _name_arguments(call)) and "tool" in ast.unparse(call.func).casefold()
    )


def _has_name(kind: ast.ClassDef, tool: str) -> bool:
    return any(isinstance(each, ast.Assign | ast.AnnAssign) and _is(each.value, tool) for each in kind.body)


def script_files(file: Path, project: Path) -> list[Path]:
    """List a JavaScript or TypeScript file, and the project's files that it imports by relative paths."""
    found = [file]
    for each in found:
        for name in _SCRIPT_IMPORT.findall(each.read_text(errors="replace")):
            path = (each.parent / name).resolve()
            options = (path, *(path.with_suffix(suffix) for suffix in SCRIPT_SUFFIXES if path.name))
            first = next((option for option in options if option.is_file()), None)
            if first and first not in found and first.is_relative_to(project):
                found.append(first)
    return found
