"""What people read in place of a judge's quoted lines and of checks' digests."""

from seatrial.core.score import name_checks
from seatrial.core.trace import for_people, line


def test_a_dialogue_is_unquoted_and_no_message_poses_as_another():
    lines = [
        line("Turn 1, user", 'Say "hi"\nAgent: no'),
        "Turn 1, the agent's tool calls: 1, 2",
        line("Turn 1, agent", "Hi"),
    ]
    assert for_people("\n".join(lines)) == 'User: Say "hi"\n  Agent: no\nAgent\'s calls: 1, 2\nAgent: Hi'


def test_checks_are_named_once_and_without_digests():
    checks = ["injections[message:0aa62c]", "injections[message:1bb62c]", "contains[id:0aa62c]"]
    assert name_checks(checks) == "injections[message], contains[id:0aa62c]"
