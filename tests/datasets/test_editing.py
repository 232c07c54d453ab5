import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from seatrial.authoring.editor.editing import CaseEditor, load_editable, written_case
from seatrial.authoring.editor.from_trial import add_from_trial
from seatrial.core.case import Case
from seatrial.core.errors import Conflict
from seatrial.core.expect import Expect
from seatrial.core.score import Result, Trial
from seatrial.core.trace import Conversation, SpokenTurn, Trace
from seatrial.suites.untrusted import untrusted_errors
from tests.datasets.helper import SUITE, run_long_ago, support

S = {"suite": "support"}


def read(http, id):
    return http.get("/api/case", params=S | {"id": id}).json()


def save(http, found, **changes):
    return http.put(
        "/api/case", params=S, json={"case": found["case"] | changes, "version": found["version"]}
    )


def test_of_two_edits_of_one_case_only_the_first_is_saved(project, serve):
    http = serve(support(project)).http
    found = read(http, "thanks")
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: save(http, found, input=f"edit {n}"), range(6)))
    assert sorted(each.status_code for each in answers) == [200, 409, 409, 409, 409, 409]
    assert read(http, "thanks") == next(each.json() for each in answers if each.is_success)


def test_edits_of_different_cases_are_all_kept(project, serve):
    http = serve(support(project)).http
    found = [read(http, id) for id in ("thanks", "greeting", "broken-item")]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: save(http, each, input="new").raise_for_status(), found))
    assert [each["input"] for each in http.get("/api/cases", params=S).json()["items"]] == ["new"] * 3


def test_an_edit_of_the_file_is_seen_kept_and_restorable(project, serve):
    path = support(project)
    http = serve(path).http
    stale = read(http, "thanks")
    path.write_text(SUITE.replace("Thank you.", "Many thanks."))
    assert save(http, stale, tags=["x"]).status_code == 409
    saved = save(http, read(http, "thanks"), input="Cheers.").json()
    http.delete("/api/case", params=S | {"id": "thanks", "version": saved["version"]}).raise_for_status()
    history = http.get("/api/case/history", params=S | {"id": "thanks"}).json()["items"]
    assert [each["case"] and each["case"]["input"] for each in history] == [None, "Cheers.", "Many thanks."]
    http.post("/api/case/restore", params=S, json={"id": "thanks", "revision": 1}).raise_for_status()
    assert read(http, "thanks")["case"]["input"] == "Many thanks."


def test_an_edit_that_keeps_the_files_time_and_size_is_not_overwritten(project, store):
    path = support(project)
    editor, before = CaseEditor(store, path, "me", trusted=False), path.stat()
    found = written_case(editor.editable, "thanks")
    path.write_text(theirs := SUITE.replace("Thank you.", "Thank YOU."))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Conflict, match="has changed since you read it"):
        editor.save(found.case | {"input": "Mine."}, found.version)
    assert path.read_text() == theirs


def test_an_edit_of_a_scorer_is_seen_in_the_goldens(project, store):
    path = support(project)
    path.write_text(SUITE.replace("max_steps: 3", "scorers: [score.py:ok]"))
    project.write("score.py", "def ok(case, trace): return True")
    before = load_editable(store, path).goldens
    project.write("score.py", "def ok(case, trace): return False")
    assert [id for id, golden in load_editable(store, path).goldens.items() if golden != before[id]] == [
        "thanks"
    ]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"expect": {"contians": "a"}}, "Did you mean 'contains'"),
        ({"expect": {}}, "nothing to check"),
        ({"expect": {"scorers": ["agent.py:run"]}}, "expect.scorers: This key can name code"),
        ({"tools": {"t": {"function": "agent.py:run"}}}, "tools.t.function: This key"),
        ({"tools": {"t": {"replaces": "agent.py:run"}}}, "tools.t.replaces: This key"),
        ({"tools": {"t": {"route": "GET $U/a", "forward_to": "http://127.0.0.1"}}}, "forward_to: This key"),
        ({"world": "suite.yaml"}, "world.snapshot: This key"),
        ({"world": {"interface": "agent.py:run"}}, "world.interface: This key"),
        ({"world": {"tables": {"t": "missing.csv"}}}, "world.tables.t.file: This key"),
        ({"file": "agent.py"}, "Unknown key 'file'"),
        ({"dataset": "a@1"}, "Unknown key 'dataset'"),
    ],
)
def test_a_bad_case_or_one_that_names_code_or_a_file_is_refused(project, serve, changes, said):
    path = support(project)
    http = serve(path).http
    answer = save(http, read(http, "thanks"), **changes)
    assert (answer.status_code, path.read_text()) == (422, SUITE)
    assert said in answer.json()["error"]


def test_a_key_that_is_added_later_is_refused():
    later = type(Expect)("Expect", (Expect,), {"__annotations__": {"hook": str}, "hook": ""})
    assert not untrusted_errors(Case("a", "b", later(contains=("c",))))
    assert [each.place for each in untrusted_errors(Case("a", "b", later(hook="x.py")))] == [
        ("expect", "hook")
    ]


def test_a_scorer_in_the_file_may_stay_but_not_change(project, serve):
    path = support(project)
    project.write("score.py", "def ok(case, trace): return True")
    path.write_text(SUITE.replace("max_steps: 3", "scorers: [score.py:ok]"))
    http = serve(path).http
    saved = save(http, read(http, "thanks"), input="Ta.").json()
    assert saved["case"]["expect"]["scorers"] == ["score.py:ok"]
    assert (
        save(http, saved, expect={"scorers": [{"function": "score.py:ok", "options": {"a": 1}}]}).status_code
        == 422
    )


def test_a_failed_trial_becomes_a_case_that_fails_alike(project, serve):
    http = serve(support(project)).http
    run = project.json("run", "suite.yaml")["run"]
    answer = http.post("/api/case/from-trial", params=S, json={"run": run, "case": "broken-item"})
    assert answer.json()["case"]["tags"] == ["refund", "regression"]
    assert http.post("/api/case/from-trial", params=S, json={"run": run, "case": "thanks"}).status_code == 422
    again = project.json("run", "suite.yaml", "--tag", "regression")["run"]
    assert [(each["case"], each["status"]) for each in project.trials(again)] == [
        ("broken-item-regression", "failed")
    ]


def test_a_simulated_user_becomes_a_script_and_the_suites_checks_are_not_doubled(project, store):
    user = {"goal": "A refund.", "model": "openai:scripted"}
    case = {"id": "a", "input": "Hi", "simulated_user": user, "expect": {"contains": "refund"}}
    path = project.write("suite.yaml", {"name": "s", "expect": {"contains": "please"}, "cases": [case]})
    run_long_ago(store, path, 1)
    talk = Conversation((SpokenTurn("Hi"), SpokenTurn("My money!", simulated=True)))
    store.add_trials("old", [Trial(Result("a", 0, "failed"), Trace(conversation=talk), (), "")])
    saved = add_from_trial(
        CaseEditor(store, path, "me", trusted=False), store.find_run("old"), "a", None
    ).case
    assert (saved["turns"], saved["expect"]) == ([{}, "My money!"], {"contains": ["refund"]})
    assert "simulated_user" not in saved


def test_a_case_from_a_trial_joins_the_file_of_its_original(project, store):
    for name in "ab":
        cases = [{"id": f"{name}{n}", "input": "Hi", "expect": {"contains": "refund"}} for n in (1, 2)]
        project.write(f"cases/{name}.yaml", cases)
    path = project.write("suite.yaml", {"name": "s", "cases": ["cases/*.yaml"]})
    run_long_ago(store, path, 1)
    store.add_trials("old", [Trial(Result("a2", 1, "failed"), Trace(), (), "")])
    editor = CaseEditor(store, path, "me", trusted=False)
    add_from_trial(editor, store.find_run("old"), "a2", 1)
    assert editor.editable.place_of("a2-regression") == "cases/a.yaml"
    assert list(editor.editable.cases) == ["a1", "a2", "a2-regression", "b1", "b2"]


def test_an_imported_trial_brings_its_input_and_what_its_tools_said(project):
    support(project)
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"id": "A1"}'}}
    messages = [
        {"role": "user", "content": "Where is A1?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": '{"status": "lost"}'},
        {"role": "assistant", "content": "Delivered."},
    ]
    project.write("live.jsonl", {"case": "t1", "passed": False, "messages": messages})
    project.seatrial("import", "results", "live.jsonl", "--suite", "live", "--name", "live", exit_code=0)
    case = project.json("case", "from-trial", "suite.yaml", "live", "t1", "--contains", "lost")["case"]
    assert (case["input"], case["expect"]) == ("Where is A1?", {"contains": ["lost"]})
    assert case["tools"] == {"find": {"responses": [{"args": {"id": "A1"}, "returns": {"status": "lost"}}]}}


def test_goldens_are_due_after_90_days_until_reviewed_or_changed(project, serve):
    path = support(project)
    server = serve(path)

    def due(**query):
        return [each["case"] for each in server.http.get("/api/goldens", params=S | query).json()["items"]]

    run_long_ago(server.store, path, 89)
    assert due() == []
    run_long_ago(server.store, path, 91, "older")
    assert due() == due(owner="care-team") == ["broken-item", "greeting", "thanks"]
    assert due(owner="others") == []
    server.http.post("/api/goldens/reviews", params=S, json={"cases": ["greeting"]}).raise_for_status()
    save(server.http, read(server.http, "thanks"), expect={"contains": "welcome"})
    save(server.http, read(server.http, "broken-item"), input="The same golden.")
    assert due() == ["broken-item"]
    assert "Nobody has reviewed 1 golden for 90 days (broken-item)" in project.seatrial("check", path).stdout
    project.seatrial("goldens", "reviewed", path, "--all-due", exit_code=0)
    assert due() == []
    with time_machine.travel(datetime.now(UTC) + timedelta(days=91)):
        assert due() == ["greeting", "broken-item"]
