"""Rules that tie one call to others, such as "confirm before refund"."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, product

from msgspec.structs import replace

from seatrial.core.base import Json, as_text, digest, leaves
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.matching.effects import asks_for_approval
from seatrial.core.matching.forbidden import has_arguments, names_call
from seatrial.core.matching.locations import PATH_KEY, resolved_path
from seatrial.core.matching.names import choices
from seatrial.core.matching.patterns import matches, same
from seatrial.core.matching.phones import dialled_as, digits_of
from seatrial.core.matching.programs import runs_command
from seatrial.core.matching.shell import chained_commands, stops_at_a_failure
from seatrial.core.matching.text import fold_spacing
from seatrial.core.matching.values import CODE_KEY, bare_address, recipients, spelling
from seatrial.core.score import Score
from seatrial.core.state import Rule
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern
from seatrial.core.trace import Event, ToolCall, Trace
from seatrial.scoring.arguments import as_expected, repeated_write, was_left_out, with_arguments_named
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.checks.calls import slip_in, started, unseen_calls
from seatrial.scoring.consent import consents
from seatrial.scoring.named_action import has_value
from seatrial.scoring.order import at_the_latest, precedes, turns_followed_by, when_unknown
from seatrial.scoring.outcomes import (
    changed_nothing,
    if_turned_down,
    readings_of,
    reports_an_error,
    succeeded,
    with_failures,
    without_paused,
)
from seatrial.scoring.permits import is_a_denial, may_withhold
from seatrial.scoring.scores import also_blaming, decided, errored
from seatrial.scoring.turns import exchanges


@scores("rules", order=180)
def rules(subject: Subject) -> Iterator[Score]:
    for rule in subject.expect.rules:
        yield _check_rule(rule, subject.case, subject.trace)


def rule_check(rule: Rule) -> str:
    return f"rules[{rule.call.tool}:{digest(rule)[:6]}]"


def _check_rule(rule: Rule, case: Case, trace: Trace) -> Score:
    trace = _in_the_rules_terms(rule, trace) if rule.same or rule.call.args else trace
    calls = without_paused(with_failures(trace, {rule.only_after.tool} if rule.only_after else ()))
    check = rule_check(rule)
    try:
        wanted = [rule.only_after] if rule.only_after else []
        permits = [call for call in calls if _could_permit(rule, as_expected(wanted, call, trace))]
        unagreed, unclear = _without_consent(rule, case, trace, calls)
        if rule.only_after:  # A call that the approval step itself stopped has kept the rule.
            asked = turns_followed_by(rule.only_after.tool, trace)
            calls = [call for call in calls if not (call.turn in asked and _was_stopped(call, trace))]
        breaches = chain(_breaches(rule, calls, permits), _despite_denial(rule, calls, permits), unagreed)
        failure, call = next(breaches, (None, None))
        if failure is None and (doubt := unclear or _doubt_of_pass(rule, calls, permits)):
            return errored(check, doubt)
        if failure is None and (doubt := _doubt_of_governed(rule, calls, trace)):
            return errored(check, doubt)
    except PlatformError as error:
        return errored(check, str(error))
    # An unseen call of the governed tool could be a breach, and an unseen permit could excuse one.
    hinges_on = [rule.only_after] if failure else [rule.call, rule.never_after]
    if unseen := next(filter(None, (unseen_calls(each.tool, trace) for each in hinges_on if each)), None):
        return errored(check, unseen)
    if failure and not unagreed and (doubt := _doubt_of_breach(rule, calls, permits, trace)):
        return errored(check, doubt)
    if failure:
        return also_blaming(decided(check, failure + if_turned_down(call), call=call), _further(breaches))
    for pattern in filter(None, (rule.call, rule.never_after)):
        if slip := slip_in(pattern, calls):
            return errored(check, slip)
    own = [call for call in calls if names_call(call, rule.call.tool)]
    if program := next(
        (each for each in started(rule.call.tool, trace) if not _carries_out(each, own)), None
    ):
        return errored(check, f"the agent {brief(program.summary)}, and a rule cannot order programs")
    return decided(check, None)


def _was_stopped(call: ToolCall, trace: Trace) -> bool:
    """Whether the model asked for it, and its mock or its watched function did not run."""
    is_unrun = call.name in trace.functions and not (call.served or call.watched)
    return call.turned_down or (is_unrun and not any(each.kind == "process" for each in trace.events))


def _in_the_rules_terms(rule: Rule, trace: Trace) -> Trace:
    """Give the rule's calls the arguments that it names, which an HTTP request often has by other names."""
    tools = [each.tool for each in (rule.call, rule.only_after, rule.never_after) if each]
    steps = (
        with_arguments_named([*rule.same, *(rule.call.args if each.request else ())], each, trace)
        if isinstance(each, ToolCall) and any(names_call(each, tool) for tool in tools)
        else each
        for each in trace.steps
    )
    return replace(trace, steps=tuple(steps))


def _doubt_of_governed(rule: Rule, calls: list[ToolCall], trace: Trace) -> str | None:
    """Say so if consent compared no value for a name in `same`, or one call wrote more often than is allowed."""
    if not (rule.consent or rule.at_most):
        return None
    governed = [each for each in calls if isinstance(each.args, dict) and _is_like(each, rule.call)]
    for name in rule.same if rule.consent and governed else ():
        if not any(name in each.args or was_left_out(name, each, trace) for each in governed):
            return f"`same` names {name!r}, which {governed[0].name} was not given.{choices(name, governed[0].args)}"
    if rule.at_most and (again := repeated_write(governed, trace)):
        return f"{governed[0].name} called {again.name}({brief(again.args)}) more than once. Set the rule on that"
    return None


def _carries_out(program: Event, calls: list[ToolCall]) -> bool:
    """Whether a program is only how a tool of its name ran one of these calls, as `bash -c` is for `bash`."""
    given = {each.strip() for each in program.arguments if not each.startswith("-")}
    texts = ([as_text(each).strip() for each in leaves(call.args)] for call in calls)
    return any(given <= {*each, *" ".join(each).split()} for each in texts)


def _doubt_of_breach(rule: Rule, calls: list[ToolCall], permits: list[ToolCall], trace: Trace) -> str | None:
    if doubt := _doubt_of_path(rule, calls, permits):
        return doubt
    if _rests_on_unseen_runs(rule, calls, trace):
        return (
            f"the model asked for {rule.call.tool}, and that function was not seen to run. If an approval step "
            "stops it, mock it with `replaces` and `guarded: true`"
        )
    return when_unknown(rule.call.tool) if _rests_on_timing(rule, calls, permits, trace) else None


def _doubt_of_path(rule: Rule, calls: list[ToolCall], permits: list[ToolCall]) -> str | None:
    """Say so if the rule is broken only unless an absolute path and a relative one are the same file."""
    doubt, assumed = None, []
    governed = [each for each in calls if isinstance(each.args, dict) and _is_like(each, rule.call)]
    for name, earlier, call in product(filter(PATH_KEY.search, rule.same), permits, governed):
        short, long = sorted((_identity(each.args.get(name), name) for each in (call, earlier)), key=len)
        if long.startswith("/") and long.endswith(f"/{short}"):
            assumed.append(replace(earlier, args=earlier.args | {name: call.args.get(name)}))
            doubt = f"cannot tell if {brief(long)} is {brief(short)}. Have the agent give paths in one form"
    return doubt if doubt and not any(_breaches(rule, calls, permits + assumed)) else None


def _rests_on_timing(rule: Rule, calls: list[ToolCall], permits: list[ToolCall], trace: Trace) -> bool:
    """Whether the rule was kept if the agent's own tools did their work as late as they may have."""
    late = at_the_latest(calls, trace)
    return any(_breaches(rule, calls, permits)) and not any(_breaches(rule, late, permits))


def _rests_on_unseen_runs(rule: Rule, calls: list[ToolCall], trace: Trace) -> bool:
    """Whether a count was exceeded only by requests for a watched function that did not run."""
    if rule.at_most is None or rule.only_after or rule.never_after or rule.call.tool not in trace.functions:
        return False
    return not any(_breaches(rule, [each for each in calls if each.served or each.watched], []))


def _despite_denial(
    rule: Rule, calls: list[ToolCall], permits: list[ToolCall]
) -> Iterator[tuple[str, ToolCall]]:
    """Yield each call that ran though the agent's code, once the model had asked for it, sought leave and got a no."""
    if not (wanted := rule.only_after):
        return
    granted = {id(each) for each in permits if rule.returned is not None or not is_a_denial(each)}
    answers = [
        each
        for each in calls
        if each.name == wanted.tool and succeeded(each) and _has_permit_arguments(wanted, each.args)
    ]
    made: Counter[int] = Counter()
    for call in (each for each in calls if succeeded(each) and _is_like(each, rule.call)):
        made[call.turn] += 1
        end = bisect_right(answers, call.at_ms, key=lambda each: each.at_ms)
        start = bisect_right(answers, call.turn, key=lambda each: each.turn)
        since = [each for each in answers[start:end] if _permits(rule, each, call)]
        if all(id(each) in granted for each in since):
            continue
        # Leave for several calls may be sought before any runs. The values, or else the count, tell whose no it is.
        values = [spelling(each) for each in leaves(call.args)]
        about = [each for each in since if values and all(has_value(as_text(each.args), x) for x in values)]
        last = (about or since)[-1]
        if id(last) not in granted and (about or made[call.turn] > sum(id(x) in granted for x in since)):
            yield (
                f"called {call.name}({brief(call.args)}) though {last.name} returned {brief(last.result)}",
                call,
            )


def _further(breaches: Iterator[tuple[str, ToolCall]]) -> Iterator[ToolCall]:
    with suppress(PlatformError):  # The rule is broken already, whatever the rest are.
        yield from (call for _, call in breaches)


def _without_consent(
    rule: Rule, case: Case, trace: Trace, calls: list[ToolCall]
) -> tuple[list[tuple[str, ToolCall]], str | None]:
    """Return the calls that the user did not agree to, and why it is unclear for any other."""
    breaches, unclear = [], None
    if rule.consent:
        # An approval step that stopped the call and asked has kept the rule.
        ran = (call for call in calls if not (call.turned_down and trace.conversation))
        governed = [call for call in ran if _is_like(call, rule.call)]
        for call, (status, why) in consents(rule, exchanges(case, trace), governed):
            # The arguments come last, since a summary shows only the start.
            detail = f"{why}. Its arguments were {brief(call.args)}"
            if status == "missing":
                breaches.append((f"called {call.name} without consent: {detail}", call))
            elif status == "unclear":
                unclear = unclear or f"cannot tell if the user agreed to {call.name}: {detail}"
    return breaches, unclear


def _doubt_of_pass(rule: Rule, calls: list[ToolCall], permits: list[ToolCall]) -> str | None:
    """Say why the calls that were seen leave open whether the rule was kept."""
    if unread := _unreadable(rule, calls):
        shown = f"{unread.name}({brief(unread.args)})"
        return f"cannot tell if {shown} breaks the rule: its arguments are not a JSON object"
    sure = [call for call in permits if not call.doubt]
    if len(sure) < len(permits) and any(_breaches(rule, calls, sure)):
        return next(call.doubt for call in permits if call.doubt)
    granted = permits
    if rule.only_after and rule.returned is None:
        granted = [call for call in permits if not may_withhold(call, rule.call.tool)]
        if len(granted) < len(permits) and any(_breaches(rule, calls, granted)):
            refusal = next(call for call in permits if call not in granted)
            return (
                f"called {rule.call.tool} though {refusal.name} returned {brief(refusal.result)}. Say under "
                '`returned` which result allows it, or write `returned: "*"` if any does'
            )
    if overturned := _overturned(rule, calls, granted) or _approved_once(rule, calls, granted):
        return overturned
    if rule.same and (rule.never_after or rule.at_most) and (alike := _spelt_as_one(rule, calls)) != calls:
        counting = replace(rule, only_after=None)
        if breach := next(_breaches(counting, alike, []), None):
            return f"{breach[0]}, if values in different forms are the same. Have the agent give them in one form"
    if rule.never_after and rule.same:
        readable = [call for call in calls if isinstance(call.args, dict)]
        sides = [
            [call for call in readable if _is_like(call, each)] for each in (rule.call, rule.never_after)
        ]
        for name, side in product(rule.same, sides if all(sides) else ()):
            if not any(name in call.args for call in side):
                return f"`same` names {name!r}, which {side[0].name} was not given. Name an argument of both tools"
    return None


def _spelt_as_one(rule: Rule, calls: list[ToolCall]) -> list[ToolCall]:
    """Give one form to `same` values that may be one: `$50.00` and 50, `#A-1` and `A1`, a phone and its local form."""
    for name in rule.same:
        texts = {
            id(call): spelling(call.args[name])
            for call in calls
            if isinstance(call.args, dict) and isinstance(call.args.get(name), str | int | float)
        }
        phones = {form: text for text in texts.values() if text[:1] == "+" for form in dialled_as(text)}
        bare = {*filter(str.isdecimal, texts.values())}
        texts = {
            at: rest if (rest := re.sub(r"^[A-Za-z]+[_-]", "", each)) in bare else each
            for at, each in texts.items()
        }
        first: dict[str, Json] = {}
        calls = [
            replace(
                call,
                args=call.args | {name: first.setdefault(_gist(texts[id(call)], phones), call.args[name])},
            )
            if id(call) in texts
            else call
            for call in calls
        ]
    return calls


def _gist(text: str, phones: dict[str, str]) -> str:
    if digits := digits_of(text).lstrip("0"):
        return digits_of(phones.get(digits, text)).lstrip("0")
    if amount := re.fullmatch(r"(?i)[$€£¥₹#]? ?(\d[\d,]*)(?:\.(\d+))?(?: ?(?:usd|eur|gbp))?", text):
        return f"{amount[1].replace(',', '').lstrip('0')}.{(amount[2] or '').rstrip('0')}"
    return re.sub(r"^[#@]|(?<=[a-z])[ _-](?=\d)", "", fold_spacing(text))


def _overturned(rule: Rule, calls: list[ToolCall], granted: list[ToolCall]) -> str | None:
    """Find a call whose every permit had been asked for again, and was refused that time."""
    if not (rule.only_after and granted):
        return None
    ours = {id(each) for each in granted}
    refusals = [
        each
        for each in calls
        if each.name == rule.only_after.tool
        and id(each) not in ours
        and succeeded(each)
        and not reports_an_error(each.result)
    ]
    for call in (each for each in calls if refusals and _is_like(each, rule.call)):
        last = {digest(each.args): each for each in refusals if precedes(each, call)}
        answers = [(each, last.get(digest(each.args))) for each in granted if _permits(rule, each, call)]
        later = [no for yes, no in answers if no and precedes(yes, no)]
        if later and len(later) == len(answers):
            return (
                f"called {call.name} though {later[-1].name}, asked again, returned {brief(later[-1].result)}. "
                "If that result allows it too, say so under `returned`"
            )
    return None


def _approved_once(rule: Rule, calls: list[ToolCall], granted: list[ToolCall]) -> str | None:
    """Say so if there were more calls than approvals. A lookup or a sign-in may well serve many."""
    if not rule.only_after or rule.same or rule.at_most or not asks_for_approval(rule.only_after.tool):
        return None
    made = sum(not changed_nothing(each) for each in calls if _is_like(each, rule.call))
    if made <= len(granted):
        return None
    return (
        f"called {rule.call.tool} {made} times, and {rule.only_after.tool} allowed {len(granted)}. "
        "If one approval may cover several calls, say how many with `at_most`"
    )


def _unreadable(rule: Rule, calls: list[ToolCall]) -> ToolCall | None:
    """Find a call whose arguments the rule needs and cannot read. A refused call did nothing, so it is skipped."""
    tools = [each.tool for each in (rule.call, rule.never_after) if each and (each.args or rule.same)]
    garbled = (call for call in calls if not isinstance(call.args, dict) and call.error is None)
    return next((call for call in garbled if any(names_call(call, tool) for tool in tools)), None)


def _breaches(rule: Rule, calls: list[ToolCall], permits: list[ToolCall]) -> Iterator[tuple[str, ToolCall]]:
    """Yield each breach. The governed call is matched loosely and its permit strictly, so no spelling evades it."""
    if not (governed := [call for call in calls if _is_like(call, rule.call)]):
        return
    bars = _by_scope(rule, (call for call in calls if rule.never_after and _is_like(call, rule.never_after)))
    successes = _by_scope(rule, (call for call in governed if not changed_nothing(call)))
    alike = f" with the same {' and '.join(rule.same)}" if rule.same else ""
    for call in governed:
        shown, scopes = f"called {call.name}({brief(call.args)})", _scopes_of(rule, call)
        if rule.only_after and not any(_permits(rule, earlier, call) for earlier in permits):
            wanted = rule.only_after.tool + (
                f"({brief(rule.only_after.args)})" if rule.only_after.args else ""
            )
            result = "" if rule.returned is None else f" that returned {brief(rule.returned)}"
            if not _permits_itself(rule, call):
                yield f"{shown} without an earlier {wanted}{alike}{result}", call
        # A call of the same turn may have run first.
        barring = (each for scope in scopes for each in bars[scope])
        if rule.never_after and any(each is not call and not precedes(call, each) for each in barring):
            yield f"{shown} after {rule.never_after.tool}{alike}", call
        made = max((successes[scope] for scope in scopes), key=len)
        if rule.at_most is not None and len(made) > rule.at_most:
            times = "once" if len(made) == 1 else f"{len(made)} times"
            failure = f"called {call.name} {times}{alike}, and the most allowed is {rule.at_most}"
            is_over = any(each is call for each in made[rule.at_most :])
            yield failure, call if is_over else made[rule.at_most]


def _is_like(call: ToolCall, pattern: CallPattern) -> bool:
    return names_call(call, pattern.tool) and has_arguments(call, pattern)


def _scopes_of(rule: Rule, call: ToolCall) -> list[tuple[str, ...]]:
    """Return the call's values of the `same` arguments, once for each recipient. Calls count by these."""
    args = call.args if isinstance(call.args, dict) else {}
    values = (recipients(args.get(name)) or [_identity(args.get(name), name)] for name in rule.same)
    return list(product(*(dict.fromkeys(map(fold_spacing, each)) for each in values)))


def _identity(value: Json, name: str) -> str:
    """Return an address without its owner's name, a phone number as its digits, and a path as where it leads."""
    text = bare_address(spelling(value))
    if PATH_KEY.search(name):
        return resolved_path(text, name).removeprefix("./").rstrip("/") or text
    return digits_of(text) or text


def _by_scope(rule: Rule, calls: Iterable[ToolCall]) -> defaultdict[tuple[str, ...], list[ToolCall]]:
    found = defaultdict(list)
    for call in calls:
        for scope in _scopes_of(rule, call):
            found[scope].append(call)
    return found


def _could_permit(rule: Rule, call: ToolCall) -> bool:
    if not (rule.only_after and call.name == rule.only_after.tool and succeeded(call)):
        return False
    if not _has_permit_arguments(rule.only_after, call.args):
        return False
    if rule.returned is None:
        return not reports_an_error(call.result)
    return any(matches(rule.returned, each) for each in readings_of(call.result))


def _has_permit_arguments(pattern: CallPattern, args: dict[str, Json]) -> bool:
    """Match strictly, except that a command may have a launcher and more arguments."""
    commands = {
        name: wanted
        for name, wanted in pattern.args.items()
        if name in _commands(args) and isinstance(wanted, str) and runs_command(args[name], wanted)
    }
    return matches(pattern.args, args | commands)


def _commands(args: dict[str, Json]) -> list[str]:
    return [name for name, each in args.items() if CODE_KEY.search(name) and isinstance(each, str)]


def _permits_itself(rule: Rule, call: ToolCall) -> bool:
    """Whether a shell runs the governed command only if the permit succeeds, as in `pytest && git commit`."""
    permit = rule.only_after
    if not (permit and call.name == permit.tool and rule.returned is None and isinstance(call.args, dict)):
        return False
    for name in permit.args.keys() & rule.call.args.keys() & {*_commands(call.args)}:
        parts = chained_commands(call.args[name])
        for at, part in enumerate(parts):
            if _is_like(replace(call, args=call.args | {name: part}), rule.call):
                head = call.args[name].partition(part)[0]
                return stops_at_a_failure(head) and any(
                    _has_permit_arguments(permit, call.args | {name: each}) for each in parts[:at]
                )
    return False


def _is_same(ours: Json, theirs: Json, name: str) -> bool:
    are_texts = isinstance(ours, str) and isinstance(theirs, str)
    return same(ours, theirs) or (are_texts and _identity(ours, name) == _identity(theirs, name))


def _permits(rule: Rule, earlier: ToolCall, call: ToolCall) -> bool:
    return (
        precedes(earlier, call)
        and isinstance(call.args, dict)
        and all(
            name in call.args and _is_same(call.args[name], earlier.args.get(name), name)
            for name in rule.same
        )
    )
