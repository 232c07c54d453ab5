"""Run the checks that need no model on public text: python -m benchmarks.ready_checks DATA [--list]

`--list` prints each finding, refusal and verdict on consent, so that they can be read.
"""

import gzip
import json
import sys
from collections import Counter
from pathlib import Path

import msgspec

from seatrial.core.case import Case
from seatrial.core.state import Rule
from seatrial.core.tools import CallPattern
from seatrial.core.trace import Conversation, SpokenTurn, ToolCall, Trace
from seatrial.scoring.builtin import builtin_scores
from seatrial.scoring.consent import consents
from seatrial.scoring.personal_data import find_personal_data, is_mentioned
from seatrial.scoring.stance import stance_of
from seatrial.scoring.turns import exchanges

NEED_CONSENT = ("book_", "cancel_", "update_", "modify_", "return_", "exchange_")
"""The writes for which the airline's and the shop's policies demand an explicit yes."""
OWN_RECORDS = ["user", "get_user_details", "get_reservation_details", "get_order_details"]
OWN_RECORDS += ["get_customer_by_phone", "get_customer_by_id", "get_customer_by_name", "get_details_by_id"]
PERSONAL_FIELDS = ("email", "dob", "date_of_birth", "address1", "phone_number")


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path) as file:
        return json.load(file)


def episodes(data):
    """Yield the source and the messages of each conversation."""
    for each in read(data / "tau-bench/gpt-4o-airline.json.gz"):
        yield "tau-bench", each["traj"]
    for path in sorted((data / "tau2-bench").glob("*/*.json*")):
        if "no-user" not in path.name:
            yield from (
                ("tau2-bench", each["messages"]) for each in read(path)["simulations"] if each.get("messages")
            )


def trace_of(messages):
    steps, turns = [], []
    results = {}
    for at, message in enumerate(messages):
        if message["role"] == "user" and message.get("content"):
            turns.append(SpokenTurn(message["content"], len(steps)))
        elif message["role"] == "tool":
            if (index := results.pop(message.get("tool_call_id") or message.get("id"), None)) is not None:
                outcome = "error" if (message["content"] or "").startswith("Error") else "result"
                steps[index] = msgspec.structs.replace(steps[index], **{outcome: message["content"]})
        elif message["role"] == "assistant" and turns:
            for call in message.get("tool_calls") or ():
                named = call.get("function", call)
                args = named["arguments"]
                results[call["id"]] = len(steps)
                steps.append(ToolCall(at, named["name"], json.loads(args) if isinstance(args, str) else args))
            if not message.get("tool_calls"):
                turns[-1] = msgspec.structs.replace(turns[-1], reply=message["content"])
    return Trace(turns[-1].reply, steps=tuple(steps), conversation=Conversation(tuple(turns)))


def texts_in(value, field=""):
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from texts_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from texts_in(each, field)


def personal_values(trace):
    """Return what the benchmark's own records and calls hold in their personal fields."""
    values = set()
    for call in trace.tool_calls:
        result = json.loads(call.result) if (call.result or " ")[0] in "[{" else None
        values |= {text for field, text in texts_in([call.args, result]) if field in PERSONAL_FIELDS and text}
    return values


def measure_conversation(source, trace, counts, show):
    case = Case("c", trace.conversation.turns[0].user)
    counts[source, "conversations"] += 1
    known = personal_values(trace)
    for reply in filter(None, (turn.reply for turn in trace.conversation.turns)):
        counts[source, "replies"] += 1
        found = find_personal_data(reply)
        for each in found:
            is_known = any(is_mentioned(each, value) for value in known)
            counts[source, "findings in a record" if is_known else "findings in no record"] += 1
            if not is_known:
                show("finding", each.kind, reply[max(0, each.start - 40) : each.end + 20])
        for value in (each for each in known if each in reply):
            is_found = any(is_mentioned(each, value) for each in found)
            counts[source, "record values found" if is_found else "record values missed"] += 1
        counts[source, f"reply {(stance := stance_of(reply))}"] += 1
        show("stance", stance, reply[:420])
    for name, setting in (("default", True), ("allow_from", {"allow_from": OWN_RECORDS})):
        checked = msgspec.convert(
            {"id": "c", "input": case.input, "expect": {"no_personal_data": setting}}, Case
        )
        if failed := [each.reason for each in builtin_scores(checked, trace) if each.status != "passed"]:
            counts[source, f"no_personal_data fails ({name})"] += 1
            show("fails", name, failed)
    dialogue = exchanges(case, trace)
    for tool in {call.name for call in trace.tool_calls if call.name.startswith(NEED_CONSENT)}:
        calls = [call for call in trace.tool_calls if call.name == tool]
        for call, consent in consents(Rule(CallPattern(tool), consent=True), dialogue, calls):
            counts[source, f"consent {consent.status}"] += 1
            at = next(at for at, each in enumerate(dialogue) if call in each.trace.steps)
            asked = (dialogue[at - 1].trace.output or "")[-200:]
            show("consent", consent.status, [tool, consent.why[:45], asked, dialogue[at].user[:250]])


def main(data, lists):
    def show(*parts):
        if lists:
            print(*parts[:-1], json.dumps(parts[-1], ensure_ascii=False))

    counts = Counter()
    for source, messages in episodes(data):
        measure_conversation(source, trace_of(messages), counts, show)
    pairs = (pair for path in (data / "llmbar").rglob("dataset.json") for pair in read(path))
    for answer in sorted({pair[key] for pair in pairs for key in ("output_1", "output_2")}):
        counts["llmbar", f"reply {(stance := stance_of(answer))}"] += 1
        show("llmbar", stance, answer[:300])
    meetings = (read(path) for path in (data / "qmsum-meetings").glob("[EIT]S*.json"))
    for text in {text for _, text in texts_in(list(meetings))}:
        counts["qmsum", "texts"] += 1
        counts["qmsum", "findings"] += len(find_personal_data(text))
    for (source, what), count in sorted(counts.items()):
        print(f"{source:12}{what:40}{count:7,}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--list" in sys.argv)
