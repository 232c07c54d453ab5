"""Parse JSON strictly: repeated keys are rejected, and errors give the line."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seatrial.files.scalars import shown
from seatrial.files.text import TOO_DEEP, input_error, read_lines, read_text

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class _RepeatedKey(ValueError):
    pass


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKey(f"The key {key!r} is given twice. Keep one.")
    return mapping


_decode = json.JSONDecoder(object_pairs_hook=_mapping).decode


def _parse(text: str) -> Any:
    try:
        data = _decode(text)
        if "\\u" in text and _SURROGATE.search(text):
            json.dumps(data, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except UnicodeEncodeError:
        raise ValueError("A \\u escape gives only half of a character. Complete it or remove it.") from None
    return data


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """Parse a JSON file, or the given line of a JSONL file. Raises `InputError`."""
    try:
        return _parse(text)
    except json.JSONDecodeError as error:
        near = text[error.pos : error.pos + 30].partition("\n")[0]
        place = f"at {near!r}" if near else "at the end of the line"
        rule = (
            "one whole JSON object on each line" if line else "double quotes, no comments and no last comma"
        )
        message = f"This is not valid JSON: {error.msg.removesuffix(' at')} {place}. Write {rule}."
        raise input_error(path, line or error.lineno, message) from None
    except ValueError as error:
        if isinstance(error, _RepeatedKey) and not line:
            from seatrial.files.yaml_text import parse_yaml

            parse_yaml(text.encode(), path)  # JSON is YAML too, and that parser knows the key's line.
        raise input_error(path, line, str(error)) from None


def read_records(path: Path) -> Iterator[tuple[int | None, Any]]:
    """Yield each line of JSON Lines with its number, or else the items of a JSON list, or the one value."""
    lines = read_lines(path)
    first = list(islice(lines, 2))
    if len(first) == 2 and _is_a_line(first[0][1].strip(), first[1][1].strip()):
        yield from (
            (line, parse_json(text.removesuffix("\n"), path, line)) for line, text in chain(first, lines)
        )
    elif first:
        # A pipe cannot be read twice.
        data = parse_json(
            read_text(path) if path.is_file() else "".join(text for _, text in chain(first, lines)), path
        )
        del first
        items = data[::-1] if isinstance(data, list) else [data]
        del data
        while items:
            yield None, items.pop()


def _is_a_line(first: str, second: str) -> bool:
    return first[0] + first[-1] in ("{}", "[]") and second[0] not in ",]}"


def parse_cell(text: str) -> Any:
    """Parse the JSON in a table's cell. Raises `ValueError`, with advice on quoting."""
    try:
        return _parse(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{shown(text)} is not valid JSON ({error.msg}). In a spreadsheet, type it with straight double "
            'quotes: ["a", "b"]. In CSV text, also quote the cell and double the quotes inside it: '
            '"[""a"", ""b""]".'
        ) from None
