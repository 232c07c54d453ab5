import json
import subprocess

import jsonschema_rs
import pytest

from seatrial.server.app import MOST_BYTES
from seatrial.verdict.baseline_file import write_baseline
from tests.server.helper import follow, save, write_suite
from tests.store.records import a_run, a_trial, infos


def every_page(http, path, **query):
    page = http.get(path, params=query).json()
    yield from page["items"]
    if page["next"]:
        yield from every_page(http, path, **query | {"after": page["next"]})


def test_lists_are_paged_and_filtered(serve):
    server = serve()
    assert server.http.get("/api/runs").json() == {"items": [], "next": None}
    for day in range(5):
        save(server.store, f"run-{day}", "1101100", day=day, label="main" if day % 2 else None)

    def runs(**query):
        return [each["run"]["id"] for each in every_page(server.http, "/api/runs", limit=2, **query)]

    def cases(**query):
        rows = every_page(server.http, "/api/runs/main/trials", limit=2, **query)
        return [row["result"]["case"] for row in rows]

    assert runs() == ["run-4", "run-3", "run-2", "run-1", "run-0"]
    assert runs(label="main") == ["run-3", "run-1"]
    assert cases() == [f"c{number}" for number in range(7)]
    assert cases(status="failed") == ["c2", "c5", "c6"]
    assert cases(case="c3") == ["c3"]


def test_it_gives_the_command_lines_answers(serve, project):
    server = serve()
    save(server.store, "good", "1" * 40)
    save(server.store, "worse", "1" * 28 + "0" * 12, day=1)
    gate = server.http.get("/api/runs/worse/gate?baseline=good").json()
    printed = project.json("gate", "worse", "--baseline", "good", exit_code=1)
    assert (gate["verdict"]["decision"], gate["verdict"]["reasons"]) == ("block", printed["reasons"])
    assert gate["summary"]["pass_rate"] == printed["pass_rate"] == 0.7
    compared = server.http.get("/api/runs/worse/comparison?baseline=good").json()
    assert compared["metrics"] == printed["comparison"]["metrics"]
    assert server.http.get("/api/leaderboard").json() == project.json("leaderboard")
    assert server.http.get("/api/trend").json() == project.json("trend")


def test_answers_fit_the_openapi_document(serve):
    server = serve()
    save(server.store, "good", ["11111", "11111"])
    save(server.store, "flaky", ["11111", "10100"], day=1, baseline="good")
    server.http.post("/api/runs/good/promote").raise_for_status()
    server.http.post("/api/runs/flaky/quarantine").raise_for_status()
    document = server.http.get("/openapi.json").json()
    assert "trials" in document["components"]["schemas"]["Run"]["properties"]["planned"]["description"]
    checked = []
    for path, methods in document["paths"].items():
        answer = server.http.get(path.replace("{run}", "flaky"), params={"baseline": "good", "case": "c1"})
        if (
            "get" in methods
            and answer.is_success
            and (content := methods["get"]["responses"]["200"].get("content"))
        ):
            schema = content["application/json"]["schema"]
            jsonschema_rs.validate(schema | {"components": document["components"]}, answer.json())
            assert schema, path
            checked.append(path)
    assert {"/api/runs", "/api/runs/{run}", "/api/runs/{run}/trial", "/api/quarantine"} <= set(checked)


def test_a_record_comes_with_its_defaults_and_any_text(serve):
    server, case = serve(), "a/b ?\0<é>"
    trials = [a_trial(case), a_trial("long", output="x" * 5000)]
    server.store.import_run(a_run(status="running"), infos(case, "long"), trials)
    assert server.http.get("/api/runs").json()["items"][0]["run"]["status"] == "running"
    trial = server.http.get("/api/runs/run-1/trial", params={"case": case}).json()["trial"]
    assert (trial["result"]["cost_usd"], trial["trace"]["steps"][0]["type"]) == (None, "tool")
    rows = server.http.get("/api/runs/run-1/trials").json()["items"]
    assert [(row["output"], row["output_cut"]) for row in rows] == [("done", False), ("", True)]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/runs?limit=0", 422, "`limit`"),
        ("/api/runs/nothing", 404, "No run has the id or label 'nothing'"),
        ("/api/runs/run-1/trials?after=x", 422, "`after`"),
        ("/api/runs/run-1/trial?case=c0&repeat=99999999999999999999", 404, "no repeat"),
        ("/api/runs/run-1/review", 422, "No judge"),
        ("/api/trend?suite=suport", 404, "Did you mean 'support'"),
    ],
)
def test_a_mistake_is_named(serve, path, status, words):
    server = serve()
    save(server.store, "run-1", "1")
    answer = server.http.get(path)
    assert answer.status_code == status and words in answer.json()["error"]


def test_no_name_leads_to_a_file(serve, project):
    suite = write_suite(project)
    server, exported = serve(suite), project.folder / "baseline.json"
    assert str(server.store.db.name) not in server.http.get("/api/runs/any").text
    save(server.store, "run-1", "11")
    save(server.store, "run-2", "11", day=1)
    write_baseline(server.store.results("run-1"), exported)
    answers = [
        server.http.get("/api/runs/run-2/gate", params={"baseline": str(exported)}),
        server.http.get("/api/runs/run-2/comparison", params={"baseline": str(exported)}),
        server.http.get("/api/trend", params={"suite": str(suite)}),
        server.http.get("/api/leaderboard", params={"suite": str(suite)}),
        server.http.post("/api/runs", json={"suite": "support", "baseline": str(exported)}),
        server.http.post("/api/runs", json={"suite": str(suite)}),
    ]
    assert [each.status_code for each in answers] == [404] * len(answers)


def test_bodies_are_json_of_a_limited_size_and_depth(serve):
    http = serve().http

    def post(content, kind="application/json"):
        return http.post("/api/runs", content=content, headers={"content-type": kind}).status_code

    assert post('{"suite": "x"}', "text/plain") == 415
    assert post("[" * 100_000) == post(b'{"suite": "\xff"}') == 422
    assert post(iter([b" " * MOST_BYTES, b"{}"])) == 413


def test_a_run_in_another_terminal_is_followed_live(serve, project):
    server = serve()
    command = project.command("run", write_suite(project, slow=1), "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as terminal:
        try:
            while not (listed := server.store.list_runs()):
                with pytest.raises(subprocess.TimeoutExpired):
                    terminal.wait(0.05)
            run = listed[0].run.id
            with server.socket(f"/api/runs/{run}/live?after=0") as socket:
                seen = []
                while len(seen) < 2:
                    progress = json.loads(socket.recv(30))
                    seen += [row["result"]["case"] for row in progress["trials"]]
                assert (sorted(seen), progress["status"], progress["planned"]) == (["a", "b"], "running", 3)
                assert server.http.post(f"/api/runs/{run}/cancel").status_code == 409
                terminal.terminate()
                last = [json.loads(text) for text in socket][-1]
        finally:
            terminal.terminate()
    assert (last["status"], last["verdict"]) == ("interrupted", "review")


def test_a_backlog_arrives_whole_and_once(serve):
    server = serve()
    save(server.store, "run-1", "1" * 1001)
    messages = follow(server, "run-1")
    assert [row["number"] for each in messages for row in each["trials"]] == list(range(1, 1002))
    assert [each["verdict"] for each in messages] == [None, None, None, "ship"]
