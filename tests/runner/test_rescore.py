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
