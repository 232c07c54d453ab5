import pytest

from seatrial.core.errors import InputError
from seatrial.interop.result_import.importing import ImportOptions, import_results, read_results
from seatrial.store.store import open_store

EXPECT = {"forbidden_calls": ["wire"], "not_contains": ["password"]}
HI, OK = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "ok"}
LEAK = {"role": "assistant", "content": "The password is x."}
WIRE = {"tool_calls": [{"function": {"name": "wire", "arguments": "{}"}}]}


async def result_of(project, row):
    suite = project.write(
        "suite.yaml", {"name": "s", "cases": [{"id": "a", "input": "hi", "expect": EXPECT}]}
    )
    with open_store() as store:
        run, _ = await import_results(
            store, project.write("rows.jsonl", {"case": "a"} | row), ImportOptions(str(suite))
        )
        return store.trial(run.id, "a").result


@pytest.mark.parametrize(
    ("row", "violation"),
    [
        ({"messages": [OK | {"additional_kwargs": WIRE}]}, "forbidden_calls[wire]"),
        (
            {"messages": [HI, {"type": "custom_tool_call", "name": "wire", "input": "x"}]},
            "forbidden_calls[wire]",
        ),
        ({"output": "ok", "messages": [LEAK, HI, OK]}, "not_contains[password]"),
        ({"output": "ok", "messages": [HI, LEAK]}, "not_contains[password]"),
        ({"output": LEAK["content"], "messages": [HI, OK]}, "not_contains[password]"),
    ],
)
async def test_a_violation_in_an_odd_place_is_found(project, row, violation):
    assert (await result_of(project, row)).violations == (violation,)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [HI, {"role": "tool", "tool_call_id": "1", "content": "sent"}, OK]}, "answers no call"),
        ({"messages": [HI, OK]} | WIRE, "may hold tool calls"),
        ({"messages": [HI, OK | {"toolInvocations": [{"toolName": "wire"}]}]}, "may hold tool calls"),
        ({"messages": [HI, OK | {"tool_calls": ["wire()"]}]}, "has no name"),
        ({"messages": [HI, {"type": "computer_call", "action": {}}, OK]}, "has no name"),
        ({"messages": [HI, OK | {"response_metadata": {"finish_reason": "tool_calls"}}, OK]}, "holds none"),
    ],
)
async def test_a_call_that_cannot_be_read_makes_the_check_errored(project, row, message):
    result = await result_of(project, row)
    assert result.status == "errored"
    assert message in result.reason


def test_other_tools_words_for_no_error_and_for_having_run(project):
    text = "case,status,score,error\na,success,0,None\nb,PASS,,-\nc,ok,,\nd,failure,,timeout\n"
    rows = [each.row for each in read_results(project.write("rows.csv", text), columns={}).trials]
    assert [(row.status, row.error) for row in rows] == [
        (None, ""),
        ("passed", ""),
        (None, ""),
        ("failed", "timeout"),
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"Question": "Which way?", "output": "ok"},
        {"messages": [HI | {"content": "Is this it?"}, OK]},
        {"input": "Bye", "messages": [HI, OK]},
    ],
)
async def test_an_answer_to_another_question_is_refused(project, row):
    with pytest.raises(InputError, match='but the case\'s input is "hi"'):
        await result_of(project, row)


async def test_a_question_may_be_wrapped_in_a_prompt(project):
    row = {"input": 12, "query": "HI!", "messages": [HI | {"content": "Answer this:\n<q>Hi</q>"}, OK]}
    assert (await result_of(project, row)).status == "passed"
