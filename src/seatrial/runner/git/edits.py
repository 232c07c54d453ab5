"""Find what a change did to its own suite since an earlier commit."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.analysis.edits import are_many
from seatrial.analysis.policy import loosened, measured_more_loosely
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Edits
from seatrial.core.suite import Suite
from seatrial.files.project import import_folders
from seatrial.files.text import read_bytes
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.checkout import Checkout, module_file
from seatrial.runner.git.dependencies import changed_dependencies
from seatrial.runner.git.repository import git
from seatrial.runner.git.untracked import is_installed, may_be_built_from, named_in
from seatrial.runner.identity import project_files
from seatrial.runner.project import ProjectSource
from seatrial.sandbox.config import SandboxConfig
from seatrial.suites.digests import describe_cases
from seatrial.suites.references import with_all_imports
from seatrial.suites.select import Selection, select

if TYPE_CHECKING:
    from seatrial.runner.session import Session
    from seatrial.store.store import Store


def edits_since(
    checkout: Checkout, project: ProjectSource, now: Suite, selection: Selection, store: "Store | None" = None
) -> Edits:
    """Compare `now`, a suite of `project`, with the checkout's version of it."""
    if before := checkout.suite(now, store):
        queries = before.source.added_queries.keys() & now.source.added_queries.keys()
        before, now = (
            with_all_imports(before, checkout.project.boundary, queries),
            with_all_imports(now, project.boundary, queries),
        )
        return _edits_between(_with_moves(checkout, before, now), now, selection)
    return Edits(cases=0, is_new=True, removed=checkout.suites_replaced_by(now))


def _with_moves(checkout: Checkout, before: Suite, now: Suite) -> Suite:
    """Follow each replaced function that was moved or renamed. One that is still there would now run for real."""
    folder, tools = Path(now.source.folder), dict(before.tools)
    for name, tool in before.tools.items():
        if tool.replaces and (new := now.tools.get(name)) and new.replaces not in (None, tool.replaces):
            file = module_file(checkout.repository, folder, tool.replaces)
            function = re.escape(re.split("[:.]", tool.replaces)[-1]).encode()
            if not (
                file
                and re.search(
                    rb"(?m)^\s*(?:(?:async )?def %b\(|%b *=)" % (function, function), read_bytes(file)
                )
            ):
                tools[name] = replace(tool, replaces=new.replaces)
    return replace(before, tools=tools)


def _edits_between(before: Suite, now: Suite, selection: Selection) -> Edits:
    """An added check counts as an edit: if both agents fail it, it hides that only one of them is broken."""
    old, new = ({info.id: info for info in describe_cases(each, each.cases)} for each in (before, now))
    edited = {id for id, info in old.items() if id not in new or new[id].digest != info.digest}
    chosen = {case.id: None for case in select(now, selection)}
    held = chosen.keys() & old.keys()
    with suppress(InputError):  # The selection may name a tag or a case that is new.
        held |= {case.id for case in select(before, selection)}
    renamed = {new[id].digest for id in chosen if id not in old}
    held -= {id for id in old if id not in new and old[id].digest in renamed}
    changed = tuple(id for id in old if id in held and (id in edited or id not in chosen))
    rechecked = tuple(id for id in changed if id in chosen and new[id].golden != old[id].golden)
    kept = () if are_many(len(changed), len(held)) else {id for id in rechecked if not is_held_out(id)}
    repeats, prices = (before.repeats, now.repeats), (before.prices, now.prices)
    return Edits(
        cases=len(held),
        changed=changed,
        rechecked=rechecked,
        earlier=tuple(
            Case(id=case.id, input=case.input, expect=case.expect, turns=case.turns)
            for case in before.cases
            if case.id in kept
        ),
        protected=tuple(
            id
            for id, info in old.items()
            if (info.critical or info.safety)
            and (id in edited or info.critical > new[id].critical or (id in held and id not in chosen))
        ),
        added=tuple(id for id in chosen if id not in old),
        rejudged=any(_has_another_judge(info, new.get(id)) for id, info in old.items()),
        loosened=(*loosened(before.gate, now.gate), *measured_more_loosely(now.gate, repeats, prices)),
    )


def with_agent_changes(edits: Edits, today: "Session", then: "Session") -> Edits:
    """Add how the commit's agent differs from today's: in the libraries that it could not have, or not at all."""
    checkout, config, old = then.host.checkout, today.trial_runner.config, then.trial_runner.config
    assert checkout
    kind = kind_of(config.agent)
    languages = [each for each in kind.languages if not (each == "python" and old.agent.lock)]
    places = kind.code_locations(config.folder, import_folders(config.folder, config.project))
    folders = [path if path.is_dir() else path.parent for path in places if path.exists()] or [config.folder]
    inside = [path.relative_to(top) for path in folders if path.is_relative_to(top := checkout.repository)]
    dependencies = changed_dependencies(checkout.copy, checkout.repository, inside, languages)
    same_agent = _is_same_agent(today, then)
    if not same_agent and config.agent.image == old.agent.image and _is_built_here(config):
        dependencies += (f"whatever was built into the image {config.agent.image}, which both agents name",)
    return replace(
        edits,
        dependencies=dependencies,
        same_agent=same_agent and not checkout.missing_submodules,
        not_from_commit=tuple(_not_from_commit(checkout, today, old)),
        absolute_paths=() if checkout.project.boundary else _named_by_absolute_path(checkout, today, old),
    )


def _not_from_commit(checkout: Checkout, today: "Session", old: SandboxConfig) -> Iterator[str]:
    """Describe what the commit's agent uses, but could not be given as the commit would have it."""
    yield from (f"the submodule {name}, whose commit is not at hand" for name in checkout.missing_submodules)
    top, hidden = checkout.repository, set(today.trial_runner.config.hidden)
    lent = [path for path in checkout.lent if path not in hidden and not is_installed(path)]
    for path in lent:
        if path in checkout.untracked:
            yield f"{path.relative_to(top)}, which git neither tracks nor ignores"
    changed = [path for path in checkout.changed if path not in hidden]
    if built := [path for path in lent if changed and may_be_built_from(path, changed)]:
        project = today.trial_runner.config.project
        code = project if project.is_relative_to(top) else top
        for path in named_in(checkout.commit, code, built, _settings(old)):
            yield f"{path.relative_to(top)}, which git ignores and may be built from files that changed"


def _named_by_absolute_path(checkout: Checkout, today: "Session", old: SandboxConfig) -> tuple[str, ...]:
    """List the changed files that the commit's agent may reach in the working copy."""
    top, hidden = checkout.repository, set(today.trial_runner.config.hidden)
    lines = git(top, "grep", "-IFh", f"-e{top}", checkout.commit, "--", ":!*.md", ":!*.ipynb") or ""
    named = re.findall(rf"{re.escape(str(top))}[^\s\"'`:,{{*]*", "\n".join([lines, *_settings(old)]))
    reached = (path for path in checkout.changed if any(map(path.is_relative_to, map(Path, set(named)))))
    return tuple(os.path.relpath(path, top) for path in reached if path not in hidden)


def _settings(config: SandboxConfig) -> list[str]:
    agent = config.agent
    return [agent.python or "", *agent.program, *agent.mounts.values(), *config.env.values()]


def _is_built_here(config: SandboxConfig) -> bool:
    """Return whether the agent is an image that this project builds, under a name that a new build can take."""
    agent = config.agent
    if not agent.image or "@" in agent.image or agent.mounts:
        return False
    folders = (config.folder, config.project, *config.project.glob("*/"))
    return any((folder / name).is_file() for folder in folders for name in ("Dockerfile", "Containerfile"))


def _is_same_agent(today: "Session", then: "Session") -> bool:
    """The two digests cannot tell, since a checkout links to some files and lacks others."""
    now, old = today.trial_runner.config, then.trial_runner.config
    suites = [
        (each.trial_runner.environment.agent_env, each.suite.tools, [case.tools for case in each.suite.cases])
        for each in (today, then)
    ]
    if (now.agent, now.replaced) != (old.agent, old.replaced) or suites[0] != suites[1]:
        return False
    files, old_files = project_files(today.trial_runner), project_files(then.trial_runner)
    assert then.host.checkout
    for path in then.host.checkout.linked:
        old_files.pop(os.path.relpath(path, now.project), None)
    added = files.keys() - old_files.keys()
    if added and not today.host.project.boundary:
        listed = git(now.project, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        added &= set(listed.split("\0")) if listed else added
    return not added and old_files.items() <= files.items()


def _has_another_judge(then: CaseInfo, now: CaseInfo | None) -> bool:
    return bool(then.judge and now and now.judge and now.judge != then.judge)
