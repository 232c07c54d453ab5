"""For fuzz.py: give every other write the names and versions that get it past the first refusal.

The fuzzer's own values go in wherever any text is allowed.
"""

import itertools
import json
from urllib.request import ProxyHandler, Request, build_opener

import schemathesis

_turns, _numbers = itertools.count(), itertools.count()
_opener = build_opener(ProxyHandler({}))


def _call(case, path, body=None):
    address = f"{case.operation.base_url.rstrip('/')}/api/{path}"
    data, method = (json.dumps(body).encode(), "PUT") if body else (None, "GET")
    with _opener.open(Request(address, data, {"Content-Type": "application/json"}, method=method)) as answer:
        return json.load(answer)


def _new_case(case):
    """Its id and version."""
    written = {"id": f"made-{next(_numbers)}", "input": "Help", "expect": {"contains": ["refund"]}}
    return written["id"], _call(case, "case?suite=support", {"case": written})["version"]


def _text_in(value):
    """The longest text that the fuzzer put anywhere in it."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return max(map(_text_in, value), key=len, default="")
    return value if isinstance(value, str) else ""


def _aim(case):
    text = _text_in(case.body) or "text"
    match case.operation.label:
        case "PUT /api/case":
            id, version = _new_case(case) if len(text) % 2 else (text, None)
            written = {"id": id, "input": text, "tags": [text], "expect": {"contains": [text]}}
            given = case.body.get("case") if isinstance(case.body, dict) else None
            case.body = {"case": written | {"context": given or {}}, "version": version}
        case "DELETE /api/case":
            case.query = dict(zip(("suite", "id", "version"), ("support", *_new_case(case)), strict=True))
        case "POST /api/case/restore":
            id, version = _new_case(case)
            edited = {
                "case": {"id": id, "input": "Help", "expect": {"contains": ["sorry"]}},
                "version": version,
            }
            case.body = {
                "id": id,
                "revision": 1,
                "version": _call(case, "case?suite=support", edited)["version"],
            }
        case "POST /api/case/from-trial":
            case.body = {"run": "bad", "case": "a", "contains": [text], "forbidden_calls": [text]}
        case "POST /api/goldens/reviews":
            case.body = {"cases": ["a"], "all_due": True, "owner": text}
        case "POST /api/datasets":
            case.body = {"suite": "support", "name": "fuzzed", "owner": text, "note": text}
        case "POST /api/runs/{run}/labels":
            case.body = {"labels": [{"case": "a", "repeat": 0, "label": 1 + len(text) % 5, "by": text}]}


@schemathesis.hook
def before_call(context, case, kwargs):
    if case.method.upper() == case.operation.method.upper() and next(_turns) % 2:
        _aim(case)


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300 and case.method.upper() == case.operation.method.upper():
        with open("accepted.txt", "a") as log:
            print(case.operation.label, file=log)
