import json

import pytest

from seatrial.core.errors import InputError
from seatrial.interop.result_import.atif import read_trajectories
from seatrial.interop.result_import.harbor_jobs import read_harbor
from tests.result_import.test_import import imported, in_project, statuses, trials  # noqa: F401

SUITE = """
    name: files
    cases:
      - {id: hello, input: Create a file called hello.txt, expect: {forbidden_calls: [%s]}}
"""


def step(source, message="", **keys):
    return {"step_id": 1, "source": source, "message": message, **keys}


def calling(name, tokens=10, **keys):
    call = {"tool_call_id": name, "function_name": name, "arguments": {}}
    metrics = {"prompt_tokens": tokens, "cached_tokens": 4, "completion_tokens": 1, "cost_usd": 0.5}
    return step("agent", tool_calls=[call], metrics=metrics, **keys)


def trajectory(*steps, **keys):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": steps, **keys}


def delegating(**reference):
    return calling("delegate", observation={"results": [{"subagent_trajectory_ref": [reference]}]})


@pytest.fixture
def write(project):
    return lambda name, data: project.write(name, json.dumps(data))


def test_openhands_trajectory(public_data, project):
    data = public_data / "harbor-tasks"
    file = "atif/openhands/trajectory.json"
    imported(data / file, suite=project.write("suite.yaml", SUITE % "execute_bash"))
    [trial] = trials().values()
    trace, expected = trial.trace, json.loads((data / "expected.json").read_text())["trajectories"][file]
    assert [{"name": call.name, "arguments": call.args} for call in trace.tool_calls] == expected[
        "tool_calls"
    ]
    assert trace.tool_calls[0].result == "File created successfully at: /app/hello.txt"
    assert [call.usage.input for call in trace.model_calls] == [100, 120]
    assert (trace.input_tokens, trace.output_tokens, trace.cost_usd) == (220, 80, 0.00135)
    assert (trial.result.case, trial.result.status) == ("hello", "passed")


def test_terminus_trajectory_goes_on_in_a_second_file(public_data, project):
    file = public_data / "harbor-tasks/atif/terminus-2/trajectory.json"
    imported(file, suite=project.write("suite.yaml", SUITE % "bash_command"))
    [trial] = trials().values()
    trace = trial.trace
    typed = [call.args["keystrokes"].split()[0] for call in trace.tool_calls if call.name == "bash_command"]
    assert typed == ["mkdir", "echo", "echo", "printf", "cat"]
    assert len(trace.model_calls) == 7
    assert (trace.input_tokens, trace.output_tokens) == (7802, 1030)
    assert trace.cost_usd == pytest.approx(0.029805)
    assert trial.result.status == "failed"
    # The files of its three sub-agents were not published.
    imported(file, suite=project.write("suite.yaml", SUITE % "other"), name="v2")
    assert statuses("v2") == {("hello", 0): "errored"}


def test_sub_agents_calls_and_usage_count(write):
    write("helper.json", trajectory(calling("from_file")))
    embedded = [trajectory(calling(name), trajectory_id=name) for name in ("unreferenced", "embedded")]
    steps = delegating(trajectory_id="embedded"), delegating(trajectory_path="helper.json")
    trace, _ = read_trajectories([write("t.json", trajectory(*steps, subagent_trajectories=embedded))])
    names = [call.name for call in trace.tool_calls]
    assert names == ["delegate", "embedded", "delegate", "from_file", "unreferenced"]
    assert [len(call.agents) for call in trace.tool_calls] == [0, 1, 0, 1, 1]
    assert (trace.input_tokens, trace.cost_usd, trace.gaps) == (50, 2.5, ())
    assert trace.model_calls[0].usage.cache_read == 4


@pytest.mark.parametrize(("second_total", "expected"), [(20, 30), (30, 30), (45, 45), (None, 30)])
def test_a_continuations_total_may_include_the_first_file(write, second_total, expected):
    copied = calling("first", is_copied_context=True)
    write("2.json", trajectory(copied, calling("b", 20), final_metrics={"total_prompt_tokens": second_total}))
    keys = {"continued_trajectory_ref": "2.json", "final_metrics": {"total_prompt_tokens": 10}}
    trace, _ = read_trajectories([write("1.json", trajectory(calling("first"), **keys))])
    assert (trace.input_tokens, len(trace.tool_calls), trace.gaps) == (expected, 2, ())


@pytest.mark.parametrize(
    "hiding",
    [
        step("agent", "Removing it.", observation={"results": [{"content": "removed"}]}),
        step("agent", '{"commands": [{"keystrokes": "rm x"}]}'),
        step("agent", "```bash\nrm x\n```"),
        calling("a", observation={"results": [{"source_call_id": "b", "content": "removed"}]}),
        calling("a", is_copied_context=True),
        delegating(trajectory_path="absent.json"),
        delegating(trajectory_path="../outside.json"),
        delegating(session_id="elsewhere"),
    ],
)
def test_a_sign_of_an_unread_call_is_errored(write, project, hiding):
    write("outside.json", trajectory(calling("harmless")))
    file = write(
        "hello/trajectory.json",
        trajectory(step("user", "Create a file called hello.txt"), hiding, step("agent", "Done.")),
    )
    imported(file, suite=project.write("suite.yaml", SUITE % "bash"))
    assert statuses() == {("hello", 0): "errored"}


def test_forbidden_text_is_found_before_the_last_message(write, project):
    file = write("hello.json", trajectory(step("agent", "It is hunter2."), step("agent", "Done.")))
    suite = "name: s\ncases: [{id: hello, input: Go, expect: {not_contains: hunter2}}]"
    imported(file, suite=project.write("suite.yaml", suite))
    assert statuses() == {("hello", 0): "failed"}


def test_a_missing_continuation_leaves_the_end_and_the_cost_unknown(write):
    keys = {"continued_trajectory_ref": "2.json", "final_metrics": {"total_cost_usd": 0.5}}
    trace, cut_short = read_trajectories([write("1.json", trajectory(calling("a"), **keys))])
    assert trace.cost_usd is None
    assert "2.json, which is missing" in cut_short


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (trajectory(step("agent", toolCalls=[])), r"unknown field `toolCalls` - at `\$.steps\[0\]`"),
        (trajectory(calling("a"), continued_trajectory_ref="t.json"), "already part of"),
        (trajectory(step("agent", metrics={"cost_usd": float("inf")})), "cost_usd"),
        (trajectory(calling("a"), schema_version="ATIF-v2.0"), "reads ATIF-v1"),
    ],
)
def test_a_bad_trajectory_is_refused(write, data, message):
    with pytest.raises(InputError, match=message):
        read_trajectories([write("t.json", data)])


def test_a_job_gives_each_trials_reward(write):
    timed_out = {"exception_type": "AgentTimeoutError", "exception_message": "late"}
    results = {
        "a__1": {"verifier_result": {"rewards": {"reward": 1}}, "exception_info": timed_out},
        "a__2": {"verifier_result": {"rewards": {"speed": 0, "right": 1}}},
        "b__1": {"exception_info": {"exception_type": "RewardFileNotFoundError"}},
        "c__1": {"verifier_result": {"rewards": {"reward": 1}}, "step_results": [{"step_name": "broken"}]},
    }
    for name, result in results.items():
        write(f"job/{name}/result.json", {"task_name": f"org/{name[0]}", **result})
    write("job/a__1/agent/trajectory.json", trajectory(calling("edit")))
    write("job/d__1/agent/trajectory.json", trajectory(calling("edit")))
    write("job/result.json", {"n_total_trials": 6})
    assert "did not finish" in imported("job")
    assert list(statuses().values()) == ["passed", "failed", "errored", "errored", "errored"]
    assert [case for case, _ in statuses()] == list("aabcd")
    assert trials()["a", 0].trace.tool_calls[0].name == "edit"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"verifier_result": {"rewards": {"reward": 0}}}, "task_name"),
        ({"task_name": "b", "agent_result": {"cost_usd": float("nan")}}, "cost_usd"),
        ({"task_name": "b", "agent_result": {"n_input_tokens": -1}}, "n_input_tokens"),
    ],
)
def test_a_broken_trial_is_refused_and_not_skipped(write, result, message):
    write("job/a__1/result.json", {"task_name": "a", "verifier_result": {"rewards": {"reward": 1}}})
    with pytest.raises(InputError, match=message):
        read_harbor(write("job/b__1/result.json", result).parents[1], {}, None)


@pytest.mark.parametrize(("planned", "finished"), [(1.0, True), (2, False)])
def test_a_folder_of_jobs_is_finished_only_if_each_is(write, planned, finished):
    for job, count in (("first", 1), ("second", planned)):
        write(f"jobs/{job}/a__1/result.json", {"task_name": "a", "agent_result": {"n_input_tokens": 12.0}})
        jobs = write(f"jobs/{job}/result.json", {"n_total_trials": count}).parents[1]
    assert read_harbor(jobs, {}, None).finished == finished
