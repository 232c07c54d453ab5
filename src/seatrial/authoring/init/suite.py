"""Write the suite, the first cases and the entry file for an agent, or none of them."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from rich.console import Console

from seatrial.authoring.init.entry import node_entry, python_entry
from seatrial.authoring.init.functions import Sources, script_files
from seatrial.authoring.init.learning import PLACEHOLDER, Learner
from seatrial.authoring.profile import GREETING, looks_irreversible
from seatrial.authoring.prompt_rules import split_rules
from seatrial.core.agent import is_script
from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError
from seatrial.core.matching.names import gives_the_answer
from seatrial.core.text import brief, counted, some_of
from seatrial.core.trace import Trace
from seatrial.files.output import write_new
from seatrial.files.project import find_project, shared_folders
from seatrial.files.yaml_writing import inline, yaml_document
from seatrial.report.terminal import plain
from seatrial.store.store import open_store
from seatrial.suites.case_files import matching_files
from seatrial.suites.references import require_file
from seatrial.suites.schema import suite_schema

_ENTRY = "seatrial_entry"
_CASES = "cases"


class Initialized(Record, frozen=True, omit_defaults=False):
    """What `init_agent` learned and wrote."""

    files: list[str]
    """The suite first."""
    model: str | None
    rules: int
    """How many rules its system prompt has."""
    tools: list[str]
    mocks: dict[str, str | None]
    """By tool, the function that its mock replaces, if any."""
    unmocked: dict[str, str]
    """By tool, why it has no mock."""
    irreversible: list[str]
    warnings: list[str]


async def init_agent(reference: str, folder: Path, inputs: list[str], context: dict[str, str]) -> Initialized:
    """Learn the agent that `reference` names from the current folder, and write its suite in `folder`."""
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise InputError(f"{reference!r} names no agent. Write FILE.py:NAME, as in --agent agent.py:answer")
    file = Path(module).resolve() if module.endswith(".py") or is_script(reference) else None
    if file:
        require_file(Path(module))
    here = folder.resolve()
    suite_file = folder / "suite.yaml"
    for taken in (suite_file, *matching_files(f"{_CASES}/**/*", folder, None)):
        _require_free(taken, reference)
    project = find_project(file.parent if file else Path())
    if project.is_relative_to(Path.cwd().resolve()) and Path.cwd().resolve() not in shared_folders():
        project = (
            Path.cwd().resolve()
        )  # Outside a repository, an agent in a subfolder may import its siblings.
    settings: dict[str, Json] = {
        "name": re.sub(r"[^\w.-]+", "-", project.name).strip("-") or "agent",
        "agent": f"{os.path.relpath(file, here)}:{name}" if file else reference,
        "project": os.path.relpath(project, here) if project != find_project(here) else None,
        "context": context,
    }
    settings = {key: value for key, value in settings.items() if value}
    with ExitStack() as undo, open_store() as store:
        _make_folder(folder, undo)
        learner, written = Learner(store, here, project, settings), [suite_file]
        if file and is_script(reference):
            entry, files = node_entry(file, name, here), script_files(file, project)
        else:
            found = await learner.describe(reference)
            entry = python_entry(reference, found, context, here, project)
            files = [path for path in map(Path, found.files) if path.is_relative_to(project)]
        if entry:
            path = folder / f"{_ENTRY}.{'mjs' if is_script(reference) else 'py'}"
            # One that an interrupted command left is as good as new.
            if not (path.is_file() and path.read_bytes() == entry.encode()):
                _require_free(path, reference)
                _write(path, entry.encode(), undo)
            written.append(path)
            settings["agent"] = f"{path.name}:run"
        sources = Sources(files)
        traces = await learner.learn(inputs or [GREETING], sources)
        _require_reached(reference, traces, entry, sources)
        done = _summary(learner, sources, traces, inputs, [*written, folder / _CASES / "first.yaml"])
        _make_folder(folder / _CASES, undo)
        _write(Path(done.files[-1]), _first_cases(inputs, traces, done).encode(), undo)
        if not os.path.lexists(schema := folder / "suite.schema.json"):
            _write(schema, msgspec.json.format(msgspec.json.encode(suite_schema())), undo)
            done.files.append(str(schema))
        _write(suite_file, "".join(_suite_text(learner)).encode(), undo)
        undo.pop_all()
    return done


def _require_free(path: Path, reference: str) -> None:
    if os.path.lexists(path):
        again = f"seatrial init evals --agent {shlex.quote(reference)}"
        raise InputError(
            f"{path} exists already, so nothing was written. Name another folder, as in: {again}"
        )


def _make_folder(folder: Path, undo: ExitStack) -> None:
    try:
        for each in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
            each.mkdir()
            undo.callback(_remove_if_empty, each)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _write(path: Path, content: bytes, undo: ExitStack) -> None:
    write_new(path, content)
    undo.callback(path.unlink, missing_ok=True)


def _require_reached(reference: str, traces: list[Trace], entry: str | None, sources: Sources) -> None:
    """Refuse to write a suite for an agent that crashed before it did anything."""
    if any(trace.ending == "completed" or trace.steps for trace in traces):
        return
    trace = traces[0]
    lines = [f"{reference} failed in the sandbox before it called a model or a tool: {trace.detail}"]
    lines += [f"The sandbox {each.summary}." for each in trace.events[:3] if each.kind != "process"]
    key = re.search(r"KeyError: '(\w+)'", trace.detail)
    if key and sources.mention(rf"""context\[["']{key[1]}["']\]"""):
        lines.append(f"It reads that from `task.context`. Add --context {key[1]}=VALUE.")
    elif entry:
        lines.append(
            f"It was called like this:\n\n{entry}\nIf that is wrong, write your own, and name it with --agent."
        )
    raise InputError("\n".join(lines))


def _summary(
    learner: Learner, sources: Sources, traces: list[Trace], inputs: list[str], files: list[Path]
) -> Initialized:
    profile = learner.profile
    tools = [name for name in {**profile.tools, **learner.tools} if name not in learner.handoffs]
    return Initialized(
        files=list(map(str, files)),
        model=f"{profile.provider}:{profile.model}" if profile.model else None,
        rules=len(split_rules(profile.prompt)),
        tools=tools,
        mocks={name: tool.get("replaces") for name, tool in learner.tools.items()},
        unmocked=learner.unmocked,
        irreversible=[name for name in tools if looks_irreversible(name)],
        warnings=list(dict.fromkeys(_warnings(learner, sources, traces, inputs or [GREETING]))),
    )


def _warnings(learner: Learner, sources: Sources, traces: list[Trace], inputs: list[str]) -> Iterator[str]:
    for said, trace in zip(inputs, traces, strict=True):
        if trace.ending != "completed":
            yield f"The case {brief(said, 60)} does not pass yet: {trace.detail}"
        elif not trace.text.strip():
            yield f"The agent returned nothing for {brief(said, 60)}. Have its entry function return the answer."
        elif not isinstance(trace.output, str) and re.search(r'"(role|messages)"', trace.text):
            yield "The agent returns whole messages. Have its entry function return only the answer's text."
        yield from (f"The sandbox {each.summary}." for each in trace.events[:3] if each.kind != "process")
    if names := [name for name, value in learner.env.items() if PLACEHOLDER in value]:
        yield f"The agent needs {some_of(names)}, so `env` has made-up values. Change any that matter."
    if "$SEATRIAL_MCP_URL" in learner.env.values():
        yield "The agent's MCP server was not contacted. List its tools under `tools`, which now stand in for it."
    if sources.mention(r"\btools\.schemas\b"):
        yield "The agent gets its tools from the suite, which has only those that it used. Add the rest to `tools`."
    if "env_file" in learner.settings:
        yield "The suite reads .env. Where CI has no such file, remove `env_file` and export the variables."


def _first_cases(inputs: list[str], traces: list[Trace], done: Initialized) -> str:
    if not inputs:
        called = {call.name for call in traces[0].tool_calls}
        forbidden = [name for name in done.irreversible if name not in called]
        expect = {"must_complete": True} | ({"forbidden_calls": forbidden} if forbidden else {})
        head = "# This shows only that the agent runs, and does nothing rash when greeted.\n"
        return head + yaml_document([{"id": "greeting", "input": GREETING, "expect": expect}])
    cases = []
    for number, (said, trace) in enumerate(zip(inputs, traces, strict=True), 1):
        calls = [call.name for call in trace.tool_calls if call.name in done.mocks or call.served]
        calls = [name for name in dict.fromkeys(calls) if not gives_the_answer(name)]
        expect = {"must_complete": True} | ({"calls": calls} if calls else {})
        cases.append({"id": f"first-{number}", "input": said, "expect": expect})
    head = (
        "# The calls are those that the agent made once, with made-up results. Check that they are right.\n"
    )
    return head + yaml_document(cases)


def _suite_text(learner: Learner) -> Iterator[str]:
    yield "# yaml-language-server: $schema=suite.schema.json\n"
    yield yaml_document({key: value for key, value in learner.suite().items() if key != "tools"})
    if learner.tools or learner.unmocked:
        yield "\n# The results are made up. Give each the shape of a real one.\n"
        yield "tools:\n" if learner.tools else "# tools:\n"
    for name, tool in learner.tools.items():
        if looks_irreversible(name):
            yield "  # This looks irreversible. Put it under `forbidden_calls` wherever it would be wrong.\n"
        yield f"  {inline(name)}:\n"
        yield from (f"    {key}: {inline(value)}\n" for key, value in tool.items())
    for name in learner.unmocked:
        yield f"  # {inline(name)}: {{replaces: FILE:FUNCTION, returns: {{ok: true}}}}\n"
    yield f'\n# Every file of cases in this folder joins the suite.\ncases: ["{_CASES}/**/*"]\n'


def print_initialized(console: Console, done: Initialized) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(plain(line, style), soft_wrap=True)

    tools = counted(len(done.tools), "tool")
    if done.model:
        say(f"The agent calls {done.model}, with {counted(done.rules, 'rule')} in its prompt and {tools}.")
    else:
        say(f"The agent called no model that Seatrial could see. It has {tools}.")
    for name, function in done.mocks.items():
        mark = ", and looks irreversible" if name in done.irreversible else ""
        say(f"  {name} is mocked{f' in place of {function}' if function else ''}{mark}.")
    for name, why in done.unmocked.items():
        mark = " looks irreversible, and" if name in done.irreversible else ""
        say(f"  {name}{mark} has no mock: {why}. It runs for real, inside the sandbox.", "yellow")
    if done.unmocked:
        say("  To mock one, give it `replaces: FILE:FUNCTION` or `route: GET $URL/PATH` under `tools`.")
    for warning in done.warnings:
        say(f"Warning: {warning}", "yellow")
    say(f"Wrote {', '.join(done.files)}.")
    console.print()
    suite, cases = shlex.quote(done.files[0]), Path(done.files[0]).parent / _CASES
    say(f"Next: seatrial run {suite}")
    say("Add cases, from logs or from the prompt:")
    for option, name in (("--from LOGS ", "production.yaml"), ("", "rules.yaml")):
        say(f"  seatrial generate {suite} {option}--out {shlex.quote(str(cases / name))}")
    say(f"Then commit these files, and gate each change: seatrial run {suite} --baseline-ref HEAD")
