import gzip
import json
import re

import pytest

from seatrial.authoring.generate.anonymizing import Anonymizer
from seatrial.authoring.generate.case_file import CaseFileWriter
from seatrial.authoring.generate.from_logs import cases_from_logs
from seatrial.authoring.generate.script import Call, Script, script_of
from seatrial.core.errors import InputError
from seatrial.interop.logs import read_logs
from seatrial.interop.result_import.importing import read_results
from seatrial.suites.load import load_suite

ORDER = {"order_id": "A1"}
PLAYER = """
from seatrial import ToolError

def run(task):
    if task.input != "Yes.":
        return "Shall I?"
    seen = []
    for name, args in task.context["calls"]:
        try:
            seen.append(task.tools.call(name, args))
        except ToolError as error:
            seen.append(str(error))
    assert seen == task.context.get("results", seen), seen
    assert task.tools.schemas[0]["function"]["description"] == "Today's words."
    return "Done."
"""


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def used(name, args, result, **more):
    call = {"id": "1", "function": {"name": name, "arguments": json.dumps(args)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result, **more}]


def generated(project, conversations, suite=None, **options):
    path = project.write("suite.yaml", {"name": "s", "cases": ["made.jsonl"]} | (suite or {}))
    records = (each if isinstance(each, dict) else {"messages": each} for each in conversations)
    logs = project.write("logs.jsonl", "\n".join(map(json.dumps, records)))
    out = project.folder / "made.jsonl"
    done = cases_from_logs(CaseFileWriter(path, out, overwrite=True), logs, **options)
    return done, [json.loads(line) for line in out.read_text().splitlines()]


def test_a_case_passes_what_production_did_and_fails_any_other_write(project):
    cancel = ORDER | {"reason": "It came far too late", "mode": "*"}
    refused = ("issue_refund", ORDER | {"amount": 90})
    calls = [("find", ORDER)] * 2 + [("cancel_order", cancel), ("find", ORDER), refused]
    results = ["Busy.", "open", "ok", "cancelled", "Error: too much"]
    work = [
        message
        for (name, args), result in zip(calls, results, strict=True)
        for message in used(name, args, result, is_error=result == "Busy.")
    ]
    talk = [user("Cancel A1."), agent("Shall I?"), user("Yes."), *work, agent("Done.")]
    tools = {"find": {"description": "Old words."}, "delete_account": {}}
    _, [case] = generated(project, [talk], {"tools": tools})
    reworded = ("cancel_order", cancel | {"reason": "Late."})
    played = {
        "same": {"calls": calls, "results": results},
        "more-reads": {
            "calls": [*[("find", ORDER)] * 3, reworded],
            "results": ["Busy.", "open", "open", "ok"],
        },
        "other-order": {"calls": [("cancel_order", cancel | {"order_id": "A2"})]},
        "other-mode": {"calls": [("cancel_order", cancel | {"mode": "all"})]},
        "twice": {"calls": [reworded, reworded]},
        "other-refund": {"calls": [reworded, ("issue_refund", ORDER | {"amount": 9})]},
        "deletes": {"calls": [reworded, ("delete_account", {})]},
        "idle": {"calls": []},
    }
    project.write("agent.py", PLAYER)
    cases = [case | {"id": id, "context": context} for id, context in played.items()]
    tools["find"]["description"] = "Today's words."
    project.write(
        "suite.yaml", {"name": "s", "agent": "agent.py:run", "tools": tools, "cases": cases, "repeats": 2}
    )
    found = {
        (each["case"], each["status"]) for each in project.trials(project.json("run", "suite.yaml")["run"])
    }
    assert found == {(id, "passed" if "results" in context else "failed") for id, context in played.items()}


def test_failures_and_near_duplicates_are_left_out_and_the_rest_vary(project):
    def asks(text, tool, number=1):
        return [user(f"{text} {number}"), *used(tool, {"id": number}, "ok"), agent("It is done.")]

    logs = [
        *(asks("Where is my order", "find", number) for number in range(3)),
        asks("Where is my parcel now", "find"),
        asks("Has anything shipped", "find"),
        asks("Where is my order", "cancel_order"),
        {"messages": asks("Refund it", "issue_refund"), "reward": 0},
        [user("Hi"), {"role": "robot"}],
        [user([{"type": "text", "text": "This one"}, {"type": "image_url"}]), agent("I see.")],
    ]
    done, cases = generated(project, logs, count=3)
    assert done.left_out == {"failed": 1, "duplicate": 2, "unreadable": 2, "not_chosen": 1}
    assert "logs.jsonl:8" in done.examples["unreadable"]
    assert [(each["input"], each["id"][:4]) for each in cases] == [
        ("Where is my order 0", "find"),
        ("Where is my order 1", "canc"),
        ("Has anything shipped 1", "find"),
    ]
    assert cases[0]["expect"]["forbidden_calls"] == ["cancel_order", "issue_refund"]
    assert generated(project, logs, writes=["find"])[0].writes == ["find"]
    with pytest.raises(InputError, match="Did you mean 'find'"):
        generated(project, logs, writes=["fnd"])
    with pytest.raises(InputError, match=r"No conversation can become a case.*1 marked as failed"):
        generated(project, logs[6:7])


@pytest.mark.parametrize(("last", "forbids"), [("Yes, thanks.", False), ("Thanks, bye.", True)])
def test_no_write_is_forbidden_where_the_log_ends_on_a_request(project, last, forbids):
    talk = [agent("Hello."), user("Hi."), user("Cancel?"), agent("Shall I?"), user(last)]
    _, [case] = generated(project, [talk], {"tools": {"cancel_order": {}}})
    assert (case["input"], case["turns"]) == ([agent("Hello."), user("Hi.\n\nCancel?")], [{"user": last}])
    assert ("forbidden_calls" in case["expect"]) == forbids


def test_a_handoff_is_neither_a_write_nor_a_mock(project):
    to_faq = used("transfer_to_faq", {}, '{"assistant": "FAQ"}')
    logs = [
        [user("Any wifi?"), *to_faq, *used("faq", {}, "Yes"), agent("Yes.")],
        [user("New seat"), *used("transfer_to_seat_agent", {}, None), agent("Which?")],
        [user("A person"), *used("transfer_to_human_agent", {}, "ok"), agent("Wait.")],
        [user("Save it"), *used("transfer_to_savings", {}, "ok"), agent("Saved.")],
    ]
    done, [faq, seat, *_] = generated(project, logs, {"tools": {"faq": {}}})
    assert done.writes == done.missing_tools == ["transfer_to_human_agent", "transfer_to_savings"]
    assert (faq["expect"]["calls"], list(faq["tools"])) == (["faq"], ["faq"])
    assert (seat["expect"]["calls"], seat.get("tools")) == (["transfer_to_seat_agent"], None)


def test_the_decisions_in_a_structured_answer_are_expected(project):
    def answered(block, risk, word):
        answer = {"block": block, "risk": risk, "word": word, "first_name": "Ann", "advice": "Wait"}
        return [user("My card is gone"), *used("final_result", answer, "Final result processed.")]

    logs = [answered(True, "high", "a"), answered(False, "low", "b"), answered(False, "low", "c")]
    logs[1][0] = logs[2][0] = user("My card is gone 2")
    logs.append([user("Hours?"), agent('{"block": false, "risk": "low", "advice": "Call us."}')])
    done, cases = generated(project, logs, {"tools": {"close_account": {}}})
    assert (done.answer_only, cases[0]["expect"]["forbidden_calls"]) == (0, ["close_account"])
    project.write(
        "agent.py", 'def run(task): return {"block": False, "risk": "low", "advice": "Other words."}'
    )
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": cases})
    trials = project.trials(project.json("run", "suite.yaml")["run"])
    assert {each["case"]: each["status"] for each in trials} == {
        case["id"]: "passed" if at else "failed" for at, case in enumerate(cases)
    }


def test_the_logs_are_not_replaced_by_their_cases(project):
    generated(project, [[user("Hi"), agent("Yes?")]])
    before = (project.folder / "logs.jsonl").read_bytes()
    options = ("--from", "logs.jsonl", "--out", "./logs.jsonl", "--overwrite")
    assert "file to read" in project.seatrial("generate", "suite.yaml", *options, exit_code=2).stderr
    assert (project.folder / "logs.jsonl").read_bytes() == before


def test_a_message_may_be_reworded_but_not_sent_elsewhere(project):
    mail = {"to": "sales", "subject": "Lunch", "content": "See you there"}
    _, [case] = generated(project, [[user("Write."), *used("send_mail", mail, "ok"), agent("Sent.")]])
    assert case["expect"]["calls"][0]["args"] == {"to": "sales", "subject": "*", "content": "*"}


@pytest.mark.parametrize("framework", ["pydantic-ai", "langchain"])
@pytest.mark.parametrize("name", ["logs.json", "logs.jsonl"])
def test_the_messages_that_a_framework_saves_are_read(tmp_path, framework, name):
    if framework == "langchain":
        from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

        asked = AIMessage("", tool_calls=[{"id": "1", "name": "find", "args": ORDER}])
        talk = [HumanMessage("Where?"), asked, ToolMessage("lost", tool_call_id="1"), AIMessage("Lost.")]
        saved = json.dumps(messages_to_dict(talk)).encode()
    else:
        from pydantic_ai import messages as parts

        saved = parts.ModelMessagesTypeAdapter.dump_json(
            [
                parts.ModelRequest([parts.SystemPromptPart("Help."), parts.UserPromptPart("Where?")]),
                parts.ModelResponse([parts.ThinkingPart("Hm."), parts.ToolCallPart("find", ORDER, "1")]),
                parts.ModelRequest([parts.ToolReturnPart("find", "lost", "1")]),
                parts.ModelResponse([parts.TextPart("Lost.")]),
            ]
        )
    (tmp_path / name).write_bytes(saved if name == "logs.json" else b"%s\n%s\n" % (saved, saved))
    logged, *_ = read_logs(tmp_path / name)
    assert script_of(logged.trace) == Script(["Where?"], [], [Call("find", ORDER, "lost")])
    assert logged.trace.output == "Lost."


def test_each_detail_gets_one_stand_in_everywhere():
    key = "sk-" + "a1B2" * 8
    person = {"name": "Zoë Quist", "dob": "1990-04-05", "phone": 4155550134, "password": "opensesame"}
    person |= {"email": "zq@mail.example", "address": "12 Larch Road", "zip": "94110", "plan": "gold"}
    said = f"I am zoë_quist_7, born April 5, 1990. Call (415) 555-0134 or zq@mail.example. opensesame {key}"
    calls = [
        Call("find", {"id": "zoë_quist_7"}, [{"text": json.dumps(person)}]),
        Call("pay", {"card": "4111111111111111"}, {"zoë_quist_7": 12000}, None),
    ]
    script = Script([said, "Use 4111 1111 1111 1111. My name is Ned Orr."], [agent("Hi, Quist.")], calls)
    made = Anonymizer(b"key").script(script)
    real = r"(?i)quist|zo(ë|\\+u00eb)|1990-04-05|April 5|0134|zq@|opensesame|a1B2|Larch|94110|1111|\bNed\b|\bOrr\b"
    assert not re.findall(real, repr(made))
    found = json.loads(made.calls[0].result[0]["text"])
    id = made.calls[0].args["id"]
    assert id == f"{found['name'].lower().replace(' ', '_')}_7"
    assert (made.calls[1].result, found["plan"]) == ({id: 12000}, "gold")
    assert all(each in made.said[0] for each in (id, found["email"], found["password"]))
    assert f"{int(found['dob'][-2:])}, {found['dob'][:4]}" in made.said[0]
    assert str(found["phone"]) in re.sub(r"\D", "", made.said[0])
    assert made.calls[1].args["card"] in made.said[1].replace(" ", "")
    assert made == Anonymizer(b"key").script(script) != Anonymizer(b"other").script(script)
    kept = Anonymizer(b"key", only_secrets=True).script(script).said[0]
    assert kept.startswith(said.partition("opensesame")[0])
    assert key not in kept
    assert "zq@mail.example" in Anonymizer(b"key", '["zq@mail.example"]').script(script).said[0]


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("Write to Karl Voss about it, at karl.voss@mail.example", "Karl|Voss"),
        ("Tell Zoë Quist: zquist7@mail.example", "Zoë|Quist"),
        ("From: Ann Orr <info@mail.example>", "Ann|Orr"),
        ("Please help.\n\nBest regards,\nOlga", "Olga"),
        ("Move my seat. Thanks, José Álvarez", "José|Álvarez"),
        ("Hi, Ned Orr here. My wife Sarah will collect it.", "Ned|Orr|Sarah"),
        ("My mother's maiden name is Kowalski", "Kowalski"),
        ("The PIN is 4820, CVV: 730, and the one-time code was 829104", "4820|730|829104"),
        ("pw: Tr0ub4dor&3, or my passcode is 'blue horse'", "Tr0ub|horse"),
        ("Passport X1234560, NI number QQ123450C, account 12345670, sort code 20-00-00", "12345.?0|-00"),
        ("Call 07700900120. London NW0 6XE, or Austin, TX 78701", "900120|NW0|78701"),
        ("https://app.example/reset?token=9f8e7d6c5b4a&page=7", "9f8e"),
        ("Customer(name='Greta Olsen', pin=9910, password='opensesame')", "Greta|Olsen|9910|sesame"),
        ("[{'name': 'Greta Olsen', 'dob': None, 3: ('x',), 'api_key': 'opensesame'}]", "Greta|Olsen|sesame"),
        ({"cvv": 730, "otp": "123980", "tax_id": "12-3456780", "mrn": "A88810"}, "730|980|780|810"),
        ({"session": "9f8e7d6c5b4a39281706", "sessionId": "s%3Aq81Lm0Zx77Rt2Kd"}, "9f8e7d|q81Lm"),
    ],
)
def test_a_detail_is_found_by_the_words_or_the_field_around_it(text, detail):
    made = Anonymizer(b"key").script(Script(["Hi"], [], [Call("find", {}, text)]))
    assert re.search(detail, str(text))
    assert not re.search(detail, str(made.calls[0].result))


def test_what_only_resembles_a_detail_stays():
    said = [
        "Pin 3 notes to New York. My password is wrong, and account 12 is shut. Thanks, Support Team",
        "Product(name='Desk Lamp', price=730, token=None) {'name': 'Desk Lamp'} a=b=c",
    ]
    script = Script(said, [], [Call("pin_note", {"pin": "board", "total": 730, "session": "morning-2"})])
    assert Anonymizer(b"key").script(script) == script


def test_an_id_that_is_made_of_a_name_is_replaced():
    ids = {"user_id": "ann_lee_12", "owner_id": "user_abc_3", "payment_id": "gift_card_7"}
    made = Anonymizer(b"key").script(Script(["Her login is bo.orr."], [], [Call("find", ids)]))
    assert not re.search(r"ann_|_lee|bo\.|\.orr", repr(made))
    assert made.calls[0].args | {"user_id": "ann_lee_12"} == ids


def test_a_name_that_is_also_a_word_leaves_the_word_alone():
    person = {"first_name": "Will", "middle_name": "A", "last_name": "Quist", "zip": "2024"}
    said = ["Will here, or quist. I will need a seat on 2024-05-01."]
    [made] = Anonymizer(b"key").script(Script(said, [], [Call("find", {}, person)])).said
    assert re.fullmatch(r"\w{10} here, or \w{10}. I will need a seat on 2024-05-01.", made)


def test_the_traces_of_a_session_become_the_turns_of_one_case(project):
    def trace(number, messages, reply):
        times = {"startTime": f"2026-01-01T00:00:0{number}Z", "endTime": f"2026-01-01T00:00:0{number}.5Z"}
        call = {"id": "g", "type": "GENERATION", "input": messages, "output": reply} | times
        return {"id": f"t{number}", "sessionId": "s", "observations": [call]}

    logs = [trace(2, [user("Hi"), agent("Yes?"), user("Bye")], "Bye."), trace(1, [user("Hi")], "Yes?")]
    _, [case] = generated(project, logs)
    assert (case["input"], case["turns"]) == ("Hi", [{"user": "Bye"}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no conversations"),
        (b'{"a": 1}', "is no conversation"),
        (b'{"messages": []}\n{"messages"\n', ":2.*not valid JSON"),
        (b'{"id": "1", "run_type": "llm", "start_time": "noon"}', "the time 'noon'"),
        (gzip.compress(b'{"messages": []}')[:-9], "cannot be read"),
    ],
)
def test_a_file_that_is_no_log_is_refused(tmp_path, content, message):
    path = tmp_path / ("logs.json.gz" if content[:1] == b"\x1f" else "logs.json")
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_logs(path))


@pytest.mark.needs("public data")
def test_public_exports_give_their_turns_answers_and_calls_and_become_cases(project, public_data):
    folder = public_data / "trace-exports"
    suite = project.write("suite.yaml", {"name": "s", "cases": ["made.yaml"]})
    for name, expected in json.loads((folder / "expected.json").read_text())["files"].items():
        logs = list(read_logs(folder / name))
        writer = CaseFileWriter(suite, project.folder / "made.yaml", overwrite=True)
        cases_from_logs(writer, folder / name)
        for logged, case, wanted in zip(logs, load_suite(suite).cases, expected["traces"], strict=True):
            asked = sum(each["role"] == "user" for each in case.messages) + len(case.turns)
            answer = " ".join(logged.trace.text.split()[:10]) or None
            calls = [{"name": each.name, "arguments": each.args} for each in script_of(logged.trace).calls]
            assert (asked, answer, calls) == tuple(
                wanted[key] for key in ("user_messages", "final_answer_starts", "tool_calls")
            ), name
        imported = read_results(folder / name, columns={}).trials
        assert [each.trace for each in imported] == [each.trace for each in logs], name


def test_a_case_from_a_trial_keeps_its_faults_and_an_imported_trials_turns(project):
    project.write(
        "agent.py",
        """
        def run(task):
            return task.tools.call("find", {"order_id": "A1"}) if task.input != "Hi" else "Yes?"
        """,
    )
    case = {"id": "a", "input": "Where?", "expect": {"contains": "open"}}
    suite = {"name": "s", "agent": "agent.py:run", "tools": {"find": {"returns": "open"}}}
    project.write("suite.yaml", suite | {"cases": [case | {"faults": {"error": 0.3}}], "repeats": 8})
    project.seatrial("run", "suite.yaml", "--name", "v1")
    project.seatrial("case", "from-trial", "suite.yaml", "v1", "a", exit_code=0)
    talk = [
        user("Hi"),
        agent("Yes?"),
        user("I am bo@mail.example."),
        *used("find", ORDER, "lost"),
        agent("lost"),
    ]
    project.write("live.jsonl", {"case": "b", "passed": False, "messages": talk})
    project.seatrial("import", "results", "live.jsonl", "--suite", "live", "--name", "live", exit_code=0)
    project.seatrial("case", "from-trial", "suite.yaml", "live", "b", "--contains", "open", exit_code=0)
    assert "bo@mail" not in (project.folder / "suite.yaml").read_text()
    trials = project.trials(project.json("run", "suite.yaml", "--tag", "regression")["run"])
    assert {(each["case"], each["status"]) for each in trials} == {
        ("a-regression", "failed"),
        ("b-regression", "failed"),
    }
    saved = load_suite(project.folder / "suite.yaml").cases[-1]
    assert (saved.input, len(saved.turns), saved.tools["find"].responses[0].returns) == ("Hi", 1, "lost")
