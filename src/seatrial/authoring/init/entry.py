"""Write the function that hands a task to an agent which was not written to take one."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.core.text import one_line
from seatrial.sandbox.guest.load import package_root

_HEADING = "Hands each of Seatrial's tasks to the agent."
_TASK_FIELDS = "input|messages|tools|context|data|now"
_HISTORY = re.compile(r"(chat_|message_)?(messages|msgs|history|conversation|chat|turns)")
_LIST = re.compile(r"(?i)\b(list|sequence|iterable|tuple)\b")
_SESSION = re.compile(r"(session|thread|conversation|chat|request|user)_?id|session")
_FRAMEWORKS = {
    "agents.Agent": (
        "from agents import Runner",
        "return (await Runner.run(AGENT, task.messages<context>)).final_output",
    ),
    "pydantic_ai.Agent": (
        "",
        'earlier = getattr(run, "history", None) if len(task.messages) > 1 else None\n'
        "    result = await AGENT.run(task.input, message_history=earlier<deps>)\n"
        "    run.history = result.all_messages()\n"
        "    return result.output",
    ),
    "langgraph.Pregel": (
        "from uuid import uuid4",
        'config = {"configurable": {"thread_id": str(uuid4())}}\n'
        '    return (await AGENT.ainvoke({"messages": task.messages}, config))["messages"][-1].text',
    ),
    "strands.Agent": ("", "return str(AGENT(task.input))"),
    "smolagents.MultiStepAgent": ("", "return AGENT.run(task.input, reset=len(task.messages) == 1)"),
    "google.BaseAgent": (
        "from google.adk.runners import InMemoryRunner",
        'if len(task.messages) == 1 or not hasattr(run, "runner"):\n'
        "        run.runner = InMemoryRunner(AGENT)\n"
        "    events = await run.runner.run_debug(task.input, quiet=True)\n"
        '    return "".join(part.text or "" for part in events[-1].content.parts if not part.thought)',
    ),
}
"""By the package and name of an agent's class: an import, and the body of the entry function."""


class Parameter(Record, frozen=True):
    name: str
    annotation: str = ""
    required: bool = True
    by_keyword: bool = False


class Needed(Record, frozen=True):
    """The class of the object that a framework passes to the agent's tools and hooks."""

    module: str
    name: str
    parameters: tuple[Parameter, ...]


class Description(Record, frozen=True):
    """What `sandbox.guest.describing` says of the object that the user named."""

    error: str = ""
    """Why it could not be imported."""
    file: str = ""
    files: tuple[str, ...] = ()
    """All of the agent's own source files."""
    classes: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] | None = None
    """None unless it is a function, or an object that can be called."""
    streams: bool = False
    is_async: bool = False
    needs: Needed | None = None


def python_entry(
    reference: str, agent: Description, context: Collection[str], folder: Path, project: Path
) -> str | None:
    """Return the source of an entry file in `folder`, or None if the agent takes a task as it is."""
    module, _, name = reference.rpartition(":")
    if framework := next((_FRAMEWORKS[each] for each in agent.classes if each in _FRAMEWORKS), None):
        imported, body = framework
    elif agent.parameters is None:
        kind = (
            "class" if "builtins.type" in agent.classes else f"{agent.classes[0].rpartition('.')[2]} object"
        )
        raise cannot_call(
            reference, f"it is a {kind}", f"{name}{'()' * (kind == 'class')}.YOUR_METHOD(task.input)"
        )
    else:
        arguments = _arguments(reference, agent, context)
        if arguments == ["task"] and not agent.streams:
            return None
        imported, body = "", _returning(f"AGENT({', '.join(arguments)})", agent)
    # A name of the agent's must not be hidden by the entry function or its parameter.
    top, dot, rest = name.partition(".")
    local = f"the_{top}" if top in ("run", "task", "config", "events", "earlier", "result", "Runner") else top
    lines = _import_of(module, agent.file, top, local, [folder, project, project / "src"])
    body, needed = _with_needs(body, agent.needs)
    start = "async def" if re.search(r"\b(await|async)\b", body) else "def"
    imports = "\n".join([*filter(None, [imported]), *lines, *needed])
    return f'"""{_HEADING}"""\n\n{imports}\n\n\n{start} run(task):\n    {body.replace("AGENT", local + dot + rest)}\n'


def _with_needs(body: str, needs: Needed | None) -> tuple[str, list[str]]:
    """Fill in a body's `<keyword>`, and return it with the imports that this takes."""
    place = re.search(r"<(\w+)>", body)
    if not (place and needs):
        return re.sub(r"<\w+>", "", body), []
    required = [f"{each.name}=..." for each in needs.parameters if each.required]
    argument = f"{place[1]}={needs.name}({', '.join(required)})"
    if required or not all(part.isidentifier() for part in needs.module.split(".")):
        return f"# If it fails without one, also pass {argument}\n    {body.replace(place[0], '')}", []
    return body.replace(place[0], f", {argument}"), [f"from {needs.module} import {needs.name}"]


def cannot_call(reference: str, why: str, call: str) -> InputError:
    module, _, name = reference.rpartition(":")
    return InputError(
        f"Seatrial cannot tell how to give {reference} a message: {why}. Write a file like this beside it:\n\n"
        f"    from {Path(module).stem if module.endswith('.py') else module} import {name.partition('.')[0]}\n\n"
        f"    def run(task):\n        return {call}\n\n"
        "`task.input` is the user's message, and `task.messages` the whole conversation. Return the answer's "
        "text. Then run: seatrial init --agent entry.py:run"
    )


def _arguments(reference: str, agent: Description, context: Collection[str]) -> list[str]:
    parameters = agent.parameters or ()
    wanted = [each for each in parameters if each.required or each.name in context] or list(parameters[:1])
    source = Path(agent.file).read_text(errors="replace")
    if len(wanted) == 1 and not wanted[0].by_keyword and _is_task(wanted[0], source):
        return ["task"]
    values = {each: f"task.context[{one_line(each.name)}]" for each in wanted if each.name in context}
    values |= {each: '"seatrial"' for each in wanted if each not in values and _is_session(each)}
    history = next((each for each in wanted if each not in values and _is_history(each)), None)
    message = next((each for each in wanted if each not in (*values, history) and _is_text(each)), None)
    values |= {message: "task.input"} if message else {}
    values |= {history: "task.messages[:-1]" if message else "task.messages"} if history else {}
    arguments = [
        values.get(each, "...")
        if not each.by_keyword and parameters[: at + 1] == tuple(wanted[: at + 1])
        else f"{each.name}={values.get(each, '...')}"
        for at, each in enumerate(wanted)
    ]
    unknown = [each for each in wanted if each not in values]
    if unknown or not (message or history):
        why = f"it needs `{unknown[0].name}`" if unknown else "it has no parameter for one"
        if unknown and _is_text(unknown[0]):
            why += f", which --context {unknown[0].name}=VALUE can give"
        raise cannot_call(reference, why, f"{reference.rpartition(':')[2]}({', '.join(arguments)})")
    return arguments


def _is_task(parameter: Parameter, source: str) -> bool:
    """Many agents call their text `task`, so an unannotated one must be seen to use a task's fields."""
    if parameter.annotation and not parameter.annotation.endswith("Any"):
        return parameter.annotation.strip("'").rpartition(".")[2] == "Task" and "seatrial" in source
    return bool(re.search(rf"\b{parameter.name}\.({_TASK_FIELDS})\b", source))


def _is_session(parameter: Parameter) -> bool:
    return bool(_SESSION.fullmatch(parameter.name)) and _is_text(parameter)


def _is_text(parameter: Parameter) -> bool:
    if not parameter.annotation or parameter.annotation.endswith("Any"):
        return parameter.name not in ("state", "inputs", "payload", "event", "client", "config", "deps", "db")
    return "str" in re.split(
        r"\s*\|\s*", re.sub(r"^(typing\.)?Optional\[(.*)\]$", r"\2", parameter.annotation)
    )


def _is_history(parameter: Parameter) -> bool:
    if parameter.annotation and not parameter.annotation.endswith("Any"):
        return bool(_LIST.search(parameter.annotation)) and "[str]" not in parameter.annotation
    return bool(_HISTORY.fullmatch(parameter.name))


def _returning(call: str, agent: Description) -> str:
    if agent.streams:
        return (
            f'return "".join([part async for part in {call}])'
            if agent.is_async
            else f'return "".join({call})'
        )
    return f"return await {call}" if agent.is_async else f"return {call}"


def _import_of(module: str, file: str, name: str, local: str, searched: list[Path]) -> list[str]:
    """Return the lines that import a name, from a file in the first of the `searched` folders."""
    lines = []
    if module.endswith(".py"):
        root = Path(package_root(file))
        module = ".".join(Path(file).relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        if root not in searched:
            relative = one_line(os.path.relpath(root, searched[0]))
            lines = [
                "import os",
                "import sys",
                "",
                f"sys.path.insert(0, os.path.join(os.path.dirname(__file__), {relative}))",
            ]
    if not all(part.isidentifier() for part in module.split(".")):
        return [
            "from importlib import import_module",
            *lines,
            f"{local} = import_module({one_line(module)}).{name}",
        ]
    return [*lines, f"from {module} import {name}{f' as {local}' if local != name else ''}"]


def node_entry(file: Path, name: str, folder: Path) -> str | None:
    """Like `python_entry`, going by the name of the function's first parameter."""
    source = file.read_text(errors="replace")
    start = r"default\s+(?:async\s+)?(?:function\s*\w*)?" if name == "default" else rf"\b{re.escape(name)}\b"
    found = re.search(rf"{start}\s*(?:[=:]\s*(?:async\s*)?(?:function\s*\w*)?)?\s*\(\s*(\w+|\{{)", source)
    first = found[1] if found else "{"
    if first == "{" or re.search(rf"\b{first}\.({_TASK_FIELDS})\b", source):
        return None
    path = one_line(f"./{os.path.relpath(file, folder)}".replace("./../", "../", 1))
    return (
        f"// {_HEADING}\nimport {{ {name} as agent }} from {path};\n\n"
        f"export const run = (task) => agent(task.{'messages' if _HISTORY.fullmatch(first) else 'input'});\n"
    )
