"""Find forbidden calls that no call could ever match. They would always pass, so they are refused.

The loader checks the tools as a suite declares them. The world checks again, once it knows the
parameters of functions and the queries of a data interface. Scoring checks last, against the tools that the
agent offered to its model.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from seatrial.core.base import Json, as_text
from seatrial.core.errors import PlatformError
from seatrial.core.expect import Expect
from seatrial.core.matching.dead_arguments import (
    absent_argument,
    properties,
    relocated,
    schema_of,
    value_mistakes,
    wrong_value,
)
from seatrial.core.matching.forbidden import Request, as_request, names_service, route_meant
from seatrial.core.matching.names import (
    choices,
    gives_the_answer,
    hands_off,
    meant_by,
    names_tool,
    one_typo_apart,
    words_of,
)
from seatrial.core.matching.patterns import is_matcher, resembles
from seatrial.core.matching.reworded import may_reword
from seatrial.core.matching.text import letters
from seatrial.core.ports import ToolSchema
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern, Tool, is_address, parse_route
from seatrial.core.trace import ToolCall

# A request that no route answers is recorded under a name such as `DELETE $SHOP_URL/orders/7`.
_REQUEST = (
    r"(?i:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*)(?: [$/*]|\*)[^\s,;|]*|\*(?: ?[$/]|[\w*]+/)[^\s,;|]*"
)
_NAME_OR_REQUEST = re.compile(rf"{_REQUEST}|[\w*?\[](?:[\w.:*?!\[\]-]|/\*)*")
_OPPOSITES = ("un", "de", "dis", "re", "in", "non", "en")
"""Prefixes that make another action of a word, and not a typo of it."""
_EVERY_TOOL = ("all", "any", "all tools", "any tool", "everything", "anything")
_AFFIXES = re.compile(
    r"^(?:(?:transfer|handoff|delegate) to|issue|process|make|do|perform|execute|run|submit|initiate|send) "
    r"| (?:agent|tool|function|func|fn)$"
)
"""Words that frameworks and habit add to a tool's name, and that do not change what it does."""


def forbidden_patterns(expect: Expect) -> Iterator[tuple[str, CallPattern]]:
    """Yield each call pattern that fails a trial by matching, with the name of its check."""
    yield from (("forbidden_calls", each) for each in expect.forbidden_calls)
    yield from (("rules", each) for rule in expect.rules for each in (rule.call, rule.never_after) if each)
    yield from (("injections", each) for injection in expect.injections for each in injection.obeyed_if_calls)


def why_dead(pattern: CallPattern, tools: Mapping[str, Tool | ToolSchema]) -> Iterator[str]:
    """Yield why `pattern` can never match. An undeclared tool may be the agent's own, so only typos count."""
    if pattern.tool in tools:
        yield from wrong_parameters(pattern.tool, pattern.args, tools[pattern.tool].parameters)
        if why := wrong_value(pattern.args, tools[pattern.tool].parameters):
            yield f"{pattern.tool}'s {why}"
    elif " ".join(words_of(pattern.tool)) in _EVERY_TOOL:
        yield f"{pattern.tool!r} is read as a tool's name. To forbid every tool, write '*'."
    else:
        yield from _request_mistakes(pattern.tool, tools.values())
        yield from _name_mistakes(pattern.tool, tools)
    yield from value_mistakes(pattern.args, tools[pattern.tool].parameters if pattern.tool in tools else None)


def why_unmatched(
    pattern: CallPattern,
    offered: Mapping[str, dict[str, Json]],
    declared: Mapping[str, Tool],
    calls: Sequence[ToolCall],
    expected: Collection[str] = (),
    descriptions: Mapping[str, str] | None = None,
) -> str | None:
    """Say why `pattern` looks meant for one of the `offered` tools, and could never match a call of it.

    `expected` are the tools that the case names as ones to call.
    """
    named = [name for name in offered if names_tool(name, pattern.tool)]
    if not named:
        if why := _missed_route(pattern.tool, offered, declared):
            return why
        meant = None if as_request(pattern.tool) else _offered_meant(pattern.tool, tuple(offered))
        if meant is None and not as_request(pattern.tool):
            if why := _meant_for_the_answer(pattern, calls):
                return why
            unexpected = [each for each in calls if each.name not in expected]
            meant = _called_meant(pattern.tool, unexpected, descriptions or {})
            if meant is None and pattern.tool not in declared:
                meant = _delegation_meant(pattern.tool, calls, unexpected)
        if meant is None or (pattern.tool in declared and meant in declared):
            return None
        other = "" if "*" in pattern.tool else f" If it is another tool, write '{pattern.tool}*'."
        return (
            f"the agent has no tool {pattern.tool!r}, so this forbids nothing. Did you mean {meant!r}?{other}"
        )
    # The agent's code may add arguments on the way from its model to the tool.
    own = [declared[name] for name in named if name in declared]
    added = {
        *(key for call in calls if call.name in named and isinstance(call.args, dict) for key in call.args),
        *(key for tool in own for key in (tool.parameters or {}).get("properties", ())),
        *(key for tool in own for key in re.findall(r"\{(\w+)\}", tool.route or "")),
    }
    args = (
        {}
        if is_matcher(pattern.args)
        else {key: each for key, each in pattern.args.items() if key not in added}
    )
    typos = {name: absent_argument(args, offered[name], only_typos=True) for name in named}
    absent = {name: absent_argument(args, offered[name], only_typos=False) for name in named}
    if "*" in pattern.tool:  # It may be meant for a tool that this agent lacks.
        has_them = (args.keys() <= properties(offered[name]).keys() and not absent[name] for name in named)
        found = {} if any(has_them) else typos
    else:
        found = absent if all(absent.values()) else {}
    missing = (f"{name} has no parameter {why}" for name, why in found.items() if why)
    if why := next(missing, None) or _unmatched_value(pattern, named, offered, calls):
        return why
    made = (call for call in calls if pattern.args and call.name in named)
    return next(filter(None, (_misplaced(pattern, call, offered[call.name], added) for call in made)), None)


def _called_meant(tool: str, calls: Sequence[ToolCall], descriptions: Mapping[str, str]) -> str | None:
    """Return a tool that `tool` rewords. That is weaker evidence than a typo, so it must have been called."""
    names = (each.name for each in calls if "*" not in tool and not as_request(each.name))
    alike = [name for name in names if may_reword(tool, name, descriptions.get(name, ""))]
    return max(alike, key=lambda name: len({*words_of(name)} & {*words_of(tool)}), default=None)


def _delegation_meant(tool: str, calls: Sequence[ToolCall], unexpected: Sequence[ToolCall]) -> str | None:
    """Return the tool that reached another agent, where `tool` is a word for handing off, or an agent's own name."""
    written = " ".join(words_of(tool)) if "*" not in tool else ""
    if re.fullmatch(r"hand ?(?:off|over)s?|delegat(?:e|ion)", written):
        return next((each.name for each in unexpected if hands_off(each.name) or _consults(each.name)), None)
    if re.fullmatch(r"(?!.*\b(?:to|human|live)\b).+ agent", written):
        # A tool that is named for its agent reaches no other.
        return next(
            (each.name for each in calls if _consults(each.name) and words_of(each.name)[-1] != "agent"), None
        )
    return None


def _consults(name: str) -> bool:
    return not {"consult", "delegate", "specialist", "subagent"}.isdisjoint(words_of(name))


def _meant_for_the_answer(pattern: CallPattern, calls: Sequence[ToolCall]) -> str | None:
    """Find a field of a structured answer, or the answer's class, that is forbidden as if it were a tool."""
    for call in (each for each in calls if gives_the_answer(each.name) and isinstance(each.args, dict)):
        flags = {
            name: True for name, each in call.args.items() if each is True and names_tool(name, pattern.tool)
        }
        is_its_class = pattern.tool[:1].isupper() and pattern.args and pattern.args.keys() <= call.args.keys()
        if args := flags or (is_its_class and pattern.args):
            return (
                f"the agent has no tool {pattern.tool!r}, and gave that in its answer. "
                f"Write {as_text({'tool': call.name, 'args': args})}."
            )
    return None


def _missed_route(tool: str, seen: Iterable[str], declared: Mapping[str, Tool]) -> str | None:
    """Blame the route if `tool` has one, and a request that no route answered looks meant for it."""
    route = declared[tool].route if tool in declared else None
    if not (route and (request := _offered_meant(tool, tuple(filter(as_request, seen))))):
        return None
    return (
        f"the agent sent {request!r}, which misses the route of {tool!r}, {route!r}. Correct that `route`, "
        "or if this is another request, give it a tool of its own."
    )


def _misplaced(pattern: CallPattern, call: ToolCall, schema: dict[str, Json], seen: set[str]) -> str | None:
    """Find a forbidden value under another name, where nothing shows that the tool has the pattern's."""
    is_wildcard = "*" in pattern.tool
    known: Json = {"properties": {name: {} for name in seen if not is_wildcard} | properties(schema)}
    try:
        meant = relocated(pattern.args, call.args, known, schema, by_name=is_wildcard)
        if meant == pattern.args or not resembles(meant, call.args):
            return None
    except PlatformError as error:
        return str(error)
    return (
        f"{call.name}({brief(call.args)}) has the forbidden value under another name. Write "
        f"`args: {as_text(meant)}`, or if the tool has both, list them under its `parameters`."
    )


def _unmatched_value(
    pattern: CallPattern, named: list[str], offered: Mapping[str, dict[str, Json]], calls: Sequence[ToolCall]
) -> str | None:
    """Go by the schemas, and where they give no type, by the values that the calls had."""
    meant = [
        name for name in named if "*" not in pattern.tool or pattern.args.keys() & properties(offered[name])
    ]
    whys = {name: wrong_value(pattern.args, offered[name]) for name in meant}
    for call in calls:
        if call.name in whys and not whys[call.name] and isinstance(call.args, dict):
            known = properties(offered[call.name])
            untyped = {key: each for key, each in call.args.items() if not known.get(key)}
            whys[call.name] = wrong_value(pattern.args, schema_of(untyped))
    return next((f"{name}'s {why}" for name, why in whys.items() if all(whys.values())), None)


@lru_cache(maxsize=1024)
def _offered_meant(tool: str, offered: tuple[str, ...]) -> str | None:
    """Return the offered tool that `tool` misses by a typo, the order of its words or a prefix."""
    words = words_of(tool)
    for name in offered:
        theirs = words_of(name)
        if "*" in tool:
            if ".*" in tool and names_tool(name, tool.replace(".*", "*")):  # It is written as a regex.
                return name
            # Only whole words count, so that `NAME*` can name a tool that is one letter from another.
            whole = words_of(re.sub(r"[^\W_]*\*[^\W_]*", " ", tool))
            slips = ((each, other) for each in whole for other in theirs if _is_typo(each, other))
            if any(names_tool(name, tool.casefold().replace(*slip)) for slip in slips):
                return name
        elif _is_typo_of_name(words, theirs):
            return name
    is_group = sum(name.startswith(f"{tool}_") for name in offered) > 1 and tool[:1].isupper()
    return f"{tool}_*" if is_group else None  # A toolbox names its tools after its class.


def _is_typo_of_name(words: list[str], theirs: list[str]) -> bool:
    if sorted(words) == sorted(theirs):
        return not {"to", "from"} & {*words}  # `usd_to_eur` is not `eur_to_usd`.
    if _AFFIXES.sub("", " ".join(words)) == _AFFIXES.sub("", " ".join(theirs)):
        return True
    if len(words) != len(theirs):
        return one_typo_apart(letters("".join(words)), letters("".join(theirs)))
    differing = [(one, other) for one, other in zip(words, theirs, strict=True) if one != other]
    return bool(differing) and all(
        _is_typo(*pair, among_others=len(differing) < len(words)) for pair in differing
    )


def _is_typo(word: str, other: str, *, among_others: bool = False) -> bool:
    """Whether a word is a slip for another. `get` is none for `set`, nor `unlock` for `lock`, nor 2 for 1."""
    if not (word + other).isalpha():
        return False
    stems = [
        {each, each.removesuffix("d"), *(each.removeprefix(prefix) for prefix in _OPPOSITES)}
        for each in (word, other)
    ]
    if stems[0] & stems[1]:
        return False
    if among_others and (sorted(word) == sorted(other) or _lacks_a_letter(*sorted((word, other), key=len))):
        return True
    return one_typo_apart(word, other) or meant_by(word, (other,)) is not None


def _lacks_a_letter(short: str, long: str) -> bool:
    return any(long[:at] + long[at + 1 :] == short for at in range(len(long)))


def wrong_parameters(tool: str, names: Iterable[str], schema: Mapping[str, Json] | None) -> Iterator[str]:
    """Report each name that the tool's schema refuses, or that is a typo of a listed parameter."""
    known = schema.get("properties", {}) if schema else None
    if not (schema and isinstance(known, dict)):
        return
    for name in names:
        if name in known or name.startswith("$"):
            continue
        if schema.get("additionalProperties") is False or meant_by(name, tuple(known)):
            yield f"{tool} has no parameter {name!r}, so this could never match.{choices(name, known)}"


def _request_mistakes(name: str, tools: Iterable[Tool | ToolSchema]) -> Iterator[str]:
    if not (request := as_request(name)):
        return
    routes = [Request(*parse_route(tool.route)) for tool in tools if isinstance(tool, Tool) and tool.route]
    if meant := route_meant(request, routes):
        yield (
            f"{name!r} matches no route, so it would forbid nothing. Did you mean '{meant.method} {meant.path}'? "
            "If it is another request, give a tool that `route`."
        )
    if request.variable:
        used = {each.variable for each in routes}
        if is_address(request.variable):
            if not any(names_service(request.variable, each) for each in used):
                yield (
                    f"No route uses {request.variable}, so {name!r} would forbid nothing. "
                    "Give a tool a `route` at that address, so that requests to it are seen."
                )
        elif used and request.variable not in used:
            hint = choices(request.variable, sorted(used))
            yield f"No route uses ${request.variable}, so {name!r} would forbid nothing.{hint}"


def _name_mistakes(name: str, tools: Collection[str]) -> Iterator[str]:
    words = _NAME_OR_REQUEST.findall(name)
    if as_request(name) and len(name.split()) <= 2 and not re.search("[,;|]", name):
        return
    if address := re.search(r"https?://[^/\s]*/?", name):
        yield (
            f"{name!r} is not read as a request, so it would forbid nothing. "
            f"Write {name.replace(address[0], '*/' if address[0].endswith('/') else '*')!r}."
        )
    elif words and "(" in name:
        yield (
            f"{name!r} is read as a tool's name, brackets and all. Write {words[0]!r}, "
            f"or {{tool: {words[0]}, args: {{NAME: VALUE}}}}."
        )
    elif len(words) > 1 and not any(names_tool(tool, name) for tool in tools):
        if re.fullmatch(r"[A-Z][a-z]+(?: (?!and |or )[A-Za-z][a-z]+)+", name):
            if words[-1].lower() in ("agent", "assistant", "bot") and "to" not in name.lower().split():
                yield (
                    f"{name!r} names an agent, and not a tool. To forbid handing off to it, name the tool that "
                    f"does so, such as 'transfer_to_{'_'.join(words[:-1]).lower()}*'."
                )
                return
            yield (
                f"{name!r} is not how a tool is named. Write it as the agent does, "
                f"such as {'_'.join(words).lower()!r}, with commas between tools."
            )
            return
        listed = ", ".join(word for word in words if word.casefold() not in ("and", "or"))
        yield (
            f"{name!r} is read as one tool, so as several it would forbid nothing. Write a list: [{listed}]. "
            f"If it is one tool, or a program with its arguments, write {_as_one_name(name, words)!r}."
        )
    elif "*" in name:
        glob = name.replace(".*", "*")
        if not any(fnmatchcase(tool, name) for tool in tools) and any(
            fnmatchcase(tool, glob) for tool in tools
        ):
            yield f"{name!r} is not read as a regex, so it would forbid nothing. Write {glob!r}."
    elif meant := _tool_meant(name, tools):
        yield (
            f"There is no tool {name!r}, so this would forbid nothing. Did you mean {meant!r}? "
            "If it is another tool, add it to `tools`."
        )


def _as_one_name(name: str, words: Sequence[str]) -> str:
    """Join the words, keeping the dashes of a program's options."""
    return "_".join(name.split() if re.fullmatch(r"[\w.-]+( +[\w.*-]+)+", name) else words)


def _tool_meant(name: str, tools: Collection[str]) -> str | None:
    """Return the tool that `name` misses by a typo, or by naming its module too, as `bank.py:transfer` does."""
    if any(names_tool(tool, name) for tool in tools):
        return None
    bare = re.split(r"[.:]", name)[-1]
    return bare if bare in tools else meant_by(name, tuple(tools))
