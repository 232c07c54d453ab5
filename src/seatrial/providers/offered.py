"""Read the tools that a model request offers."""

from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.core.ports import ToolSchema
from seatrial.providers.decoding import mapping, objects, text

TOOL_LISTS = ("tools", "functions", "functionDeclarations", "function_declarations")
_WRAPPERS = ("function", "custom", "toolSpec", "toolConfig")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def tools_in(holder: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    """Yield the name and parameters of each tool in a model request, in any provider's format."""
    return ((tool.name, tool.parameters) for tool in schemas_in(holder))


def forced_tool(request: dict[str, Json]) -> str | None:
    """Return the one tool that a request makes the model call, in any provider's format."""
    config = mapping(request.get("toolConfig"))
    allowed = mapping(config.get("functionCallingConfig")).get("allowedFunctionNames")
    if isinstance(allowed, list) and len(allowed) == 1:
        return text(allowed[0])
    choice = mapping(request.get("tool_choice") or request.get("function_call") or config.get("toolChoice"))
    return text(mapping(choice.get("function") or choice.get("tool") or choice).get("name")) or None


def schemas_in(holder: dict[str, Json]) -> Iterator[ToolSchema]:
    """Yield each tool in a model request, with its description."""
    listed = [each for key in TOOL_LISTS for each in objects(holder.get(key))]
    for tool in (*listed, *(holder[key] for key in _WRAPPERS if isinstance(holder.get(key), dict))):
        if name := text(tool.get("name")):
            schema = next((mapping(tool[key]) for key in _SCHEMAS if key in tool), {})
            yield ToolSchema(name, text(tool.get("description")), mapping(schema.get("json")) or schema)
        yield from schemas_in(tool)
