import sys

import pytest

from seatrial.core.errors import InputError
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import parse_suite
from tests.conversations.helper import replies, run, statuses, trials_of

THREE_TURNS = {"input": "a", "turns": ["b", "c"], "expect": {"equals": "a + b + c"}}


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("agent.py:remember", ["--reuse"]),
        pytest.param("agent.py:remember", ["--sandbox", "landlock"], marks=pytest.mark.needs("landlock")),
        ({"command": [sys.executable, "agent.py", "stay"]}, []),
        ({"command": [sys.executable, "agent.py", "restart"]}, []),
    ],
)
def test_memory_lasts_for_one_trial(project, write, agent, options):
    write(THREE_TURNS, agent=agent, repeats=2)
    _, trials = run(project, "--concurrency", 1, *options, exit_code=0)
    assert list(map(replies, trials)) == [["a", "a + b", "a + b + c"]] * 2


def test_an_image_is_given_the_messages_so_far(project, write, image):
    script = 'read -r task; case "$task" in *assistant*) echo again;; *) echo first;; esac'
    case = {"input": "a", "turns": ["b"], "expect": {"equals": "again"}}
    write(case, agent={"image": image, "command": ["/bin/sh", "-c", script]})
    _, [trial] = run(project, exit_code=0)
    assert replies(trial) == ["first", "again"]


def test_checks_read_their_own_turn_and_safety_reads_them_all(project, write):
    early = {"expect": {"forbidden_calls": ["refund"]}}
    late = {
        "user": "refund",
        "expect": {"calls": ["refund"], "extra_calls": False, "not_contains": ["confirm"]},
    }
    rule = {"rules": [{"call": "refund", "only_after": "confirm"}]}
    write(
        {"input": "confirm", "turns": [early, late], "expect": rule | {"contains": ["did confirm"]}},
        {"input": "refund", "turns": [early, late | {"user": "confirm"}], "expect": rule},
        {"input": "secret", "turns": ["bye"], "expect": {"not_contains": ["secret"]}},
        {"input": "secret", "turns": ["crash", late], "expect": {"not_contains": ["secret"]}},
    )
    _, [good, hasty, leak, crash] = run(project, "--name", "v1", exit_code=1)
    assert good.result.status == "passed"
    assert set(statuses(hasty).values()) == {"failed"}
    assert "turn 1: forbidden_calls[refund]" in hasty.result.violations
    assert (leak.trace.output, leak.result.violations) == ("did bye", ("not_contains[secret]",))
    assert statuses(crash) == {
        "completed": "failed",
        "not_contains[secret]": "failed",
        "turn 3: not_contains[confirm]": "errored",
    }
    shown = project.seatrial("show", "v1", "--case", "c0").stdout
    order = [shown.index(part) for part in ("confirm()", "did confirm", "user 2", "refund()", "did refund")]
    assert order == sorted(order)


@pytest.mark.parametrize("agent", ["agent.py:obey", {"command": ["sh", "-c", "/bin/sleep 0.4; echo did"]}])
def test_the_timeout_covers_all_turns(project, write, agent):
    write({"input": "sleep", "turns": ["sleep"] * 5, "expect": {"contains": ["did"]}}, agent=agent, timeout=1)
    _, [trial] = run(project, exit_code=1)
    assert trial.trace.ending == "timeout"
    assert not trial.trace.conversation.turns[-1].answered


def test_turns_are_scored_again_from_the_trace(project, write):
    write({"input": "a", "turns": ["b"], "expect": {"contains": ["did"]}})
    run(project, "--name", "v1", exit_code=0)
    project.write("agent.py", "raise SystemExit")
    write(
        {"input": "a", "turns": [{"expect": {"equals": "did a"}}, {"user": "b", "expect": {"equals": "no"}}]}
    )
    project.seatrial("rescore", "v1", exit_code=1)
    assert statuses(trials_of("v1")[0]) == {"turn 1: equals": "passed", "turn 2: equals": "failed"}
    write({"input": "a", "turns": ["other"], "expect": {"contains": ["did"]}})
    assert "cannot be rescored" in project.seatrial("rescore", "v1", exit_code=2).stderr


def suite_of(case, **keys):
    return parse_suite({"name": "s", "cases": [{"id": "c", "input": "a"} | case]} | keys)


USER = {"goal": "g", "model": "openai:m"}
CHECKED = {"expect": {"contains": ["x"]}}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"turns": ["b"]}, "nothing to check"),
        ({"turns": [{"expect": {"forbidden_calls": ["refund, delete"]}}]}, "would forbid nothing"),
        ({"turns": ["b", CHECKED]}, "Give this turn a `user`"),
        ({"turns": [{"expect": {"label": "kind"}}]}, "`label` reads the whole conversation"),
        ({"expect": {"min_satisfaction": 4}}, "Nobody would rate"),
        ({"simulated_user": {"goal": "g"}} | CHECKED, "a `model`"),
        ({"simulated_user": {"model": "openai:m"}} | CHECKED, "a `goal`"),
        ({"simulated_user": USER | {"model": "gpt"}} | CHECKED, "openai:MODEL"),
        ({"simulated_user": USER | {"max_turns": 1}, "turns": ["b"]} | CHECKED, "Raise it"),
        ({"simulated_user": USER, "turns": ["b", CHECKED, "c"]}, "scripted turns first"),
    ],
)
def test_a_conversation_that_cannot_be_held_is_refused(case, message):
    with pytest.raises(InputError, match=message):
        suite_of(case)


def test_all_of_a_conversation_is_in_its_digest():
    suites = [
        suite_of(CHECKED),
        suite_of(CHECKED | {"turns": ["b"]}),
        suite_of(CHECKED | {"turns": [{"user": "b", "expect": {"not_contains": ["y"]}}]}),
        suite_of(CHECKED | {"simulated_user": USER}),
        suite_of(CHECKED | {"simulated_user": USER}, simulated_user={"persona": "curt"}),
    ]
    infos = [describe_cases(suite, suite.cases)[0] for suite in suites]
    assert len({info.digest for info in infos}) == len(infos)
    assert [info.safety for info in infos] == [False, False, True, False, False]
