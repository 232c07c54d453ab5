"""Look up what a tool's JSON Schema says of one value, following `anyOf`, `oneOf`, `allOf` and `$ref`."""

from typing import Any

_CHOICES = ("anyOf", "oneOf", "allOf")


def alternatives(schema: Any, root: Any) -> list[dict[str, Any]]:
    """Return a schema with those that it combines or refers to. Anything malformed is left for validation."""
    found: list[dict[str, Any]] = []
    waiting = [schema]
    while waiting and len(found) < 100:
        if not isinstance(each := waiting.pop(), dict):
            continue
        found.append(each)
        waiting += [inner for key in _CHOICES if isinstance(each.get(key), list) for inner in each[key]]
        if isinstance(reference := each.get("$ref"), str) and reference.startswith("#"):
            target = root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            waiting.append(target)
    return found


def types_of(options: list[dict[str, Any]]) -> set[str]:
    named = (each.get("type") for each in options)
    return {
        name
        for each in named
        for name in (each if isinstance(each, list) else [each])
        if isinstance(name, str)
    }


def property_schema(options: list[dict[str, Any]], name: Any) -> dict[str, Any]:
    found = []
    for each in options:
        listed = each.get("properties")
        found.append(
            listed[name] if isinstance(listed, dict) and name in listed else each.get("additionalProperties")
        )
    return {"anyOf": found}
