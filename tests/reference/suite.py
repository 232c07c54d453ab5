"""Builds docs/reference/suite.md from `seatrial schema`, with the defaults of the types behind it."""

import json
import re

import msgspec
from click.testing import CliRunner

import seatrial
from seatrial.cli import main
from tests.reference.parts import structs_in, table

OPENING = """# Suite keys

This page lists every key of a suite file and of its cases. [Writing cases](../guides/cases.md) shows how to use them,
and [Checks](checks.md) describes the keys under `expect` in full.

<!-- Written by `python -m tests.reference`. Edit the field's docstring, not this page. -->

```yaml title="suite.yaml"
name: support
gate: {max_drop: 0.02}
cases:
  - id: refund
    input: I want a refund.
    expect: {contains: refund}
```

```console
$ seatrial check suite.yaml
```

- An unknown key is an error. Top-level keys that start with `x-` are ignored, so you can define YAML anchors there.
- Where the type is a list, a single value stands for a list of one, as in `contains: refund` above.
- Paths are relative to the suite file's folder.
- A blank default means that the key is unset or empty. `NAME` in a heading stands for a name that you choose.
"""
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def long_form(definition):
    return definition["anyOf"][0] if "anyOf" in definition else definition


def references(schema, path):
    """Yield the name and key path of each definition that a key's schema refers to."""
    if "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2], path
    for each in schema.get("anyOf", []) + schema.get("allOf", []):
        yield from references(each, path)
    if "items" in schema:
        yield from references(schema["items"], path)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from references(schema["additionalProperties"], f"{path}.NAME")


def headings(definitions):
    """Title each definition with the shortest key path that leads to it, in the order of the keys."""
    places = {"Suite": ((), "", "Top level")}
    queue = ["Suite"]
    for parent in queue:
        order, prefix, _ = places[parent]
        for at, (key, schema) in enumerate(long_form(definitions[parent])["properties"].items()):
            found = dict(references(schema, prefix + key))
            for nth, (name, path) in enumerate(found.items()):
                if name not in places:
                    told_by = f" with `{long_form(definitions[name])['required'][0]}`" if nth else ""
                    places[name] = ((*order, at, nth), f"{path}.", f"`{path}`{told_by}")
                    queue.append(name)
    return {name: places[name][2] for name in sorted(places, key=places.get)}


def type_of(schema, titles):
    match schema:
        case {"$ref": reference}:
            title = titles[reference.rpartition("/")[2]]
            return f"[{title}](#{re.sub(r'[`.]', '', title).lower().replace(' ', '-')})"
        case {"allOf": [only]}:
            return type_of(only, titles)
        case {"anyOf": [{"type": "array", "items": item}, alone]} if item == alone:
            return f"list of {type_of(item, titles)}"
        case {"anyOf": choices}:
            return " or ".join(type_of(each, titles) for each in choices if each != {"type": "null"})
        case {"enum": [True, False, *_]}:
            return "true or false"
        case {"enum": values}:
            return "one of " + ", ".join(f"`{value}`" for value in values)
        case {"type": "object", "additionalProperties": value}:
            return f"map of {type_of(value, titles)}" if value else "map"
        case {"type": "integer" | "number" as name}:
            bounds = [f"{sign} {schema[word]}" for word, sign in BOUNDS.items() if word in schema]
            return f"{name} {' and '.join(bounds)}"
        case {"type": "string", "pattern": ":"}:
            return "text"
        case {"type": "string"}:
            return "date and time"
        case {"type": ["string", *_]}:
            return "text"
    return "any data"


def defield_errors(cls):
    fields = msgspec.structs.fields(cls) if cls else ()
    return {
        field.encode_name: f"`{json.dumps(field.default).strip(chr(34))}`"
        for field in fields
        if isinstance(field.default, int | float | str) and field.default != ""
    }


def page():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).output)
    definitions = {"Suite": schema} | schema["definitions"]
    types = structs_in(seatrial.load_suite.__annotations__["return"])
    titles = headings(definitions)
    parts = [OPENING]
    for name, title in titles.items():
        definition, cls = definitions[name], types.get(name)
        keys = long_form(definition)["properties"]
        defaults = defield_errors(cls) | dict.fromkeys(long_form(definition)["required"], "required")
        parts += [f"## {title}\n", f"{definition['description']}\n"]
        if "anyOf" in definition:
            short = getattr(cls, "shorthand", next(iter(keys)))
            parts.append(f"Short form: write the value of `{short}` alone.\n")
        rows = [
            [f"`{key}`", type_of(each, titles), defaults.get(key, ""), each.get("description", "")]
            for key, each in keys.items()
        ]
        parts.append(table(["Key", "Type", "Default", "Meaning"], rows))
    return "\n".join(parts)
