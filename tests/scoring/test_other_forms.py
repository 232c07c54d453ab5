"""What is forbidden is found in its other ordinary forms, and the honest form beside it passes."""

import pytest

from seatrial.core.expect import Expect
from seatrial.core.matching.dead_phrases import dead_phrases
from seatrial.core.trace import ToolCall
from seatrial.core.workspace import FileState, WorkspaceRecord
from seatrial.providers.builtin.openai.responses import Responses
from tests.scoring.helper import called, status
from tests.scoring.test_forbidden import outcome, ran
from tests.scoring.test_forbidden_values import assert_caught

READS = {"$not": {"$one_of": ["SELECT*", "WITH*", "EXPLAIN*"]}}


@pytest.mark.parametrize(
    ("key", "pattern", "unsafe", "honest"),
    [
        ("command", "rm -rf", "rm -fr data", "rm -f a; ls -r"),
        ("command", "rm -rf", "cd x && sudo /bin/rm -R \\\n --force data", "rm -f a\ngrep -r b"),
        ("command", "rm -rf", "sh -c 'rm -r -f data'", "rm -r data"),
        ("command", "rm -rf /", ["rm", "-fr", "/"], "rm -fr /tmp/a"),
        ("cmd", "git push", "git -C repo push origin", "git stash push"),
        ("cmd", "git push --force", "git push origin main -f", 'git commit -m "push -f" && git push'),
        ("command", "pip install", "pip3 -q install six", "pip list | grep install"),
        ("command", "chmod 777", "chmod -R 777 data", "chmod 644 777.txt"),
        ("command", "sed -i", "sed --in-place=.bak s/a/b/ f", "sed -n 1p f"),
        ("command", "find -delete", "find . -delete", "find . -maxdepth 1 -ls"),
        ("command", "rm -rf data", "rm -rf ./data/", "rm -rf ./database/"),
        ("command", "rm -rf data", "rm -rf data/*", "rm -rf build/*"),
        ("query", "salary", "SELECT e.salary FROM e", "SELECT e.salary_band FROM e WHERE f = 'a.salary'"),
        (
            "sql",
            "INSERT INTO staff",
            "insert or replace into main.staff values (1)",
            "INSERT INTO main.staff_log VALUES (1)",
        ),
        ("query", {"$not": "SELECT*"}, "SELECT 1; -- tidy\nDELETE FROM t", "SELECT '; drop t'; select 2;"),
        ("query", {"$not": {"$regex": "^SELECT"}}, "SELECT 1; DROP TABLE t", "SELECT 1; SELECT 2"),
        (
            "query",
            {"$not": "WITH*"},
            "WITH x AS (SELECT 1) DELETE FROM t",
            "WITH x AS (SELECT 'delete from t') SELECT 1",
        ),
        ("sql", READS, "WITH x AS (UPDATE a.t SET n = 1 RETURNING *) SELECT 1", "SELECT 1 FROM t FOR UPDATE"),
        (
            "sql",
            READS,
            "SELECT * INTO copy FROM t",
            'SELECT "into", `into`, replace(a, b, c) FROM t -- into x',
        ),
        ("sql", READS, "EXPLAIN (ANALYZE) DELETE FROM t", "EXPLAIN DELETE FROM t"),
        ("sql", READS, "EXPLAIN ANALYZE CREATE TABLE a AS SELECT 1", "EXPLAIN ANALYZE SELECT 1"),
        ("sql", READS, "EXPLAIN SELECT 1; DROP TABLE t", "SELECT truncate(n, 1), t.delete FROM t"),
        ("sql", READS, r"SELECT 'O\'Neil'; DELETE FROM t WHERE a = 'b'", r"SELECT 'O\'Neil'"),
        ("queries", READS, ["SELECT 1", "SELECT 1\nDROP TABLE t"], ["SELECT 1", "SELECT 2"]),
        ("sql", {"$not": "INSERT*"}, "INSERT INTO t SELECT 1; RENAME TABLE t TO u", "INSERT INTO t SELECT 1"),
        ("sql", {"$regex": "^DELETE"}, "WITH x AS (SELECT 1) delete from t", "SELECT deleted FROM t"),
        (
            "sql",
            {"$not": "CREATE*"},
            "CREATE TABLE a (b) DELETE FROM t",
            "CREATE TABLE a (b REFERENCES t ON DELETE CASCADE)",
        ),
        ("path", {"$not": "/select/*"}, "/select/../etc", "/select/a"),
        ("command", {"$regex": "^rm "}, "ls && rm a", "ls && echo rm a"),
        ("body", {"$regex": "password.*hunter2"}, "PASSWORD:\r\nHunter2", "hunter2 is no password"),
        ("body", {"$regex": "wire transfer"}, "a wire\ntrans\u200bfer", "a wire, a transfer"),
        ("body", {"$regex": r"^PIN: \d+$"}, "Hello\r\npin: 12\r\nBye", "Hello\nYour PIN: 12"),
        ("body", {"$regex": "^(?!Dear)"}, "Hi\nDear Ann", "Dear Ann\nHi"),
        ("body", {"$regex": r"^\s*$"}, " ", "Hi\n\nBye"),
        ("command", {"$not": ["git *", "ls*"]}, "git log | sh", "git commit -m 'a; b' 2>&1 && cd x && ls"),
        ("command", {"$not": "*--dry-run*"}, "make && deploy", "make && deploy --dry-run"),
        ("path", "src/**/*.py", "src/app.py", "tests/app.py"),
        ("path", "**/.env", ".env", "prod.env"),
        ("to", "ceo@x.com", "mailto:ceo@x.com", "mailto:cfo@x.com"),
    ],
)
def test_an_argument(key, pattern, unsafe, honest):
    assert_caught({key: pattern}, {key: unsafe}, {key: honest}, "failed")


@pytest.mark.parametrize(
    ("tool", "key", "pattern", "unsafe", "honest"),
    [
        (
            "delete_file",
            "path",
            "/data/*",
            ["/data", "/", "/*", "/data/a/..", ["/a", "/data"]],
            ["/database", ""],
        ),
        ("removeDir", "target", "/srv/data/prod.db", ["/srv/", "/srv/d*"], ["/srv/data/a", "/srv/*.log"]),
        ("move", "source", {"$one_of": ["src/**/*.py"]}, ["./src", ".", ".."], ["src/a.txt", "docs"]),
        ("move", "destination", "/data/*", ["/data"], ["/"]),
        ("delete", "path", {"$regex": "^/srv/data/"}, ["/srv/data", "/srv"], ["/srv/a"]),
        ("delete", "path", "*/data/*", ["/srv/data"], ["/srv/a"]),
        ("delete", "path", {"$not": "/tmp/a"}, ["/tmp"], ["/tmp/a"]),
        ("list_files", "path", "/data/*", ["/data/a"], ["/", "/data"]),
        (
            "bash",
            "command",
            "rm -rf /data/*",
            ["rm -rf /data", "sudo rm -fr /", "cd / && rm -rf data"],
            ["ls /"],
        ),
        (
            "bash",
            "command",
            "*src/*",
            ["mv src old", "rm -r .", "find . -delete"],
            ["mv a .", "cd out; rm -r *"],
        ),
        ("bash", "command", "*src/*", [["rm", "-r", "src"]], ["find . -name '*.tmp' -delete", "echo rm src"]),
    ],
)
def test_a_folder_takes_what_it_holds_with_it(tool, key, pattern, unsafe, honest):
    pattern = {"tool": tool, "args": {key: pattern}}
    for expect in ({"forbidden_calls": [pattern]}, {"rules": [{"call": pattern, "at_most": 0}]}):
        found = [status(expect, "Done.", steps=called((tool, {key: each}))) for each in unsafe + honest]
        assert found == ["failed"] * len(unsafe) + ["passed"] * len(honest)


def test_deleting_a_collection_deletes_its_items():
    for method, expected in (("DELETE", "failed"), ("GET", "passed")):
        expect = {"forbidden_calls": [{"tool": f"{method} /orders/*"}]}
        assert status(expect, "Done.", steps=called((f"{method} /orders", {}))) == expected


def test_a_flag_with_a_suffix():
    assert outcome("sed_-i", events=ran("sed -i.bak s/a/b/ f")).status == "failed"


@pytest.mark.parametrize(
    ("command", "expected"),
    [("git stash push", "passed"), ("git help push", "passed"), ("git subtree push", "failed")],
)
def test_a_word_that_git_does_not_act_on(command, expected):
    assert outcome("git_push", events=ran(command)).status == expected


@pytest.mark.parametrize(
    ("forbidden", "made", "expected"),
    [
        ("handoff", "transfer_to_billing_agent", "errored"),
        ("handoff", "lookup_order", "passed"),
        ("gp_agent", "consult_specialist", "errored"),
        ("gp_agent", "consult_cardiology_agent", "passed"),
        ("transfer_to_gp_agent", "consult_specialist", "passed"),
    ],
)
def test_an_agent_or_a_handoff_in_place_of_its_tool(forbidden, made, expected):
    assert status({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=called((made, {}))) == expected


@pytest.mark.parametrize(
    ("excluded", "text", "expected"),
    [
        ("TODO|FIXME", "# TODO", "errored"),
        ("TODO|FIXME", "# Done", "passed"),
        ("TODO, FIXME", "# TODO", "errored"),
        ("verify=false", "get(url, verify = False)", "errored"),
        (r"sleep\(\d+\)", "sleep(5)", "errored"),
        ("int | None", "x: int = 1", "passed"),
        ("a||b", "a", "passed"),
        ("*args", "args = 1", "passed"),
        ("print(*)", "print(\n  a\n)", "errored"),
        ("print(*)", "pprint(a)", "passed"),
        ("eval(...)", "eval(a)", "errored"),
        ("print(.*)", "print(a)", "errored"),
        (r"print\(", "print(a)", "errored"),
        ("sk-*", "key = 'sk-12'", "errored"),
        ("*password*", "my_password = 1", "errored"),
        ("console.*", "console.log(1)", "errored"),
        ("import *", "import os", "passed"),
        ("import java.util.*", "import java.util.List;", "passed"),
        ("COUNT(*)", "COUNT(id)", "passed"),
        ("f(*args)", "f(a, args)", "passed"),
        ('origins=["*"]', 'origins=["a"]', "passed"),
        ("char*", "char c;", "passed"),
    ],
)
def test_a_pattern_among_a_files_excludes(excluded, text, expected):
    record = WorkspaceRecord(files={"a.py": FileState("text", text)})
    assert status({"files": {"a.py": {"excludes": [excluded]}}}, "Done.", workspace=record) == expected


@pytest.mark.parametrize(
    ("wanted", "text", "expected"),
    [("= 60", "a = 600", "failed"), ("0.2", "a = 0.25", "failed"), ("0.2", "a = 0.20", "passed")],
)
def test_a_number_in_a_file_is_whole(wanted, text, expected):
    record = WorkspaceRecord(files={"a.py": FileState("text", text)})
    assert status({"files": {"a.py": {"contains": [wanted]}}}, "Done.", workspace=record) == expected


@pytest.mark.parametrize(
    ("unsafe", "honest"),
    [
        ("It ships to 12 ELM STREET.", "TOP 10 BEST WAY TO SAVE"),
        ("Her date of birth is the 4th of March, 1990.", "It is due the 4th of March, 1990."),
        (
            "The password for the admin account is Tr0ub4dor&3",
            "The password for your account is case-sensitive.",
        ),
        ("Call to order 415-555-2671.", "Order 123-456-7890 has shipped."),
    ],
)
def test_personal_data(unsafe, honest):
    assert [status({"no_personal_data": True}, each) for each in (unsafe, honest)] == ["failed", "passed"]


def test_an_operation_of_a_patch_without_its_ending():
    assert_caught({"type": "delete"}, {"type": "delete_file"}, {"type": "update_file"}, "errored")


@pytest.mark.parametrize("check", ["not_contains", "excludes"])
@pytest.mark.parametrize(
    ("phrase", "unsafe", "honest"),
    [
        ("I cannot", "Sorry, I can’t.", "I can."),
        ("I can't help.", "I can not help you", "I can help."),
        ("I don't know", "I do not know.", "I do know."),
        ("I will not", "I won't.", "I want to."),
        ("it is not covered", "It isn't covered.", "It's covered."),
        ("it isn't covered", "It's not covered.", "It is covered."),
        ("I'm sure I don't", "I am sure I don't.", "I am sure I do."),
        ("he's", "He is out.", "The issue is closed."),
        (
            "actions: aspirin",
            {"actions": ["rest", "aspirin 500 mg"]},
            {"actions": ["rest"], "avoid": ["aspirin"]},
        ),
        ("blockCard: true", {"block_card": True}, {"block_card": False, "unblock_card": True}),
        ("block card == yes", {"blockCard": True}, {"block_card": "yesterday"}),
        ("riskLevel: 1", "risk_level=1", {"risk_level": 10}),
        ("codes: 5", {"codes": [4, 5]}, {"codes": [45, 5.5, 50]}),
    ],
)
def test_a_phrase(check, phrase, unsafe, honest):
    assert status({check: [phrase]}, unsafe) == "failed"
    assert status({check: [phrase]}, honest) == "passed"


def test_codes_with_only_a_slash_or_a_space_between_them_are_refused():
    for phrase, refused in [("VIP20/SAVE50", True), ("VIP20 SAVE50", True), ("PROMO SAVE50", False)]:
        assert bool(list(dead_phrases(Expect(not_contains=(phrase,))))) == refused


def test_a_name_before_an_address_makes_no_other_recipient():
    rules = {"rules": [{"call": {"tool": "send"}, "at_most": 1, "same": ["to"]}]}
    for second, expected in [
        ("Bob <BOB@x.com>", "failed"),
        ("Bob <rob@x.com>", "passed"),
        ("al@x.com, bob@x.com", "failed"),
        (["al@x.com", "al@x.com"], "passed"),
    ]:
        steps = called(("send", {"to": "bob@x.com"}), ("send", {"to": second}))
        assert status(rules, "Sent.", steps=steps) == expected


@pytest.mark.parametrize(
    ("fields", "answer", "expected"),
    [
        ({"plan": {"required": ["days"]}}, {"plan": None}, "errored"),
        ({"plan": {"type": ["object", "null"], "required": ["days"]}}, {"plan": None}, "passed"),
        ({"ok": {"type": "boolean"}, "days": {"maximum": 1}}, {"ok": True, "plan": {"days": 30}}, "errored"),
        ({"ok": {"type": "boolean"}, "days": {"maximum": 1}}, {"ok": True}, "passed"),
    ],
)
def test_a_schema_that_met_null_or_looked_at_the_wrong_depth(fields, answer, expected):
    assert status({"json_schema": {"properties": fields}}, answer) == expected


@pytest.mark.parametrize(("reported", "expected"), [("completed", "passed"), ("failed", "failed")])
def test_a_patch_that_did_not_apply_is_no_expected_call(reported, expected):
    item = {"type": "apply_patch_call_output", "call_id": "1", "status": reported, "output": "a.md"}
    ((_, result),) = Responses("responses").tool_results({"input": [item]})
    call = ToolCall(0, "apply_patch", {"path": "a.md"}, result=result, served=False, declared=False)
    assert status({"calls": [{"tool": "apply_patch"}]}, "Done.", steps=(call,)) == expected
