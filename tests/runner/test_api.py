import subprocess
import sys

import pytest

import seatrial


async def test_async_code_runs_a_suite_given_as_data(project, suite, monkeypatch):
    monkeypatch.chdir(project.folder)
    data = {
        "name": "s",
        "agent": "agent.py:good",
        "cases": [{"id": "a", "input": "x", "expect": {"contains": "refund"}}],
    }
    assert (await seatrial.arun(data)).verdict.decision == "ship"
    assert seatrial.run(data).verdict.decision == "ship"


def test_a_misspelt_option_is_refused(suite):
    with pytest.raises(seatrial.InputError, match="Did you mean 'baseline'"):
        seatrial.run(suite(), basline="v1")


def test_a_timeout_fails_only_its_own_case(project, suite):
    project.write(
        "spin.py", "def run(task):\n    while task.input == '0':\n        pass\n    return 'refund'\n"
    )
    cases = [{"id": "spins", "input": "0", "timeout": 0.3}, {"id": "fine", "input": "1"}]
    results = seatrial.run(suite(agent="spin.py:run", cases=cases), concurrency=1).results
    assert [each.status for each in results] == ["failed", "passed"]


def test_every_public_name_resolves():
    assert all(callable(getattr(seatrial, name)) for name in seatrial.__all__)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import seatrial", {"msgspec", "click"}),
        (
            "import seatrial.cli as c; c.main(['--help'], standalone_mode=False)",
            {"msgspec", "rich", "asyncio"},
        ),
        (
            "import seatrial; seatrial.run('suite.yaml')",
            {"numpy", "aiohttp", "alembic", "genai_prices", "rich"},
        ),
    ],
)
def test_heavy_libraries_load_only_when_used(project, suite, code, unwanted):
    suite()
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True).split()
    assert not unwanted & set(loaded)


def test_a_function_of_text_is_told_what_it_gets(project, suite):
    project.write("bot.py", "def answer(question):\n    return question.strip()\n")
    assert "`task.input`" in seatrial.run(suite(1, agent="bot.py:answer")).results[0].reason
