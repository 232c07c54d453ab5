"""Work out the edits that swap a JavaScript or TypeScript module's export for a mock.

Only the start of the declaration changes, on its own line. So no full parser is needed, the module's other code
gets the mock too, and whatever compiles TypeScript sees an ordinary file.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.tools import Signature

Edit = tuple[int, int, str]
"""The offsets of the bytes to take out, and the text to put there."""

_NAME = r"[A-Za-z_$][\w$]*"
_NOT_CODE = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`"""
    r"|(?:(?<=[=(,:;!&|?\[])|(?<=return))[ \t]*/(?![/*])(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/"
)
_IN_TEMPLATE = re.compile(r"\\[\s\S]|\$\{|[`{}]")
_START = r"(?:^|(?<=\A\xef\xbb\xbf))"
_BRACKET = re.compile(r"=>|[()\[\]{}<>,=;]")
_FUNCTION = re.compile(rf"\s*(?:async\b\s*)?(?:function\b\s*(?:{_NAME})?\s*)?(?:(?=[(<])|({_NAME})\s*=>)")
_FROM_FRAMEWORK = re.compile(r"_.*|options|opts|ctx|context|runContext|config|extra")


class ReplacedExport(NamedTuple):
    edits: list[Edit]
    signature: Signature


def replace_export(file: Path, name: str, tool: str) -> ReplacedExport:
    """`name` is a top-level function or variable, a path in one, or a method. Raises `InputError` with the reason."""
    try:
        source = file.read_bytes().decode("latin-1")  # So that a character's index is its offset.
    except OSError as error:
        raise InputError(f"{file.name} cannot be read ({error.strerror})") from None
    if not re.fullmatch(rf"{_NAME}(\.{_NAME})*", name, re.ASCII):
        raise InputError(f"{name!r} is not the name of a function")
    code, (root, *path) = _only_code(source), name.split(".")
    found = _method(code, root, path, tool) if path else _function(code, root, tool)
    edits, parameters = found or _variable(code, root, path, tool) or _unknown(code, root, file)
    named = [each for each in parameters or () if each and not each.startswith("...")]
    # With fewer, the one parameter may be an object of arguments, as most frameworks pass.
    is_closed = named == parameters and len(named) - bool(named and _FROM_FRAMEWORK.fullmatch(named[-1])) > 1
    properties: dict[str, object] = {each: {} for each in named if is_closed}
    schema = {"type": "object", "properties": properties, "additionalProperties": not is_closed}
    signature = Signature("", schema, elsewhere=True, over_mcp="modelcontextprotocol" in source)
    return ReplacedExport(edits, signature)


def _function(code: str, name: str, tool: str) -> tuple[list[Edit], list[str] | None] | None:
    """Rename each declaration, as TypeScript's overloads are several, and put the stand-in before them."""
    pattern = (
        rf"{_START}(export\s+(?:default\s+)?)?(async\s+)?function\b(\s*\*)?\s*{re.escape(name)}\s*(?=[(<])"
    )
    if not (found := list(re.finditer(pattern, code, re.MULTILINE))):
        return None
    if found[-1][3]:
        raise InputError("it is a generator. Name a function that returns its result")
    real, parameters = f"__real_{name}", _parameters(code, found[-1].end())
    call = f"globalThis.__seatrial.standIn({json.dumps(tool)}, {json.dumps(parameters)}, {real})(...args)"
    stand_in = f"globalThis.__seatrial.loaded({json.dumps(tool)}, {json.dumps(parameters)}); "
    stand_in += f"{found[-1][1] or ''}function {name}(...args) {{ return {call} }} "
    edits = [
        (each.start(), each.end(), f"{stand_in * (each is found[0])}{each[2] or ''}function {real}")
        for each in found
    ]
    return edits, parameters


def _variable(code: str, name: str, path: list[str], tool: str) -> tuple[list[Edit], list[str] | None] | None:
    """Pass the value through a setter, which needs no knowledge of where its expression ends."""
    declared = rf"{_START}(export\s+)?(?:const|let|var)\s+{re.escape(name)}\s*(?=[:=])"
    assigned = rf"{_START}((?:module\.)?exports\.{re.escape(name)})\s*=(?!\s*(?:void\b|exports\.))"
    if (found := re.search(declared, code, re.MULTILINE)) and (equals := _next(code, found.end(), "=")) > 0:
        target, end = name, equals + 1
        start = f"{found[1] or ''}let {name}, __unused_{name} ="
    elif found := re.search(assigned, code, re.MULTILINE):
        target, end = found[1], found.end()
        start = f"{target} = undefined,"
    else:
        return None
    value: int | None = end
    for key in path:
        member = value and _member(code, value, rf"{re.escape(key)}\s*(?::|(?=[(<]))")
        value = member.end() if member else None
    function = _FUNCTION.match(code, value) if value else None
    parameters = function and ([function[1]] if function[1] else _parameters(code, function.end()))
    settings = ", ".join(map(json.dumps, (tool, parameters, path)))
    setter = f" globalThis.__seatrial.slot({settings}, (__value) => {{ {target} = __value }}).value ="
    lines = "\n" * code.count("\n", found.start(), end)
    return [(found.start(), end, start), (end, end, setter + lines)], parameters


def _method(code: str, name: str, path: list[str], tool: str) -> tuple[list[Edit], list[str] | None] | None:
    """Add a static block, which runs once the methods exist and before any other code can use the class."""
    declared = rf"{_START}(?:export\s+(?:default\s+)?)?(?:abstract\s+)?class\s+{re.escape(name)}(?![\w$])"
    if not (found := re.search(declared, code, re.MULTILINE)) or (body := _next(code, found.end(), "{")) < 0:
        return None
    method = rf"(static\s+)?(?:async\s+)?{re.escape('.'.join(path))}\s*(?=[(<])"
    if not (member := _member(code, body, method)):
        raise InputError(f"the class {name} declares no method {'.'.join(path)}")
    parameters = _parameters(code, member.end())
    settings = ", ".join(map(json.dumps, (tool, parameters, path if member[1] else ["prototype", *path])))
    block = f" static {{ globalThis.__seatrial.slot({settings}, () => {{}}).value = this }}"
    return [(body + 1, body + 1, block)], parameters


def _member(code: str, at: int, pattern: str) -> re.Match[str] | None:
    """Find a member of the object or class whose brace comes next, and not one of what it holds."""
    if not (opening := re.compile(r"\s*\{").match(code, at)):
        return None
    depth = 0
    for found in re.compile(rf"(?<![.\w$]){pattern}|[(){{}}]").finditer(code, opening.end()):
        if found[0] not in "(){}":
            if not depth:
                return found
        elif (depth := depth + (1 if found[0] in "({" else -1)) < 0:
            break
    return None


def _unknown(code: str, name: str, file: Path) -> tuple[list[Edit], None]:
    known = re.findall(
        rf"(?m)^(?:export |default |async )*(?:function|class|const|let|var)\s+({_NAME})", code
    )
    advice = did_you_mean(name, known) if name not in known else ""
    raise InputError(
        f"{file.name} declares no {name} at the start of a line."
        + (advice or " Name the file that defines it, and a member as object.name or Class.name")
    )


def _parameters(code: str, at: int) -> list[str]:
    """Name the parameters whose list, or list of types, starts there. One that is destructured has no name."""
    if code[at] == "<":
        at = code.find("(", _next(code, at + 1, ">"))
    names = []
    while code[at] != ")":
        if (end := _next(code, at + 1, ",)")) < 0:
            raise InputError("its parameters cannot be read")
        named = re.match(rf"(\.\.\.)?{_NAME}", text := code[at + 1 : end].strip())
        if text and not (named and named[0] == "this"):
            names.append(named[0] if named else "")
        at = end
    return names


def _next(code: str, at: int, wanted: str) -> int:
    """Find the next of the `wanted` characters that is in no bracket, or return -1."""
    opened: list[str] = []
    for found in _BRACKET.finditer(code, at):
        if (mark := found[0]) in ")]}":
            while opened and opened[-1] == "<":  # It was a comparison.
                opened.pop()
        if not opened and len(mark) == 1 and mark in wanted:
            return found.start()
        if mark in "([{" or (mark == "<" and code[found.start() - 1] != " "):
            opened.append(mark)
        elif opened and (mark in ")]}" or (mark == ">" and opened[-1] == "<")):
            opened.pop()
        elif not opened and mark == ";":
            break
    return -1


def _only_code(source: str) -> str:
    """Blank out comments, strings and regular expressions, and keep every offset."""
    parts, at = list[str](), 0
    while found := _NOT_CODE.search(source, at):
        end = _end_of_template(source, found.end()) if found[0] == "`" else found.end()
        parts += source[at : found.start()], re.sub(r"[^\n]", " ", source[found.start() : end])
        at = end
    return "".join(parts) + source[at:]


def _end_of_template(source: str, at: int) -> int:
    opened = ["`"]
    for found in _IN_TEMPLATE.finditer(source, at):
        mark, in_text = found[0], opened[-1] == "`"
        if mark == ("`" if in_text else "}"):
            opened.pop()
        elif mark == "${" or (not in_text and mark in ("`", "{")):
            opened.append(mark)
        if not opened:
            return found.end()
    return len(source)
