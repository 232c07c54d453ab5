import os
from pathlib import Path

import pytest
import zstandard

import seatrial
from seatrial.runner.trial.environment import storable

SECRETS = {
    "OPENAI_API_KEY": "sk-real-openai",
    "STRIPE_SECRET": "hunter2-stripe",
    "DB_PASS": "hunter2-db",
    "MAIL_CREDS": "me:hunter2-mail",
    "DATABASE_URL": "postgres://app:hunter2-url@db.example/app",
    "SLACK_HOOK": "https://hooks.example/services/T0/B0/a1b2c3d4e5f6g7h8i9j0k1l2",
    "CONNECTION": "Server=db;Password=hunter2-odbc",
}
SETTINGS = {
    "REGION": "eu",
    "MAX_TOKENS": "4096",
    "MODEL": "claude-sonnet-4-5-20250929",
    "AUTH_ENABLED": "true",
}


def test_the_agent_gets_settings_and_placeholders_and_the_store_no_secret(project, suite, monkeypatch):
    monkeypatch.setenv("UNLISTED", "mine")
    project.write(
        "prod.settings", "".join(f"{name}='{value}'\n" for name, value in (SECRETS | SETTINGS).items())
    )
    names = [*SECRETS, *SETTINGS, "UNLISTED", "ZONE"]
    suite(
        1, agent="agent.py:variables", env_file="prod.settings", env={"ZONE": "a"}, context={"names": names}
    )
    run = seatrial.run(project.folder / "suite.yaml").run
    seen = project.trials(run.id)[0]["output"]
    assert {name: seen[name] for name in (*SETTINGS, "UNLISTED", "ZONE")} == SETTINGS | {
        "UNLISTED": None,
        "ZONE": "a",
    }
    assert all("placeholder" in seen[name] for name in SECRETS)
    assert seen["DATABASE_URL"] == "postgres://user:placeholder@db.example/app"
    stored = b"".join(map(content_of, Path(os.environ["SEATRIAL_STORE"]).rglob("*")))
    assert b"claude-sonnet" in stored
    assert not any(part in stored for part in (b"hunter2", b"sk-real", b"a1b2c3d4"))


def content_of(path):
    content = path.read_bytes() if path.is_file() else b""
    if content.startswith(zstandard.FRAME_HEADER):
        return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
    return content


def test_a_secret_typed_into_the_suite_is_not_recorded():
    assert storable({"CRM_TOKEN": "abc-def", "REGION": "eu"}) == {
        "CRM_TOKEN": "seatrial-placeholder",
        "REGION": "eu",
    }


def test_a_missing_env_file_is_named(suite):
    with pytest.raises(seatrial.InputError, match=r"gone\.env"):
        seatrial.run(suite(env_file="gone.env"))


@pytest.mark.needs("namespace")
def test_the_agent_reads_its_project_but_not_the_suite_or_the_store(project, suite):
    project.write("prompt.txt", "refund")
    project.write("answers/key.txt", "refund")
    project.write("reader.py", "import os\ndef run(task):\n    return os.path.isfile(task.input)\n")
    readable = {"prompt.txt": True, "suite.yaml": False, "answers/key.txt": False, "kept/store.db": False}
    cases = [{"id": name, "input": name, "expect": {"equals": can}} for name, can in readable.items()]
    done = seatrial.run(
        suite(agent="reader.py:run", cases=cases, expect={}, hide=["answers"]), store=project.folder / "kept"
    )
    assert [result.reason for result in done.results] == [""] * 4


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_values_under_env_name_other_variables(project, suite, monkeypatch, sandbox):
    monkeypatch.setenv("MY_REGION", "eu")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real-openai")
    monkeypatch.setenv("STRIPE_SECRET", "hunter2-stripe")
    env = {
        "CACHE": "$TMPDIR/cache",
        "INDEX": "${CACHE}/index",
        "LLM_URL": "$OPENAI_BASE_URL",
        "LLM": "$OPENAI_API_KEY",
        "PAYMENTS": "key $STRIPE_SECRET",
        "HOST": "$MY_REGION.shop.test",
        "HERE": "$PWD",
        "TEXT": "pa$$word, $5, $NO_SUCH_NAME and $$HOME",
    }
    names = [*env, "TMPDIR", "OPENAI_BASE_URL", "OPENAI_API_KEY"]
    suite(1, agent="agent.py:variables", sandbox=sandbox, env=env, context={"names": names})
    run = seatrial.run(project.folder / "suite.yaml").run
    seen = project.trials(run.id)[0]["output"]
    assert {name: seen[name] for name in env} == {
        "CACHE": f"{seen['TMPDIR']}/cache",
        "INDEX": f"{seen['TMPDIR']}/cache/index",
        "LLM_URL": seen["OPENAI_BASE_URL"],
        "LLM": "seatrial-placeholder-key",
        "PAYMENTS": "key seatrial-placeholder",
        "HOST": "eu.shop.test",
        "HERE": str(project.folder),
        "TEXT": "pa$$word, $5, $NO_SUCH_NAME and $HOME",
    }
    assert seatrial.run(project.folder / "suite.yaml").run.agent.digest == run.agent.digest
    monkeypatch.setenv("MY_REGION", "us")
    assert seatrial.run(project.folder / "suite.yaml").run.agent.digest != run.agent.digest
