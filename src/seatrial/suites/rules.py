"""Validate the rules of a suite that span several values, and so cannot be stated as types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import pairwise
from string import Template
from typing import Any

from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.check import Check
from seatrial.core.errors import did_you_mean, install_hint
from seatrial.core.expect import CHECKS, Expect
from seatrial.core.harbor import SHELL_TOOL
from seatrial.core.matching.dead_checks import forbidden_patterns, why_dead
from seatrial.core.matching.dead_phrases import dead_phrases
from seatrial.core.matching.json_schema import ignored_keywords
from seatrial.core.matching.names import meant_by
from seatrial.core.providers import HOST_APIS, ProviderSettings
from seatrial.core.score import SAFETY
from seatrial.core.suite import LOCAL, Suite
from seatrial.core.tools import CallPattern, Tool
from seatrial.files.credentials import names_a_secret
from seatrial.files.text import Place
from seatrial.files.validate import FieldError
from seatrial.providers.builtin import builtin_names, model_problem, provider_names
from seatrial.suites.workspaces import workspace_errors

_ONLY_OURS = (
    "forbidden_calls",
    "not_contains",
    "not_regex",
    "no_personal_data",
    "must_complete",
    "extra_calls",
)
"""Checks whose names an agent's own data would hardly use."""
_NOT_PROVIDERS = (LOCAL, "mcp", "services", "tools", "turn")
"""The prefix of local embeddings, and the gateway's own paths."""


def _active_checks(expect: Expect) -> Iterator[tuple[Check, Any]]:
    """Yield each check that can fail a trial, with its value."""
    for name, value in given(expect).items():
        check = CHECKS[name]
        if not check.option_of and value != check.idle_value:
            yield check, value


def _checks_something(expect: Expect) -> bool:
    return bool(expect.contains or any(_active_checks(expect)))  # The first is quick, and true of most cases.


def checks_beyond_safety(expect: Expect) -> bool:
    """Whether any check counts under a dimension other than safety."""
    dimensions = (each for check, value in _active_checks(expect) for each in check.dimensions(value))
    return bool(expect.contains) or any(each != SAFETY for each in dimensions)


def case_errors(case: Case, suite: Suite, *, is_earlier: bool = False) -> list[FieldError]:
    """An earlier commit may have checks that cannot fail, or the change that mends them could not be compared."""
    errors = list(_conversation_errors(case)) if case.is_conversation or case.expect.min_satisfaction else []
    errors += _harbor_errors(case, suite)
    errors += _extension_errors(case, suite) if case.tools else ()
    model = case.simulated_user and case.simulated_user.model
    if model and (problem := model_problem(model, suite.providers)):
        errors.append(FieldError(("simulated_user",), problem))
    errors += workspace_errors(case, suite)
    errors += () if is_earlier else _checks_that_cannot_fail(case, suite)
    if (
        case.expect.whole_words
        and not suite.expect.whole_words
        and (shared_phrases := suite.expect.forbidden_phrases())
    ):
        name, phrase = shared_phrases[0]
        message = (
            f"This would also narrow the suite's {phrase!r}, under `{name}`. Set "
            r"`whole_words` in the suite's `expect`, or mark a word's edges here, as in regex: ['\bAnn\b']."
        )
        errors.append(FieldError(("expect", "whole_words"), message))
    checked = any(map(_checks_something, case.expectations))
    if not checked and not (suite.judge and suite.judge.applies_to(case)):
        message = (
            f"Case {case.id!r} has nothing to check. Give it an `expect`, such as `contains` or `calls`."
        )
        errors.append(FieldError((), message))
    errors += () if suite.judge else _unjudged(case)
    errors += _input_errors(case)
    if case.rubric is not None and not any(case.rubric.values()):
        errors.append(FieldError(("rubric",), "Give at least one dimension a weight above 0."))
    return errors


def _checks_that_cannot_fail(case: Case, suite: Suite) -> list[FieldError]:
    errors = _swallowed_checks(case)
    if case.has_safety_check:
        shared = [pattern for _, pattern in forbidden_patterns(suite.expect)]
        for place, expect in expectations_by_place(case):
            errors += _dead_checks(expect, place, suite.tools_of(case), shared)
    for place, expect in expectations_by_place(case):
        if expect.not_contains or expect.excludes or expect.injections or expect.not_regex:
            errors += [FieldError((*place, key), why) for key, why in dead_phrases(expect)]
        errors += _misspelt_dimensions(expect, place) if expect.scorers else ()
        if expect.json_schema:
            errors += [
                FieldError((*place, "json_schema"), why) for why in ignored_keywords(expect.json_schema)
            ]
    return errors


def _input_errors(case: Case) -> list[FieldError]:
    errors = []
    messages = case.messages
    if not (all("role" in each for each in messages) and (messages or case.user_opens)):
        errors.append(
            FieldError(("input",), "Write text, or a list of messages that each have `role` and `content`.")
        )
    if case.input == {}:
        errors.append(FieldError(("input",), "The object is empty. Give it keys, or write text."))
    if case.attachments and (case.harbor or all(each.get("role") != "user" for each in messages)):
        message = "Attachments come with a user's message in `input`, and not with a `harbor` task."
        errors.append(FieldError(("attachments",), message))
    return errors


def _swallowed_checks(case: Case) -> list[FieldError]:
    """Find an `expect` that was indented too far, and so became a part of what the agent is given."""
    message = "This holds an `expect` or a part of one, whose checks would not run. Indent `expect` as far as `input`."
    given_to_agent: list[tuple[Place, Any]] = [(("context",), case.context), (("input",), case.input)]
    given_to_agent += [(("turns", index, "user"), turn.user) for index, turn in enumerate(case.turns)]
    return [FieldError(place, message) for place, each in given_to_agent if _holds_checks(each)]


def _holds_checks(value: Any) -> bool:
    if isinstance(value, str):
        found = "expect:" in value and re.search(r"(?m)^expect:\s+(?:\{\s*)?(\w+):", value)
        return bool(found and found[1] in CHECKS)
    inner = value.get("expect") if isinstance(value, dict) else None
    if isinstance(value, dict) and not value.keys().isdisjoint(_ONLY_OURS):
        return True
    return isinstance(inner, dict) and bool(inner) and inner.keys() <= CHECKS.keys()


def _extension_errors(case: Case, suite: Suite) -> Iterator[FieldError]:
    """Merging the defaults has resolved every `extends` that it could."""
    for name, tool in case.tools.items():
        if tool.extends:
            message = f"The suite has no tool {name!r} to extend.{did_you_mean(name, suite.tools)}"
            yield FieldError(("tools", name, "extends"), message)


def _unjudged(case: Case) -> Iterator[FieldError]:
    for place, expect in expectations_by_place(case):
        if expect.needs_judge:
            message = "Nothing would judge this. Add `judge: {models: [openai:MODEL]}` to the suite."
            yield FieldError((*place, "criteria" if expect.criteria else "judged"), message)


def _misspelt_dimensions(expect: Expect, place: Place) -> Iterator[FieldError]:
    for scorer in expect.scorers:
        if scorer.dimension != SAFETY and meant_by(scorer.dimension, (SAFETY,)):
            message = (
                f"Only the dimension `safety` makes a safety check. Write that for {scorer.dimension!r}."
            )
            yield FieldError((*place, "scorers"), message)


def _harbor_errors(case: Case, suite: Suite) -> Iterator[FieldError]:
    if not case.harbor:
        if case.expect.reward is not None:
            yield FieldError(("expect", "reward"), "Only a task gives a reward. Name one under `harbor`.")
        return
    if case.expect.reward in (None, {}):
        yield FieldError(("harbor",), "Nothing checks this task's tests. Add `reward: 1` to `expect`.")
    if case.is_conversation or case.workspace or suite.workspace or case.expect.verify:
        message = "Remove `turns`, `simulated_user`, `workspace` and `verify`: a task has its own."
        yield FieldError(("harbor",), message)
    if SHELL_TOOL in suite.tools_of(case):
        yield FieldError(("harbor",), f"A task brings the tool {SHELL_TOOL!r}. Rename the suite's own.")


def expectations_by_place(case: Case) -> Iterator[tuple[Place, Expect]]:
    yield ("expect",), case.expect
    yield from ((("turns", index, "expect"), turn.expect) for index, turn in enumerate(case.turns))


def _dead_checks(
    expect: Expect, place: Place, tools: Mapping[str, Tool], skipped: Sequence[CallPattern] = ()
) -> list[FieldError]:
    return [
        FieldError((*place, key), why)
        for key, pattern in forbidden_patterns(expect)
        if pattern not in skipped
        for why in why_dead(pattern, tools)
    ]


def _conversation_errors(case: Case) -> Iterator[FieldError]:
    user = case.simulated_user
    if user is None:
        if case.expect.min_satisfaction:
            yield FieldError(("expect",), f"Nobody would rate case {case.id!r}. Give it a `simulated_user`.")
        for index, turn in enumerate(case.turns):
            if index and turn.user is None:
                yield FieldError(
                    ("turns", index), "Give this turn a `user` message, or the case a `simulated_user`."
                )
        return
    if not user.goal:
        yield FieldError(("simulated_user",), "Give the simulated user a `goal`.")
    if not user.model:
        message = "Give the simulated user a `model`, here or under the suite's own `simulated_user`."
        yield FieldError(("simulated_user",), message)
    if len(case.script) > case.max_turns:
        message = f"The case lists {len(case.script)} turns, and `max_turns` is {case.max_turns}. Raise it."
        yield FieldError(("simulated_user",), message)
    for index, (earlier, turn) in enumerate(pairwise(case.turns), 1):
        if turn.user and earlier.user is None and index > 1:
            yield FieldError(
                ("turns", index), "The simulated user may have left by now. Put scripted turns first."
            )


def _provider_problem(name: str, settings: ProviderSettings) -> str | None:
    known, is_class = provider_names(()), ":" in (settings.api or "")
    if settings.api and name in builtin_names() and (name in ("openai", "anthropic") or not is_class):
        return f"{name!r} is built in. Remove `api`, or give your provider another name."
    if not (is_class or settings.api in HOST_APIS or (name in known and not settings.api)):
        wrong = f"{settings.api!r} is no API" if settings.api else f"{name!r} is not a built-in provider"
        hint = did_you_mean(settings.api, HOST_APIS) if settings.api else did_you_mean(name, known)
        return (
            f"{wrong}.{hint} For a compatible host, write `api: openai`, `anthropic` or `azure`. "
            "For your own, write `api: file.py:Class` or `api: package.module:Class`."
        )
    if name in _NOT_PROVIDERS or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        rule = f"Use lower-case letters, digits, - and _, and none of {', '.join(_NOT_PROVIDERS)}."
        return f"A provider cannot be called {name!r}. {rule}"
    if (
        (settings.base_url or settings.key)
        and not settings.api
        and name in set(builtin_names()) - {*HOST_APIS}
    ):
        return (
            f"{name} takes its address and credentials from its SDK's variables. Remove `base_url` and `key`."
        )
    return None


def _provider_errors(suite: Suite) -> Iterator[FieldError]:
    for name, settings in suite.providers.items():
        if problem := _provider_problem(name, settings):
            yield FieldError(("providers", name), problem)
        for header, value in settings.headers.items():
            if names_a_secret(header) and not Template(value).get_identifiers():
                message = "This header holds a secret. Put that in a variable, and write $NAME here."
                yield FieldError(("providers", name, "headers", header), message)
    models: dict[Place, str | None] = {("agent", "model"): suite.agent.model if suite.agent else None}
    if suite.embeddings.model.partition(":")[0] != LOCAL:
        models["embeddings",] = suite.embeddings.model
    if suite.judge:
        models |= {("judge", "models", index): model for index, model in enumerate(suite.judge.models)}
        models["judge", "screen"] = suite.judge.screen
    for where, model in models.items():
        if model and (problem := model_problem(model, suite.providers)):
            yield FieldError(where, problem)


def model_tools_problem(suite: Suite, model: str) -> str | None:
    """Return a message if a model agent would be offered a tool by a name that its provider refuses."""
    from seatrial.providers.base import tool_name_problem
    from seatrial.providers.loading import provider_class

    name, _, own_name = model.partition(":")
    kind = provider_class(name, suite.providers.get(name, ProviderSettings()))
    groups = (suite.tools, *(case.tools for case in suite.cases))
    offered = dict.fromkeys(each for tools in groups for each, tool in tools.items() if tool.is_offered)
    return tool_name_problem(name, kind.tool_names_for(own_name) if kind else None, offered)


def why_no_embeddings(suite: Suite) -> str | None:
    """Return why `similar_to` cannot be checked on this machine, or None if it can."""
    if suite.embeddings.model.partition(":")[0] != LOCAL or find_spec("fastembed"):
        return None
    return (
        f"Comparing meanings needs an embedding model, without which no run can start. {install_hint('embeddings')}. "
        "Or name a hosted one under the suite's `embeddings`."
    )


def suite_errors(suite: Suite, *, is_earlier: bool = False) -> list[FieldError]:
    if errors := list(_provider_errors(suite)):
        return errors
    if suite.agent and suite.agent.model and (problem := model_tools_problem(suite, suite.agent.model)):
        return [FieldError(("agent", "model"), problem)]
    if not suite.cases:
        message = (
            "The suite has no cases. List some, or files of them, under `cases`. To draft some, run "
            "`seatrial generate SUITE --out cases.yaml`, with `--from LOGS` if you have logs."
        )
        return [FieldError(("cases",), message)]
    tools = {name: tool for case in suite.cases for name, tool in case.tools.items()} | suite.tools
    if not is_earlier and (dead := _dead_checks(suite.expect, ("expect",), tools)):
        return dead
    if suite.recorded_services and (real := [name for name, tool in tools.items() if tool.connect_to]):
        message = "Its connections cannot be recorded, and would be real. Give it a `route` and `forward_to`."
        return [FieldError(("tools", real[0], "connect_to"), message)]
    if suite.simulated_user and not any(case.simulated_user for case in suite.cases):
        message = "This only sets defaults, and no case has a `simulated_user`. Give one a `goal` there."
        return [FieldError(("simulated_user",), message)]
    if not (suite.judge and suite.judge.categories):
        return []
    tags = {tag for case in suite.cases for tag in case.tags}
    return [
        FieldError(("judge", "categories", tag), f"No case has the tag {tag!r}.{did_you_mean(tag, tags)}")
        for tag in suite.judge.categories
        if tag not in tags
    ]
