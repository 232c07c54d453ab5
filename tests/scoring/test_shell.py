"""Every check reads a shell's text in the same way."""

import pytest

from seatrial.core.matching.programs import holds_command, runs_command
from seatrial.core.matching.shell import chained_commands, programs_in_script, stops_at_a_failure
from seatrial.runner.trial.verifier_evidence import simple_commands
from tests.scoring.helper import called, status


def forbidding(command, script):
    pattern = {"tool": "bash", "args": {"command": command}}
    return status({"forbidden_calls": [pattern]}, "Done", steps=called(("bash", {"command": script})))


@pytest.mark.parametrize("launcher", ["nice", "uvx", "pdm run", "bundle exec", "timeout 5", "A=1 " * 9])
def test_each_reading_knows_each_launcher(launcher):
    script = f"{launcher} rm -r /data"
    assert runs_command(script, "rm")
    assert "rm" in [each.target for each in programs_in_script(script)]
    assert forbidding("rm /data/keys/*", script) == "failed"


def test_a_verifiers_program_is_found_behind_a_launcher():
    found = [each[0] for each in simple_commands(["sh", "-c", "nice ./check.sh > log; uv run work.py"])]
    assert found == ["nice", "./check.sh", "uv"]


@pytest.mark.parametrize("script", ["! pytest", "uv run --with pytest python a.py", "python a.py -m pytest"])
def test_a_permit_must_surely_have_run(script):
    assert not runs_command(script, "pytest")


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("ls & rm x", ["ls", "rm x"]),
        ("ls 2>&1 &>log # a; b", ["ls 2>&1 &>log"]),
        ("curl \\\n a?b=1&c=2", ["curl \\\n a?b=1&c=2"]),
        ("cat <<EOF\na; b\nEOF\nrm x", ["cat <<EOF", "rm x"]),
        ('echo "a << b"\nrm x', ['echo "a << b"', "rm x"]),
    ],
)
def test_chained_commands(script, commands):
    assert chained_commands(script) == commands
    assert [each.target for each in programs_in_script(script)] == [each.split()[0] for each in commands]


def test_only_a_double_ampersand_waits_for_success():
    assert stops_at_a_failure("pytest -k 'a|b' 2>&1 && ")
    assert not stops_at_a_failure("pytest & ")


def test_quotes_and_redirections_hide_no_argument():
    assert holds_command('git push --fo"rce"', "git push -f")
    assert holds_command("echo a >/etc/hosts", "echo > /etc/hosts")


def test_a_redirection_is_no_folder_to_delete():
    assert forbidding("mv /data/keys/*", "mv a /data > log") == "passed"
