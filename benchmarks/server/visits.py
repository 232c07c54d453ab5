"""What is asked of the server. Each visit leaves things so that it can be made again."""

import re
import secrets
from functools import partial

import msgspec

from benchmarks.server.timing import Job
from seatrial.core.base import digest
from seatrial.store.schema import duties, followed
from seatrial.team.bundles.packing import pack
from seatrial.team.workers.records import Order, Submission
from tests.automation.helper import signed
from tests.workers.fleet import until

FIXED, KEPT, WHOLE = Job
SUITE = {"suite": "support"}
FORM_TAKEN = 303


def reading(count):
    """A visit for each request that changes nothing."""

    def read(route, job=FIXED, note="", **values):
        return lambda ask: ask(route, job, note, **values)

    last, pair = f"case-{count - 1}", {"baseline": "old", "candidate": "new"}
    return [
        read("GET /openapi.json"),
        read("GET /docs"),
        read("GET /docs/{name}", name="swagger-ui.css"),
        read("GET /static/{name}", name="style.css"),
        read("GET /api/me"),
        read("GET /api/suites"),
        read("GET /api/baselines"),
        read("GET /api/runs", suite="small"),
        read("GET /api/runs", FIXED, "with the judged run", suite="judged"),
        read("GET /", verdict="block", label="main"),
        read("GET /", FIXED, "search", search="branch-2", sort="pass_rate"),
        read("GET /", FIXED, "by check", suite="small", check="forbidden_calls"),
        read("GET /trials", FIXED, "small runs", suite="small", search="größe 42", status="failed"),
        read("GET /api/trials", KEPT, cause="delete_account", **SUITE),
        read("GET /start"),
        read("GET /api/runs/{run}", KEPT, run="new"),
        read("GET /api/runs/{run}", KEPT, "judged", run="judged"),
        read("GET /api/runs/{run}/breakdown", KEPT, run="new"),
        read("GET /api/runs/{run}/gate", KEPT, run="new", baseline="old"),
        read("GET /api/runs/{run}/comparison", KEPT, run="new", baseline="old"),
        read("GET /api/queue/{run}/evaluation", WHOLE, run="new"),
        read("WS /api/runs/{run}/live", KEPT, run="new"),
        read("GET /runs/{run}", KEPT, run="new"),
        read("GET /compare", KEPT, **pair),
        read("GET /api/runs/{run}/trials", run="new", status="failed", after=count // 2),
        read("GET /api/runs/{run}/trials", KEPT, "judged", run="judged", status="errored"),
        read("GET /runs/{run}/trials", run="new", status="errored"),
        read("GET /runs/{run}/trials", KEPT, "by cause", run="new", cause=1),
        read("GET /runs/{run}/trials", KEPT, "search", run="new", search="größe 42"),
        read("GET /runs/{run}/trials", KEPT, "sorted", run="new", sort="case"),
        read("GET /api/runs/{run}/trial", KEPT, run="new", case=last),
        read("GET /runs/{run}/trial", run="new", case=last),
        read("GET /runs/{run}/trial", FIXED, "judged", run="judged", case=last),
        read("GET /runs/{run}/next-failure", run="new", after=count // 2, answers=FORM_TAKEN),
        read("GET /compare/case", case=last, **pair),
        read("GET /api/runs/{run}/trial", WHOLE, "long trace", run="long", case="case-0"),
        read("GET /runs/{run}/trial", WHOLE, "long trace", run="long", case="case-0"),
        read(
            "GET /runs/{run}/body",
            WHOLE,
            "long trace",
            run="long",
            case="case-0",
            repeat=0,
            event=2,
            part="Result",
        ),
        read("GET /api/trend", KEPT, **SUITE),
        read("GET /trends", FIXED, "small runs", suite="small"),
        read("GET /api/leaderboard", KEPT, **SUITE),
        read("GET /leaderboard", FIXED, "small runs", suite="small"),
        read("GET /api/runs/{run}/flaky", KEPT, run="repeated"),
        read("GET /flaky", KEPT, run="repeated"),
        read("GET /api/runs/{run}/review", KEPT, run="judged"),
        read("GET /review", KEPT, run="judged"),
        read("GET /review", WHOLE, "every score", run="judged", every=1),
        read("GET /api/runs/{run}/calibration", KEPT, run="judged"),
        read("GET /calibration", KEPT, run="judged"),
        read("GET /api/cases", after=count // 2, **SUITE),
        read("GET /api/cases", WHOLE, "search", search="größe 42", **SUITE),
        read("GET /cases", **SUITE),
        read("GET /cases/edit", id=last, **SUITE),
        read("GET /api/goldens", KEPT, owner="qa", **SUITE),
        read("GET /goldens", KEPT, **SUITE),
    ]


def _json(**body):
    return {"json": body}


def _post_form(ask, path, job=FIXED, **fields):
    in_path = {"run": fields.pop("run")} if "{run}" in path else {}
    return ask(f"POST {path}", job, answers=FORM_TAKEN, send={"data": fields}, **in_path)


def _version_in(page, action):
    return re.search(rf'/{action}".*?name="version" value="(\w+)"', page, re.DOTALL)[1]


def access(ask):
    token = ask("POST /api/tokens", answers=201, send=_json(name=secrets.token_hex(4))).json()
    ask("GET /api/tokens")
    ask("GET /tokens")
    ask("POST /tokens", send={"data": {"name": secrets.token_hex(4)}})
    _post_form(ask, "/tokens/revoke", name="gone", version="any")
    ask("GET /sign-in")
    _post_form(ask, "/sign-in", token=token["secret"])
    _post_form(ask, "/sign-out")
    ask("DELETE /api/tokens/{name}", answers=204, name=token["token"]["name"])


def promoting(ask):
    ask("POST /api/runs/{run}/promote", run="new")
    page = ask("GET /runs/{run}", WHOLE, "after a change", run="old").text
    _post_form(ask, "/runs/{run}/promote", KEPT, run="old", version=_version_in(page, "promote"))


def accepting(ask):
    """No made-up run needs review, so this times the gate and its refusal, which is most of the work."""
    ask("POST /api/runs/{run}/accept", WHOLE, answers=409, run="old", send=_json(reason="Fine."))
    ask("POST /runs/{run}/accept", WHOLE, answers=409, run="old", send={"data": {"reason": "Fine."}})


def quarantining(ask):
    case = ask("POST /api/runs/{run}/quarantine", WHOLE, run="repeated").json()["flaky"][0]["case"]
    ask("GET /api/quarantine")
    ask("POST /api/quarantine/release", send=_json(cases=[case]))

    def page():
        return ask("GET /flaky", WHOLE, "after a change", run="repeated").text

    _post_form(
        ask, "/runs/{run}/quarantine", WHOLE, run="repeated", version=_version_in(page(), "quarantine")
    )
    held = re.search(r'/release".*?name="case" value="([^"]+)">.*?name="version" value="(\w+)"', page(), re.S)
    _post_form(ask, "/flaky/release", suite="flaky", agent="flaky", case=held[1], version=held[2])


def labelling(ask):
    """The routes that answer with a report gate the whole run again."""
    item = ask("POST /api/runs/{run}/sample", WHOLE, run="judged", send=_json(trials=20)).json()[0]["id"]
    ask("POST /api/runs/{run}/labels", WHOLE, run="judged", send=_json(labels=[{"id": item, "label": 2}]))
    ask("DELETE /api/runs/{run}/labels/{item}", WHOLE, run="judged", item=item)
    _post_form(ask, "/runs/{run}/sample", WHOLE, run="judged", trials=20)
    ask("PUT /api/runs/{run}/labels/{item}", KEPT, run="judged", item=item, send=_json(label=3))

    def seen():
        page = ask("GET /review", KEPT, "after a label", run="judged", item=item).text
        return {"run": "judged", "item": item, "version": _version_in(page, "label")}

    _post_form(ask, "/runs/{run}/label", KEPT, score=5, **seen())
    _post_form(ask, "/runs/{run}/unlabel", KEPT, **seen())
    moment = "2026-01-01T00:00:00Z"
    _post_form(ask, "/runs/{run}/undo-label", KEPT, run="judged", item=item, at=moment)
    ask("POST /api/runs/{run}/labels/{item}/undo", WHOLE, run="judged", item=item, send=_json(at=moment))
    _post_form(ask, "/runs/{run}/cancel-sample", KEPT, run="judged", version=digest(20))
    ask("DELETE /api/runs/{run}/sample", WHOLE, run="judged")
    ask("GET /labels", KEPT)
    ask("GET /api/labels", KEPT)


def editing(ask):
    """A change has the suite's file written again."""
    added = ask(
        "POST /api/case/from-trial", WHOLE, answers=201, send=_json(run="new", case="case-7"), **SUITE
    ).json()
    id = added["case"]["id"]
    change = _json(case=added["case"] | {"input": "Changed."}, version=added["version"])
    version = ask("PUT /api/case", WHOLE, send=change, **SUITE).json()["version"]
    ask("POST /api/case/restore", WHOLE, send=_json(id=id, revision=1, version=version), **SUITE)
    ask("GET /api/case/history", id=id, **SUITE)
    version = ask("GET /api/case", id=id, **SUITE).json()["version"]
    ask("DELETE /api/case", WHOLE, answers=204, id=id, version=version, **SUITE)


def editing_by_form(ask):
    case = {"id": "case-7-regression", **SUITE}

    def version():
        return ask.http.get("/api/case", params=case).json()["version"]

    _post_form(ask, "/cases/from-trial", WHOLE, run="new", case="case-7", repeat=0)
    fields = {"id": case["id"], "input": "Changed.", "contains": "refund", "version": version()}
    ask("POST /cases/edit", WHOLE, answers=FORM_TAKEN, send={"data": fields}, **SUITE)
    _post_form(ask, "/cases/restore", WHOLE, revision=1, version=version(), **case)
    ask("GET /cases/history", **case)
    _post_form(ask, "/cases/remove", WHOLE, version=version(), **case)
    ask("GET /cases/removed", **SUITE)
    ask("GET /cases/tried", KEPT, run="new", id="case-7")


def _edit_by_hand(path):
    with path.open("a") as file:
        file.write(f"- {{id: by-hand-{secrets.token_hex(4)}, input: Help, expect: {{contains: [refund]}}}}\n")


def publishing(path, ask):
    name = f"set-{secrets.token_hex(4)}"
    ask("POST /api/datasets", WHOLE, answers=201, send=_json(name=name, **SUITE))
    _edit_by_hand(path)
    ask("GET /api/cases", WHOLE, "after an edit by hand", **SUITE)
    _post_form(ask, "/datasets/preview", WHOLE, name=name, **SUITE)
    preview = ask("GET /datasets/preview", WHOLE, name=name, **SUITE).text
    version = re.search(r'name="version" value="(\w+)"', preview)[1]
    _post_form(ask, "/datasets", WHOLE, name=name, version=version, **SUITE)


def datasets(ask):
    name = ask("GET /api/datasets").json()["items"][0]["name"]
    ask("GET /datasets")
    ask("GET /api/datasets/{reference}", reference=name)
    ask("GET /api/datasets/{reference}/cases", KEPT, reference=name)
    ask("GET /dataset", KEPT, version=name)
    ask("GET /api/datasets/{reference}/diff", KEPT, reference=name, since=f"{name}@1")
    ask("GET /dataset/diff", KEPT, version=name, since=f"{name}@1")
    ask("GET /dataset/download", WHOLE, version=name)


def reviewing_goldens(ask):
    ask("POST /api/goldens/reviews", send=_json(cases=["case-1"]), **SUITE)
    page = ask.http.get("/goldens", params=SUITE).text
    due = re.search(r'name="case" value="([^"]+)">.*?name="version" value="(\w+)"', page, re.S)
    _post_form(ask, "/goldens/reviewed", case=due[1], version=due[2], **SUITE)
    ask("GET /goldens", WHOLE, "after a review", **SUITE)


def running(ask):
    """A run answers once it has loaded its suite and begun, and a cancel once it has stopped."""
    order = _json(concurrency=1, no_baseline=True, **SUITE)
    run = ask("POST /api/runs", WHOLE, answers=201, send=order).json()["id"]
    ask("GET /runs/{run}", FIXED, "under way", run=run)
    ask("POST /api/runs/{run}/cancel", WHOLE, run=run)
    ask("POST /api/runs/{run}/resume", WHOLE, run=run)
    _post_form(ask, "/runs/{run}/cancel", WHOLE, run=run)
    _post_form(ask, "/runs/{run}/resume", WHOLE, run=run)
    ask.http.post(f"/api/runs/{run}/cancel").raise_for_status()
    page = _post_form(ask, "/start", WHOLE, **SUITE).headers["location"]
    ask.http.post(f"/api{page}/cancel").raise_for_status()


def on_a_laptop(path, count):
    changing = [
        access,
        accepting,
        promoting,
        quarantining,
        labelling,
        reviewing_goldens,
        editing,
        editing_by_form,
    ]
    return [*reading(count), *changing, partial(publishing, path), datasets, running]


def sending_a_project(packed, options, ask):
    """No worker runs, so the run only waits."""
    ask("POST /api/parts/missing", send={"json": packed.parts})
    for part in packed.parts:
        ask.http.put(f"/api/parts/{part}", content=packed.read(part)).raise_for_status()
    largest = max(packed.parts, key=lambda part: len(packed.read(part)))
    ask("PUT /api/parts/{digest}", WHOLE, answers=204, digest=largest, send={"content": packed.read(largest)})
    submission = msgspec.to_builtins(Submission(Order(packed.digest, options), "support"))
    run = ask("POST /api/queue", answers=201, send={"json": submission}).json()["id"]
    ask("GET /api/queue/{run}", run=run)
    ask.http.post(f"/api/runs/{run}/cancel").raise_for_status()
    ask("POST /api/queue/{run}/resume", run=run)


def pushing(remote, ask):
    push = remote.push("main", {})
    ask("POST /api/hooks/{name}", answers=202, name="acme/agents", send=signed(push))
    ask("POST /api/commits", answers=202, send=_json(repository="acme/agents", commit=push["after"]))
    until(lambda: _is_idle(ask.server.store.db))


def _is_idle(db):
    owed = duties.select().where(duties.c.due_at.is_not(None))
    unnoticed = followed.select().where(followed.c.seen.is_(None))
    with db.read() as connection:
        return not any(connection.execute(each).first() for each in (unnoticed, owed, unnoticed))


def for_a_team(path, remote):
    return [partial(sending_a_project, *pack(path)), partial(pushing, remote)]
