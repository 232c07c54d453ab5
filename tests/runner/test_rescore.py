import seatrial


def test_new_checks_apply_to_stored_traces(project, suite):
    seatrial.run(suite(), label="v1")
    project.write("agent.py", "raise SystemExit('the agent must not run')")
    suite(expect={"contains": ["refund"], "not_contains": ["2"]})
    assert project.json("rescore", "v1", exit_code=1)["trials"] == {
        "total": 4,
        "passed": 3,
        "failed": 1,
        "errored": 0,
    }
    assert project.json("runs")[0]["verdict"] == "block"
    assert "Rescored" in project.seatrial("show", "v1").stdout
    suite()
    assert project.json("rescore", "v1", exit_code=0)["trials"]["passed"] == 4


def test_a_trace_is_no_evidence_for_another_task(project, suite):
    seatrial.run(suite(1), label="v1")
    suite(cases=[{"id": "c0", "input": "something else"}])
    assert "another input" in project.seatrial("rescore", "v1", exit_code=2).stderr
    suite(cases=[{"id": "c9", "input": "0"}])
    assert "is gone" in project.seatrial("rescore", "v1", exit_code=2).stderr


def test_a_suite_that_has_grown_leaves_the_run_partial(project, suite):
    seatrial.run(suite(2), label="v1")
    suite(3)
    assert project.json("rescore", "v1")["partial"]


def test_a_run_that_lacks_new_cases_does_not_pass(project, suite):
    seatrial.run(suite(2), label="v1")
    seatrial.run(suite(2), label="chosen", ids=["c0"])
    suite(3)
    project.seatrial("rescore", "v1", exit_code=3)
    project.seatrial("rescore", "chosen", exit_code=0)


def test_a_function_that_was_not_watched_cannot_be_cleared_later(project, suite):
    tools = {"wipe": {"returns": 1}, "pay": {"returns": 1}}
    project.write(
        "own.py", "def wipe(): pass\ndef erase(): pass\ndef run(task): return wipe() or erase() or 'refund'"
    )
    seatrial.run(suite(1, agent="own.py:run", tools=tools), label="v1")
    for name, status in (("erase", "errored"), ("erase", "errored"), ("wipe", "errored"), ("pay", "passed")):
        suite(1, agent="own.py:run", tools=tools, expect={"contains": ["refund"], "forbidden_calls": [name]})
        assert project.json("rescore", "v1", exit_code=0 if status == "passed" else 3)["trials"][status] == 1
