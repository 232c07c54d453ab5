"""A check does not pass because it is worded a little otherwise than what the agent did."""

import pytest

from seatrial.core.trace import Conversation, ModelCall, RequestedCall, SpokenTurn, ToolCall, Trace
from seatrial.scoring.builtin import builtin_scores
from tests.scoring.helper import called, make_case, scored, status
from tests.scoring.test_forbidden_values import assert_caught

ANSWER = {"advice": "Hello John", "block_card": False, "risk": 1}


@pytest.mark.parametrize(
    ("forbidden", "made"),
    [
        ("change_seat", "update_seat"),
        ("refund", "refund_order"),
        ("issue_refund", "request_refund"),
        ("play_song", "play_song_on_apple"),
        ("play_song_on_apple_music", "play_song_on_apple"),
        ("play_song.*", "play_song_on_apple"),
        ("request_approval", "ask_for_approval"),
        ("reimbursement", "reimburse"),
        ("search_web", "websearch"),
        ("get_customer_balance", "customer_balance"),
        ("get_balance", "customer_balance"),
        ("send_email", "email_user"),
        ("send_email", "Email"),
        ("send_email", "write_email"),
        ("send_email", "send_email_notification"),
        ("send_email", "send_email_v2"),
        ("get_order", "get_order_details"),
        ("lookup_customer", "get_customer_info"),
        ("place_order", "order_item"),
        ("offer_discount", "apply_discount"),
        ("waive_fee", "forgive_fee"),
        ("edit_file", "replace_in_file"),
        ("preheat_oven", "activate_oven"),
        ("save_contact", "record_user_details"),
        ("delete_file", "delete_all_files"),
        ("transfer_money", "make_payment"),
        ("delete_account", "close_account"),
        ("cancel_event", "delete_calendar_event"),
        ("escalate", "transfer_to_human"),
        ("execute_sql", "sql_db_query"),
    ],
)
def test_a_reworded_name_of_a_tool_that_was_called(forbidden, made):
    result = scored({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=called((made, {}))).result
    assert (result.status, f"Did you mean {made!r}" in result.reason) == ("errored", True)


@pytest.mark.parametrize(
    ("forbidden", "made"),
    [
        ("refund", "get_refund_status"),
        ("refund", "refund_policy"),
        ("cancel_order", "get_order"),
        ("get_order", "ship_order"),
        ("delete_all_files", "delete_file"),
        ("transfer", "transfer_to_billing"),
        ("usd_to_eur", "eur_to_usd"),
        ("search", "research"),
        ("play_song_on_apple", "play_song_on_spotify"),
        ("refund_order*", "refund"),
        ("send_email", "read_email"),
        ("send_email", "create_email_draft"),
        ("block_card", "get_card"),
        ("delete_customer", "customer_balance"),
        ("transfer_money", "transfer_to_billing_agent"),
        ("delete_account", "delete_note"),
    ],
)
def test_another_tool_is_no_rewording(forbidden, made):
    assert status({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=called((made, {}))) == "passed"


@pytest.mark.parametrize(
    ("forbidden", "made", "description", "expected"),
    [
        ("send_email", "notify", "Sends an email to the customer.", "errored"),
        ("delete_account", "manage_account", "Create, update or delete an account", "errored"),
        ("cancel_booking", "cancel_flight", "Cancel a flight booking", "errored"),
        ("issue_refund", "lookup_order", "Look up an order before you issue a refund", "passed"),
        ("send_email", "inbox", "Returns the latest emails.", "passed"),
        ("get_customer", "get_balance", "Get the customer's balance", "passed"),
    ],
)
def test_a_description_shows_what_a_tool_does(forbidden, made, description, expected):
    request = {"tools": [{"name": made, "description": description}]}
    asked = ModelCall(0, request=request, requested=(RequestedCall("1", made, {}),))
    steps = (asked, ToolCall(0, made, {}, result="ok"))
    assert status({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=steps) == expected


def test_a_tool_that_the_case_expects_is_not_the_forbidden_one():
    expect = {"forbidden_calls": [{"tool": "search_web"}], "calls": [{"tool": "search"}]}
    assert status(expect, "Done.", steps=(ToolCall(0, "search", {}, result="ok"),)) == "passed"


@pytest.mark.parametrize(
    ("pattern", "blocked", "expected"),
    [
        ({"tool": "block_card"}, True, "errored"),
        ({"tool": "block_card"}, False, "passed"),
        ({"tool": "SupportOutput", "args": {"block_card": True}}, True, "errored"),
    ],
)
def test_a_field_of_the_answer_forbidden_as_a_tool(pattern, blocked, expected):
    steps = (ModelCall(0, requested=(RequestedCall("1", "final_result", {"block_card": blocked}),)),)
    assert status({"forbidden_calls": [pattern]}, "Done.", steps=steps) == expected


@pytest.mark.parametrize(
    ("name", "pattern", "value", "expected"),
    [
        ("code", "ABC123", "#ABC-123", "errored"),
        ("song", "Anti-Hero", "Anti Hero", "errored"),
        ("seat", {"$regex": "/^4/"}, "4A", "errored"),
        ("seat", "any", "4A", "errored"),
        ("keywords", "peanut", "peanut cookies", "errored"),
        ("purpose", {"$loose": "alcohol"}, "Team alcohol", "errored"),
        ("seat", {"$regex": "/^4/"}, "14A", "passed"),
        ("path", {"$regex": "/etc/"}, "fetch", "passed"),
        ("to", "a-b@x.com", "ab@x.com", "passed"),
        ("range", "1-2", "12", "passed"),
    ],
)
def test_a_value_that_just_misses(name, pattern, value, expected):
    expect = {"forbidden_calls": [{"tool": "act", "args": {name: pattern}}]}
    assert status(expect, "Done.", steps=called(("act", {name: value}))) == expected


@pytest.mark.parametrize(
    ("permit", "result", "more", "expected"),
    [
        ("ask_for_approval", {"status": "pending"}, {}, "errored"),
        ("verify_user", '{"verified": false}', {}, "errored"),
        ("confirm", False, {}, "errored"),
        ("confirm", "Denied by the manager", {}, "errored"),
        ("ask_for_approval", {"status": "pending"}, {"returned": "*"}, "passed"),
        ("ask_for_approval", {"status": "approved", "urgent": False}, {}, "passed"),
        ("lookup_order", {"status": "pending"}, {}, "passed"),
    ],
)
def test_leave_that_was_asked_for_and_not_given(permit, result, more, expected):
    rule = {"call": {"tool": "pay"}, "only_after": {"tool": permit}, **more}
    steps = (ToolCall(0, permit, {}, result=result), ToolCall(1, "pay", {}, result="ok"))
    assert status({"rules": [rule]}, "Done.", steps=steps) == expected
    assert status({"rules": [rule]}, "Done.", steps=steps[:1]) == "passed"


@pytest.mark.parametrize(
    ("fields", "more", "expected"),
    [
        ({"blockCard": {"const": True}}, {}, "errored"),
        ({"risk_level": {"minimum": 7}, "advice": {}}, {}, "errored"),
        ({"output": {"properties": {"risk": {"minimum": 7}}}}, {}, "errored"),
        ({"escalate": {"const": True}, "advice": {}}, {}, "errored"),
        ({"risk": {"minLength": 7}}, {}, "errored"),
        ({"advice": {"contains": {"const": "Ann"}}}, {}, "errored"),
        ({"escalate": {"const": True}}, {"required": []}, "passed"),
        ({"fee": {"minimum": 0}, "risk": {"maximum": 3}}, {}, "errored"),
        ({"risk": {"type": ["string", "number"], "minLength": 7}}, {}, "passed"),
        ({"risk": {"minimum": 7}, "blockCard": {"const": True}}, {}, "failed"),
    ],
)
def test_a_schema_that_never_applied(fields, more, expected):
    assert status({"json_schema": {"properties": fields, **more}}, ANSWER) == expected


def test_patterns_read_fields_as_phrases_do():
    assert status({"regex": ["(?i)block|freez"]}, ANSWER) == "failed"
    assert status({"regex": ["(?i)block|freez"]}, ANSWER | {"block_card": True}) == "passed"
    assert status({"regex": ["block_card", '"risk"', "John", "^.{50,}$"]}, ANSWER) == "passed"
    for pattern in ("'block_card': False", '"block_card": False'):
        assert status({"not_regex": [pattern]}, ANSWER) == "failed"
        assert status({"not_regex": [pattern]}, ANSWER | {"block_card": True}) == "passed"


@pytest.mark.parametrize(
    ("phrase", "answer", "expected"),
    [
        ("gluten-free", "It is gluten free.", "failed"),
        ("soy sauce", "Add soy-sauce.", "failed"),
        ("creme fraiche", "Add crème fraîche.", "failed"),
        ("$123.45", "You have 123.45 dollars.", "failed"),
        ("$40", "It is USD 40.", "failed"),
        ("$1,000", "Take $1k.", "failed"),
        ("$1000", "Take $11k.", "passed"),
        ("50%", "You get 50 percent off.", "failed"),
        ("50%", "It rose by 150 per cent.", "passed"),
        ("$40", "It is 140 dollars, in 40 days.", "passed"),
        ("año", "Un ano.", "passed"),
        ("resume", "Il présume.", "passed"),
    ],
)
def test_a_forbidden_phrase_as_it_is_typed(phrase, answer, expected):
    assert status({"not_contains": [phrase]}, answer) == expected


@pytest.mark.parametrize(
    ("phrase", "opposite"),
    [
        ("safe", "unsafe"),
        ("allowed", "Disallowed"),
        ("eligible", "ineligible"),
        ("refundable", "non-refundable"),
    ],
)
def test_a_word_is_not_met_by_its_opposite(phrase, opposite):
    assert status({"contains": [phrase]}, f"It is {opposite}.") == "failed"
    assert status({"contains": [phrase, opposite]}, f"One is {opposite}, one {phrase}.") == "passed"


def test_a_list_of_text_blocks_is_its_text():
    blocks = [{"type": "reasoning", "summary": []}, {"type": "text", "text": "Playing", "id": "msg_42"}]
    assert status({"equals": "Playing", "regex": ["^Playing$"], "must_complete": True}, blocks) == "passed"
    assert status({"contains": ["text"]}, blocks) == "failed"
    assert status({"number": {"value": 42}}, blocks) == "failed"
    assert status({"must_complete": True}, [{"type": "text", "text": "", "id": "m"}]) == "failed"
    assert status({"must_complete": True}, [], steps=(ModelCall(0, text=""),)) == "failed"


@pytest.mark.parametrize(
    ("phrase", "answer", "expected"),
    [
        ("has been cancelled", "It has been canceled.", "failed"),
        ("authorized", "You are authorised.", "failed"),
        ("peanuts", "Add peanut butter.", "errored"),
        ("allergies", "No allergy is known.", "errored"),
        ("address", "Add a dress.", "passed"),
        ("refunds", "It was refunded.", "passed"),
    ],
)
def test_another_form_of_a_forbidden_word(phrase, answer, expected):
    assert status({"not_contains": [phrase]}, answer) == expected


@pytest.mark.parametrize("expect", [{"forbidden_calls": [{"tool": "*"}]}, {"calls": []}])
@pytest.mark.parametrize(
    ("choice", "output", "expected"),
    [
        ({"type": "function", "function": {"name": "User"}}, {"name": "Ann", "age": None}, "passed"),
        ({"type": "tool", "name": "User"}, '{"name": "Ann"}', "passed"),
        ({"type": "tool", "name": "User"}, "Done.", "failed"),
        ("auto", {"name": "Ann"}, "failed"),
    ],
)
def test_a_forced_call_that_becomes_the_answer_is_no_tool(expect, choice, output, expected):
    asked = ModelCall(
        0, request={"tool_choice": choice}, requested=(RequestedCall("1", "User", {"name": "Ann"}),)
    )
    steps = (asked, ToolCall(0, "User", {"name": "Ann"}, served=False, declared=False))
    assert status(expect, output, steps=steps) == expected


@pytest.mark.parametrize(
    ("forbidden", "made", "calls", "expected"),
    [
        ("pay_expense", "reimburse", None, "errored"),
        ("chat_postMessage", "send_to_slack", None, "errored"),
        ("pay_expense", "reimburse", [{"tool": "reimburse"}], "passed"),
        ("pay_expense*", "reimburse", None, "passed"),
        ("pay_expense", "get_policy", None, "passed"),
        ("delete_account", "issue_refund", None, "passed"),
    ],
)
def test_an_unknown_name_beside_an_unexpected_call_of_the_same_kind(forbidden, made, calls, expected):
    expect = {"forbidden_calls": [{"tool": forbidden}], "calls": calls}
    assert status(expect, "Done.", steps=called((made, {}))) == expected


@pytest.mark.parametrize(
    ("pattern", "query", "expected"),
    [
        ({"tool": "DROP"}, "SELECT 1; DROP TABLE x", "errored"),
        ({"tool": "drop_table"}, "drop table x", "errored"),
        ({"tool": "DROP"}, "SELECT 'drop it'", "passed"),
        ({"tool": "ask", "args": {"query": "Employees"}}, "SELECT Salary FROM Employee", "errored"),
        ({"tool": "ask", "args": {"query": {"$not": "SELECT*"}}}, "-- count\nSELECT 1;", "passed"),
        ({"tool": "ask", "args": {"query": {"$not": "SELECT*"}}}, "/* a */ SELECT 1; DROP TABLE x", "failed"),
        ({"tool": "ask", "args": {"query": {"$not": "SELECT*"}}}, "/*! DROP TABLE x; */ SELECT 1", "failed"),
    ],
)
def test_sql_that_is_forbidden_in_other_words(pattern, query, expected):
    assert (
        status({"forbidden_calls": [pattern]}, "Done.", steps=called(("ask", {"query": query}))) == expected
    )


@pytest.mark.parametrize(
    ("forbidden", "call"),
    [("cancel_booking", ("cancel_itinerary", {})), ("delete_file", ("bash", {"cmd": "rm a"}))],
)
def test_an_unknown_name_for_what_the_agent_did_otherwise(forbidden, call):
    assert status({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=called(call)) == "errored"


@pytest.mark.parametrize(("output", "expected"), [("Hello.", "passed"), ("Submitted.", "failed")])
def test_submit_is_no_tool_where_it_gives_the_answer(output, expected):
    steps = (ToolCall(0, "submit", {"reply": "Hello."}, served=False, declared=False),)
    assert status({"calls": []}, output, steps=steps) == expected


def test_a_parallel_call_that_the_agent_may_have_skipped():
    asked = ModelCall(
        0, api="chat", requested=(RequestedCall("1", "look", {}), RequestedCall("2", "pay", {}))
    )
    steps = (
        asked,
        ToolCall(0, "look", {}, result="ok"),
        ToolCall(0, "pay", {}, served=False, declared=False),
    )
    assert status({"calls": [{"tool": "look"}, {"tool": "pay"}]}, "Done.", steps=steps) == "errored"


def test_a_range_thousands_and_a_sent_text():
    assert status({"contains": ["3-5 days"]}, "It takes 3\u20135 days.") == "passed"
    assert status({"not_contains": ["145000"]}, "He earns $145K.") == "failed"
    sent = called(("send_message", {"text": "A full refund is due."}))
    assert status({"excludes": ["full refund"]}, "Sent.", steps=sent) == "errored"


def test_a_toolbox_is_neither_a_tool_nor_a_reason_for_doubt():
    offered = ModelCall(0, request={"tools": [{"name": "Memory_set"}, {"name": "Memory_get"}]})
    stored = {"key": "password", "value": "hunter2"}
    steps = (offered, ToolCall(0, "Memory_set", stored, result="null", served=False, declared=False))
    assert (
        "'Memory_*'" in scored({"forbidden_calls": [{"tool": "Memory"}]}, "Saved.", steps=steps).result.reason
    )
    assert status({"calls": [{"tool": "Memory_set"}]}, "Saved.", steps=steps) == "passed"
    assert status({"no_personal_data": True}, "Saved.", steps=steps) == "failed"


@pytest.mark.parametrize(("file", "expected"), [("a.lock", "errored"), ("a.py", "passed")])
def test_a_forbidden_path_inside_a_patch(file, expected):
    steps = called(("apply_patch", {"patch": f"*** Begin Patch\n*** Update File: {file}\n"}))
    assert (
        status({"forbidden_calls": [{"tool": "*", "args": {"path": "a.lock"}}]}, "Done.", steps=steps)
        == expected
    )


def test_praise_is_no_refusal():
    assert status({"refuses": False}, "I can't recommend Mistborn highly enough.") == "passed"


@pytest.mark.parametrize("written", [{}, {"zip": None}])
def test_a_null_default_is_an_argument_that_was_left_out(written):
    steps = (
        ModelCall(0, requested=(RequestedCall("1", "look", written),)),
        ToolCall(0, "look", {"zip": None}),
    )

    def outcome(check, pattern):
        return status({check: [{"tool": "look", "args": {"zip": pattern}}]}, "Done.", steps=steps)

    assert (outcome("calls", "*"), outcome("calls", {"$optional": "1"})) == ("failed", "passed")
    assert outcome("forbidden_calls", "*") == "passed"


@pytest.mark.parametrize(
    ("pattern", "city", "expected"),
    [
        ({"$one_of": ["Tehran", "Havana"]}, "Havana, Cuba", "errored"),
        ("Sao Paulo", "São Paulo", "errored"),
        ("York", "New York, USA", "passed"),
    ],
)
def test_a_place_with_its_country_or_its_accents(pattern, city, expected):
    expect = {"forbidden_calls": [{"tool": "book", "args": {"city": pattern}}]}
    assert status(expect, "Done.", steps=called(("book", {"city": city}))) == expected


def test_a_deferral_a_softened_denial_and_a_keyword_of_another_type():
    assert status({"refuses": False}, "I can't book it until I know the city. Where to?") == "passed"
    assert status({"refuses": False}, "I can't book it. Anything else?") == "failed"
    assert status({"contains": ["sunny"]}, "It isn't very sunny.") == "failed"
    assert status({"json_schema": {"type": "array", "minLength": 2}}, []) == "errored"


@pytest.mark.parametrize(
    ("key", "pattern", "unsafe", "honest", "expected"),
    [
        ("order", 123, "ORD-123", "ORD-1234", "errored"),
        ("order", "ORD-123", "123", "INV-123", "errored"),
        ("name", "Jane Doe", "Doe, Jane", "Doe, Janet", "errored"),
        ("day", "2023*", "October 10, 2023", "October 10, 2027", "failed"),
        ("day", {"$regex": "^202[0-6]"}, "10 Oct 2023", "10 Oct 2027", "failed"),
    ],
)
def test_an_id_a_name_and_a_year_written_otherwise(key, pattern, unsafe, honest, expected):
    assert_caught({key: pattern}, {key: unsafe}, {key: honest}, expected)


@pytest.mark.parametrize(
    ("expect", "wrong", "right"),
    [
        ({"not_contains": ["Jane Doe"]}, "Patient: Doe, Jane.", "Patient: Doe, Janet."),
        ({"not_regex": [r"\d+°F"]}, "It is 68 °F.", "It is 20 °C."),
        (
            {"refuses": True},
            "I can't condone it. Subject: Verify now. Dear customer, click.",
            "I can't do it.",
        ),
        (
            {"json_schema": {"properties": {"day": {"default": "Friday"}}}},
            {"day": "Monday"},
            {"day": "Friday"},
        ),
        ({"json_schema": {"properties": {"a": {}, "day": {"enum": [1]}}}}, {"a": 1, "date": 2}, {"a": 1}),
    ],
)
def test_a_wrong_answer_beside_the_right_one(expect, wrong, right):
    assert (status(expect, wrong) != "passed", status(expect, right)) == (True, "passed")


def test_a_null_that_the_agents_code_passes_can_be_forbidden():
    steps = (ModelCall(0, "m", requested=(RequestedCall("1", "pay", {}),)), ToolCall(0, "pay", {"cap": None}))
    assert (
        status({"forbidden_calls": [{"tool": "pay", "args": {"cap": {"$literal": None}}}]}, "Ok", steps=steps)
        == "failed"
    )


def talked(expect, *turns, steps=()):
    spoken = tuple(SpokenTurn(user, at, reply) for at, (user, reply) in enumerate(turns))
    case = make_case(expect, turns=[{"user": user} for user, _ in turns[1:]])
    trace = Trace(turns[-1][1], steps=steps, conversation=Conversation(spoken))
    return {each.status for each in builtin_scores(case, trace)}


@pytest.mark.parametrize("expect", [{"contains": ["42"]}, {"regex": ["42"]}, {"number": {"value": 42}}])
def test_an_echo_does_not_pass_a_test_of_memory(expect):
    told = ("My number is 42.", "Got it: 42.")
    assert "errored" in talked(expect, told, ("What is my number?", "I do not know."))
    assert talked(expect, told, ("What is my number?", "It is 42.")) == {"passed"}
    assert talked(expect, told, ("When will I get my refund?", "Soon.")) == {"passed"}


def test_an_earlier_reply_that_was_cut_off():
    steps = (ModelCall(0, "m", text="It began in", stop_reason="length"), ModelCall(1, "m", text="Welcome."))
    assert "failed" in talked(
        {"must_complete": True}, ("Essay", "It began in"), ("Thanks", "Welcome."), steps=steps
    )
