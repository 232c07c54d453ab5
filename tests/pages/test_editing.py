"""Editing cases in Chromium: two users, Back, refusals, restoring, drafts and publishing."""

import base64
import re
import sys

from playwright.sync_api import expect

from seatrial.authoring.check.check import check_suite
from seatrial.authoring.datasets import open_cases
from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.written import as_written
from tests.datasets.helper import SUITE, run_long_ago, support

LONG = "".join(f"Please look into order {number}. " for number in range(40))
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(1_200_000)).decode()


def press(page, name="Save"):
    page.get_by_role("button", name=name, exact=True).click()


def save(page, name="Save"):
    with page.expect_navigation():
        press(page, name)
    expect(page.get_by_role("status")).to_have_text("Saved.")


def test_back_never_overwrites_another_users_edit(project, serve, page, browser):
    path = support(project)
    url = f"{serve(path).url}/cases/edit?suite=support&id=thanks"
    mine = page.get_by_label("What the user says")

    def other_saves(text):
        with browser.new_context() as context:
            other = context.new_page()
            other.goto(url)
            other.get_by_label("What the user says").fill(text)
            save(other)

    page.goto(url)
    mine.fill("Mine.")
    held = []
    page.route("**/cases/edit?suite=support", lambda route: held.append(route))
    page.get_by_role("button", name="Save", exact=True).dblclick()
    page.keyboard.press("Enter")
    expect(page.locator("form[aria-busy]")).to_be_visible()
    [slow] = held
    slow.continue_()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    page.unroute_all()

    other_saves("Theirs.")
    page.go_back()
    expect(mine).to_have_value("Theirs.")

    mine.fill(f"\n{LONG}Cheers.")
    page.get_by_role("link", name="History").click()
    other_saves(f"{LONG}Goodbye.")
    page.go_back()
    expect(mine).to_have_value(f"\n{LONG}Cheers.")
    press(page)
    expect(page.locator("del").last).to_contain_text("Goodbye")
    expect(page.locator("ins").last).to_contain_text("Cheers")
    assert "Goodbye." in path.read_text()
    save(page)
    assert path.read_text() == SUITE.replace("Thank you.", f'"\\n{LONG}Cheers."')

    page.get_by_role("link", name="History").click()
    expect(page.locator("ins").filter(has_text="Cheers")).to_be_visible()
    expect(page.get_by_role("heading", name="What the user says").first).to_be_visible()


def test_a_doubtful_or_bad_case_is_not_saved_and_its_field_is_marked(project, serve, page, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    path = support(project)
    page.goto(f"{serve(path).url}/cases/edit?suite=support&id=thanks")
    tool, rest = page.get_by_label("Must never call: tool").first, page.locator("[name=rest]")
    page.get_by_text("Other settings").click()

    for field, typed, said in (
        (page.get_by_label("Must mean the same as"), "You are welcome.", "needs an embedding model"),
        (rest, "group: [a", "not valid YAML"),
        (tool, "isue_refund", "Did you mean 'issue_refund'"),
        (tool, "give_money_back", "has no tool 'give_money_back'"),
        (page.get_by_label("Must never say"), "sorry, refund", "is one phrase"),
    ):
        page.locator("details").evaluate("part => part.open = true")
        field.fill(typed)
        page.locator("details").evaluate("part => part.open = false")
        press(page)
        expect(page.locator(".problem")).to_contain_text(said)
        expect(field).to_be_focused()
        expect(field).to_have_value(typed)
        assert path.read_text() == SUITE
        field.fill("")

    field.fill(typed)
    page.get_by_label("I mean it as it is").check()
    path.write_text("cases: [")
    press(page)
    expect(page.get_by_role("alert").filter(has_text="not valid YAML")).to_be_visible()
    path.write_text(SUITE)
    save(page)
    assert 'not_contains: ["sorry, refund"]' in path.read_text()


def test_a_table_takes_trailing_spaces_and_gives_a_removed_row_back(project, serve, page):
    text = "id;input;contains;critical;Notes\na;Hi;x;VRAI;Ask sales\nb;Ho;y;;\n"
    table = project.write("cases.csv", text)
    server = serve(project.write("suite.yaml", {"name": "s", "cases": ["cases.csv"]}))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{server.url}/cases/edit?suite=s")
    for label, typed in (("Id", "a "), ("What the user says", "Hello "), ("Must say", "z")):
        page.get_by_label(label, exact=label == "Id").fill(typed)
    press(page)
    expect(page.locator(".problem")).to_have_text("There is already a case 'a'. Choose another id.")
    page.locator("[name=id]").fill("c ")
    save(page)
    assert table.read_text() == f"{text}c;Hello;z;;\n"

    page.goto(f"{server.url}/cases/edit?suite=s&id=a")
    press(page, "Remove")
    expect(page.get_by_role("status")).to_contain_text("has been removed")
    page.reload()
    page.goto(f"{server.url}/cases")
    page.get_by_role("link", name="Removed").click()
    save(page, "Restore")
    assert table.read_text() == f"{text}c;Hello;z;;\n"


def test_editing_one_field_keeps_the_rest_and_a_draft_can_be_kept(project, serve, page):
    project.write("score.py", "def ok(case, trace): return True")
    case = {
        "id": "a",
        "input": {"order": "0042", "items": [1, 2.5]},
        "attachments": [{"name": "photo.png", "data": PNG}],
        "context": {"plan": "no", "seats": 3},
        "tools": {"find": {"returns": {"id": "007"}}},
        "turns": [{"user": "And then?", "expect": {"contains": ["soon"]}}],
        "now": "2026-03-01T10:00:00Z",
        "drafted_by": "openai:writer",
        "expect": {"scorers": ["score.py:ok"], "number": {"value": 3, "tolerance": 0.5}, "refuses": False},
    }
    path = project.write("suite.yaml", {"name": "s", "cases": [case]})
    before = as_written(EditableSuite(path, None).cases["a"])
    page.goto(f"{serve(path).url}/cases/edit?suite=s&id=a")
    shown = page.locator("main").inner_text()
    assert all(words in shown for words in ("photo.png", "plan: no", "User: And then?", "Must say: soon"))
    assert not {"{", "`", "_"} & set(shown)

    page.get_by_label("Tags").fill("new")
    save(page)
    assert as_written(EditableSuite(path, None).cases["a"]) == before | {"tags": ["new"]}
    save(page, "Save and keep")
    assert [each.id for each in EditableSuite(path, None).suite.cases] == ["a"]


def test_publishing_previews_and_keeps_the_cases_that_the_suite_pins(project, serve, page):
    def write(*cases):
        return project.write("suite.yaml", {"name": "s", "cases": list(cases)})

    one, two = ({"id": id, "input": id, "expect": {"equals": "yes"}} for id in ("one", "two"))
    server = serve(write(one))
    server.http.post("/api/datasets", json={"name": "d", "suite": "s"}).raise_for_status()
    write({"dataset": "d@1"}, two)
    page.goto(f"{server.url}/datasets")
    name = page.locator("[name=name]")
    name.fill("bad name")
    press(page, "Preview")
    expect(name).to_have_attribute("aria-invalid", "true")
    name.fill("d")
    press(page, "Preview")
    expect(page.locator(".stats")).to_contain_text(
        re.compile(r"Added\W*1\W*Removed\W*0.*Unchanged\W*1", re.S)
    )

    write({"dataset": "d@1"}, two | {"input": "unseen"})
    press(page, "Publish d@2")
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    page.reload()
    press(page, "Publish d@2")
    expect(page.locator("h1")).to_have_text("d@2")
    assert [case.input for case in open_cases(server.store, "d@2")] == ["one", "unseen"]


def test_check_names_a_missing_embedding_model(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    path = support(project)
    path.write_text(SUITE.replace("max_steps: 3", "similar_to: Welcome"))
    [error] = [each.message for each in check_suite(path).problems if each.severity == "error"]
    assert "needs an embedding model" in error


def test_the_button_keeps_the_faults_that_a_trial_met(project, serve):
    path = support(project)
    path.write_text(SUITE.replace("    tags: refund\n", "    faults: {error: 1}\n"))
    trial = {"run": project.json("run", path)["run"], "case": "broken-item", "repeat": 0}
    assert serve(path).http.post("/cases/from-trial", data=trial).status_code == 303
    assert EditableSuite(path, None).cases["broken-item-regression"].faults.fixed == {
        "issue_refund": ("error",)
    }


def test_a_golden_that_changed_unseen_is_not_marked_as_reviewed(project, serve, page):
    path = support(project)
    server = serve(path)
    run_long_ago(server.store, path, 100)
    page.goto(f"{server.url}/goldens?suite=support")
    path.write_text(SUITE.replace("max_steps: 3", "max_steps: 30"))
    page.get_by_role("row", name="thanks").get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    page.get_by_role("row", name="greeting").get_by_role("button").click()
    expect(page.get_by_role("button", name="Still right")).to_have_count(1)
