"""Generate a JSON Schema of suite files, for editors. It accepts each shorthand that the loader does."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from msgspec import inspect as types

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.suite import Suite
from seatrial.files.validate import written_fields
from seatrial.suites.case_files import CaseFile, DatasetEntry

Schema = dict[str, Json]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def suite_schema() -> Schema:
    writer = _Writer()
    entry = {"anyOf": [writer.schema(types.type_info(each)) for each in (Case, CaseFile, DatasetEntry)]}
    writer.schema(types.type_info(Suite))
    suite, case = writer.definitions.pop("Suite"), writer.definitions["Case"]
    case["required"].remove("input")
    case |= {"if": {"required": ["simulated_user"]}, "else": {"required": ["input"]}}
    suite["properties"]["cases"] = {
        "description": "Cases, files of cases, and datasets.",
        "anyOf": [{"type": "array", "items": entry, "minItems": 1}, entry],
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Seatrial suite",
        **suite,
        "patternProperties": {r"^(x-|\$schema$)": {}},
        "definitions": writer.definitions,
    }


class _Writer:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self._names: dict[type, str] = {}

    def schema(self, kind: types.Type) -> Schema:
        match kind:
            case types.Metadata(extra={"choices_or_class": names}):
                return {"anyOf": [{"enum": list(names)}, {"type": "string", "pattern": ":"}]}
            case types.Metadata():
                return self.schema(kind.type)
            case types.VarTupleType() | types.ListType():
                item = self.schema(kind.item_type)
                return {"anyOf": [{"type": "array", "items": item}, item]}
            case types.DictType():
                return {"type": "object", "additionalProperties": self.schema(kind.value_type)}
            case types.UnionType():
                return {"anyOf": [self.schema(each) for each in kind.types]}
            case types.StructType():
                return {"$ref": f"#/definitions/{self._defined(kind)}"}
        return _simple(kind)

    def _defined(self, kind: types.StructType) -> str:
        cls = kind.cls
        if cls not in self._names:
            taken = cls.__name__ in self._names.values()
            name = self._names[cls] = f"{cls.__module__}.{cls.__name__}" if taken else cls.__name__
            self.definitions[name] = self._struct(kind)
        return self._names[cls]

    def _struct(self, kind: types.StructType) -> Schema:
        fields, notes = written_fields(kind), field_notes(kind.cls)
        properties = {each.encode_name: self.schema(each.type) for each in fields}
        short = properties.get(getattr(kind.cls, "shorthand", ""))
        for name in notes.keys() & properties.keys():
            # Draft 7 ignores whatever stands beside a `$ref`.
            schema = {"allOf": [properties[name]]} if "$ref" in properties[name] else properties[name]
            properties[name] = schema | {"description": notes[name]}
        if kind.tag_field:
            properties[kind.tag_field] = {"const": kind.tag}
        full = {
            "type": "object",
            "properties": properties,
            "required": [each.encode_name for each in fields if each.required],
            "additionalProperties": False,
        }
        forms = full if short is None else {"anyOf": [full, short | {"not": {"type": "object"}}]}
        return {"description": inspect.getdoc(kind.cls), **forms}


def _simple(kind: types.Type) -> Schema:
    match kind:
        case types.StrType():
            # An editor reads `012` and `true` as YAML does, where the loader keeps the text.
            return {"type": ["string", "number", "boolean"], "minLength": kind.min_length or 0}
        case types.IntType() | types.FloatType():
            bounds = {word: getattr(kind, name) for name, word in _BOUNDS.items()}
            name = "integer" if isinstance(kind, types.IntType) else "number"
            return {"type": name} | {word: bound for word, bound in bounds.items() if bound is not None}
        case types.BoolType():
            return {"enum": [True, False, "yes", "no"]}
        case types.LiteralType():
            return {"enum": list(kind.values)}
        case types.DateTimeType() | types.DateType():
            return {"type": "string", "pattern": r"^\d{4}"}
        case types.NoneType():
            return {"type": "null"}
    return {}


def field_notes(cls: Any) -> dict[str, str]:
    """Read the docstring under each field from source, since Python does not keep it."""
    notes = {}
    for base in reversed([each for each in cls.__mro__ if each.__module__.startswith("seatrial.")]):
        for statement, following in pairwise(ast.parse(inspect.getsource(base)).body[0].body):  # type: ignore[attr-defined]
            match statement, following:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(note))):
                    notes[name] = " ".join(note.split())
    return notes
