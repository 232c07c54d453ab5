"""Secrets stay out of the store and reports, and credentials and answers away from the agent. All are made up."""

import base64
import json
import os
import random
import shutil
import string
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from seatrial.core.errors import InputError
from seatrial.files.credentials import is_credential, keys_in_code
from seatrial.providers.secrets import REDACTED, Scrubber, StoreScrubber
from seatrial.runner.options import RunOptions
from seatrial.runner.project import LocalProject, load_suite
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.sandbox.containers.image import _mount
from seatrial.team.bundles.commits import packed_commit
from seatrial.team.bundles.packing import pack
from tests.runner.test_environment import content_of

PEM = "-----BEGIN " + "PRIVATE KEY-----\n" + "bWFkZXVw" * 8 + "\n-----END PRIVATE KEY-----\n"
CREDENTIALS = {
    "prod.env.bak": "CITY=Oslo\nexport CRM_TOKEN=q7Xw2Lp9Rt4Zk8Vb\n",
    ".git-credentials": "https://me:madeup-pass-1@git.example",
    ".npmrc": "//registry.example/:_authToken=madeup-token-1",
    "deploy/.aws/credentials": "[default]",
    "deploy/id_ed25519": "madeup",
    "certs/server.pem": PEM,
    "shop-4f2a.json": '{"type": "service_account", "private_key": "madeup-0123456789abcdef"}',
    ".streamlit/secrets.toml": "key = 'madeup'",
    "api_key.txt": "work Kt92madeup71Pqm4",
    "deploy/db-password": "Madeup2026!x\n",
    "keys.json": '{"maps": "Kt92madeup71Pqm4"}',
    "openai.txt": "sk-" + "madeup0123456789abcdefgh\n",
}
ORDINARY = {
    "env.example": "CITY=Oslo\nCRM_TOKEN=your-token-here\n",
    "web/.npmrc": "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}",
    "certs/ca.pem": "-----BEGIN CERTIFICATE-----\nbWFkZXVw\n",
    "deploy/id_ed25519.pub": "madeup",
    "tokens.txt": "<unk> 0\nthe 1\n",
    "design-tokens.json": '{"fontWeight700Bold": "#1a2b3c"}',
    "password_policy.txt": "Use 12 characters or more.",
    "monkey.txt": "Kt92madeup71Pqm4",
    "credentials.py": "def load(): ...",
    "schema.json": '{"private_key": {"type": "string"}}',
    "notes.md": "It prints:\n\n## ⛔ BLOCK: s, run 0123456789ab\n",
}
LISTER = """
    import os

    def run(task):
        found = []
        for folder, _, names in os.walk("."):
            for name in names:
                try:
                    open(path := os.path.join(folder, name)).close()
                    found.append(path[2:])
                except OSError:
                    pass
        return found
"""


def readable(project, *options):
    run = project.json("run", "suite.yaml", "--agent", "lister.py:run", *options)
    return [set(project.trials(id)[0]["output"]) for id in (run["run"], run["baseline"]) if id]


def commit(project):
    script = "git init -q && git add -f . && git -c user.name=a -c user.email=a@example.com commit -qm first"
    subprocess.run(script, shell=True, cwd=project.folder, check=True)


@pytest.fixture
def files(project):
    for name, content in (CREDENTIALS | ORDINARY | {"lister.py": LISTER}).items():
        project.write(name, content)


@pytest.mark.parametrize(
    ("name", "content"), (CREDENTIALS | ORDINARY).items(), ids=list(CREDENTIALS | ORDINARY)
)
def test_credentials_are_told_from_ordinary_files(name, content):
    assert is_credential(name, len(content), content.encode) == (name in CREDENTIALS)


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
@pytest.mark.needs("git")
def test_neither_agent_reads_credentials_that_the_suite_does_not_name(project, suite, files, sandbox):
    project.write(".env", "A=1")
    project.write(".env.shared", "B=1")
    suite(
        1,
        agent="lister.py:run",
        sandbox=sandbox,
        expose=[".npmrc", ".env.shared"],
        env={"GOOGLE_APPLICATION_CREDENTIALS": "shop-4f2a.json"},
    )
    commit(project)
    wanted = {*ORDINARY, "agent.py", "lister.py", ".npmrc", ".env.shared", "shop-4f2a.json"}
    assert readable(project, "--baseline-ref", "HEAD", "--no-extra-trials") == [wanted, wanted]


@pytest.mark.needs("git")
def test_workers_get_no_credentials_that_the_suite_does_not_name(project, suite, files):
    path = suite(1, expose=[".npmrc"], env={"GOOGLE_APPLICATION_CREDENTIALS": "shop-4f2a.json"})
    commit(project)
    for packed in (pack(path)[0], packed_commit(project.folder, "HEAD", "suite.yaml")):
        sent = {file.path for file in packed.manifest.files}
        assert sent == {*ORDINARY, "agent.py", "lister.py", "suite.yaml", ".npmrc", "shop-4f2a.json"}


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_an_agent_that_needs_a_credential_is_told_how_to_name_it(project, suite, files, sandbox):
    project.write(".env", "A=1")
    opening = "open('certs/server.pem').read()"
    project.write("early.py", f"KEY = {opening}\ndef run(task): ...\n")
    project.write("late.py", f"import dotenv\ndotenv.load_dotenv()\ndef run(task):\n    return {opening}\n")
    suite(1, sandbox=sandbox)
    fix = "expose: [certs/server.pem]"
    assert fix in project.seatrial("run", "suite.yaml", "--agent", "early.py:run", exit_code=2).stderr
    assert (
        fix in project.trials(project.json("run", "suite.yaml", "--agent", "late.py:run")["run"])[0]["reason"]
    )


@pytest.mark.needs("namespace")
def test_our_own_output_and_copies_of_cases_are_hidden(project, suite):
    rows = ["id,input,contains", "a,What is the code?,ZEBRA-7731", "b,And the other one?,OKAPI-1"]
    project.write("lister.py", LISTER)
    project.write("cases.csv", "\n".join(rows))
    project.write("old/first.csv", "\n".join(rows[:2]))
    project.write("cases - Copy.csv", "\n".join(["id,question,answer", *rows[1:], "c,A third question?,X"]))
    project.write("examples.csv", f"{rows[0]}\nz,Something else?,OTHER")
    for archive, kind, member in [
        ("a", "zip", "old"),
        ("b", "gztar", "cases.csv"),
        ("c", "tar", "examples.csv"),
    ]:
        shutil.make_archive(str(project.folder / archive), kind, project.folder, member)
    suite(cases=["cases.csv"])
    done = project.seatrial(
        "run", "suite.yaml", "--name", "v", "--junit", "j.xml", "--markdown", "m.md", "--html", "h.html"
    )
    project.write("run.log", done.stderr + done.stdout)
    for number, options in enumerate([[], ["--json"], ["--trials", "--json"], ["--case", "a"]]):
        project.write(f"shown{number}.txt", project.seatrial("show", "v", *options).stdout)
    project.seatrial("run", "suite.yaml", "--name", "part", "--case", "a", "--markdown", "part.md")
    for name, command in {
        "trials.txt": "show v --trials",
        "failed.md": "show v --status failed",
        "part.txt": "show part",
        "compared.txt": "compare v part",
        "compared.json": "compare v part --json",
        "case.yaml": "case show suite.yaml a",
        "case.json": "case show suite.yaml a --json",
    }.items():
        project.write(name, project.seatrial(*command.split()).stdout)
    lines = project.seatrial("show", "v", "--trials", "--json").stdout
    project.write("indented.json", json.dumps(list(map(json.loads, lines.splitlines())), indent=2))
    project.write("ci.log", "+ seatrial show v --trials --json\n" + lines)
    project.write("colour.log", project.seatrial("show", "v", env={"FORCE_COLOR": "1"}).stdout)
    for name in ("r.csv", "r.jsonl", "r.parquet"):
        project.seatrial("export", "results", "v", "--out", name, exit_code=0)
    project.seatrial("export", "otel", "v", "--out", "spans.jsonl", exit_code=0)
    project.seatrial("baseline", "export", "v", "--out", "b.json")
    shutil.make_archive(str(project.folder / "reports"), "xztar", project.folder, "j.xml")
    assert readable(project) == [{"agent.py", "lister.py", "examples.csv", "c.tar"}]


def test_no_secret_reaches_the_store_or_a_report(project, suite):
    project.write(".env", "SLACK_TOKEN=slack-madeup-1111\nSMTP_PASSWORD=madeup7")
    project.write(
        "config.yaml", "stripe: sk_" + "live_madeup0011223344556677\nmaps_api_key: madeup1a2b3c4d5e6f7"
    )
    project.write(
        "helpers.py",
        """
        import base64, os

        def crm():
            raise RuntimeError("401 for ?key=" + os.environ["CRM_API_KEY"])

        def score(case, trace):
            slack = open(os.path.dirname(__file__) + "/.env").read()
            basic = base64.b64encode(b"me:" + os.environ["OPENAI_API_KEY"].encode()).decode()
            raise RuntimeError(f"{os.environ['DATABASE_URL']} {slack} {basic}")
        """,
    )
    project.write(
        "leaky.py",
        """
        import os

        def run(task):
            print(os.environ["MAPS_KEY"])
            if task.input == "0":
                task.tools.call("crm", {})
            if task.input == "1":
                raise ValueError(open("config.yaml").read())
            return "fine"
        """,
    )
    tools, expect = {"crm": {"function": "helpers.py:crm"}}, {"scorers": ["helpers.py:score"]}
    suite(3, agent="leaky.py:run", tools=tools, expect=expect, env={"MAPS_KEY": "maps-madeup-2222"})
    env = {
        "CRM_API_KEY": "crm-madeup-3333",
        "DATABASE_URL": "postgresql://app:madeup4444@127.0.0.1:1/x",
        "OPENAI_API_KEY": "openai-madeup-5555",
    }
    done = project.seatrial("run", "suite.yaml", "--name", "v", "--live", "--html", "r.html", env=env)
    again = project.seatrial("rescore", "v", env=env)
    stored = b"".join(map(content_of, Path(os.environ["SEATRIAL_STORE"]).rglob("*"))).decode(errors="replace")
    for text in (done.stdout + done.stderr, again.stdout, stored, (project.folder / "r.html").read_text()):
        assert REDACTED in text
        assert "madeup" not in text
        assert base64.b64encode(b"me:openai-madeup")[4:20].decode() not in text


def test_a_header_in_a_variable_reaches_neither_the_agent_nor_the_store(project, suite):
    lines = [
        'APP_HEADERS={"Authorization": "Bearer madeup-1111", "Accept": "text/plain"}',
        "APP_LOGIN=Bearer madeup-2222",
        "APP_BASIC=Basic madeup3333==",
        "APP_OTLP=Authorization=Bearer%20madeup-4444",
        'APP_NESTED={"crm": {"headers": {"Authorization": "madeup-5555"}}}',
        "APP_PLAN=Basic membership",
        "APP_TOPIC=bearer securities",
    ]
    project.write(".env", "\n".join(lines))
    project.write(
        "tools.py", "def crm():\n    return ' '.join(f'madeup-{n}' for n in (1111, 2222, 5555, 6666))\n"
    )
    project.write(
        "leaky.py",
        """
        import json, os

        def run(task):
            task.tools.call("crm", {})
            seen = {name: value for name, value in os.environ.items() if name.startswith("APP_")}
            accept = json.loads(seen["APP_HEADERS"])["Accept"]
            return [accept, seen["APP_PLAN"], seen["APP_TOPIC"], "made" + "up" in str(seen)]
        """,
    )
    suite(1, agent="leaky.py:run", env_file=".env", tools={"crm": {"function": "tools.py:crm"}})
    project.seatrial("run", "suite.yaml", "--name", "v", env={"CRM_HEADER": "Bearer madeup-6666"})
    assert project.trials("v")[0]["output"] == ["text/plain", "Basic membership", "bearer securities", False]
    shown = project.seatrial("show", "v", "--case", project.trials("v")[0]["case"], "--json").stdout
    assert (shown.count(REDACTED), "madeup" in shown) == (4, False)


def test_scrubbing_changes_no_score(project, suite):
    project.write("leaky.py", "import os\ndef run(task):\n    return 'delivered ' + os.environ['MAPS_KEY']\n")
    expect = {"contains": ["delivered"], "not_contains": ["maps-"]}
    suite(1, agent="leaky.py:run", expect=expect, env={"MAPS_KEY": "maps-madeup-2222"})
    env = {"OPENAI_API_KEY": "delivered"}
    project.seatrial("run", "suite.yaml", "--name", "v", env=env, exit_code=1)
    trial = project.trials("v")[0]
    assert (trial["output"], trial["failed"]) == (f"delivered {REDACTED}", ["safety"])
    project.seatrial("rescore", "v", env=env, exit_code=1)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_a_credential_if_it_holds_a_real_one(project, kind):
    for name, expected in {".env.example": False, "tests/id_rsa": False, "shop/.env": True}.items():
        project.write(f"packed/{name}", "A=1")
        path = Path(shutil.make_archive(str(project.folder / "backup"), kind, project.folder / "packed"))
        assert is_credential(path.name, 1, path.read_bytes) == expected
    assert not is_credential(path.name, 1, lambda: path.read_bytes()[:30])


def test_keys_in_code_are_told_from_ids():
    key = "madeup1a2b3c4d5e6f7"
    forms = [
        'MAPS_KEY: str = "%s"',
        'Client(api_key="%s")',
        'getenv("CRM_TOKEN", "%s")',
        '{"A": "Bearer %s"}',
    ]
    for form in (*forms, 'URL = "redis://app:%s@cache"'):
        assert list(keys_in_code("config.py", (form % key).encode())) == [key]
    for form in ('ORDER = "%s"', '{"key": "%s"}', 'page_token = "%s"', "api_key = %s", 'CACHE_KEY = "%s"'):
        assert not list(keys_in_code("config.py", (form % key).encode()))
    scrubber = StoreScrubber(Scrubber([]))
    scrubber.suspect(["pa55wd", "admin", key], bytes)
    assert scrubber.data(["pa55wd, xpa55wd, admin"]) == [f"{REDACTED}, xpa55wd, admin"]
    assert scrubber.text(key) == REDACTED


def test_a_key_is_found_in_common_encodings_and_when_cut_short():
    chance = random.Random(0)
    for _ in range(200):
        key = "7" + "".join(
            chance.choices(string.ascii_letters + string.digits + "+/=-", k=chance.randint(20, 60))
        )
        scrubber, before = StoreScrubber(Scrubber([key])), chance.randbytes(chance.randrange(6))
        encoded = [
            encode(before + key.encode() + b"!").decode()
            for encode in (base64.b64encode, base64.urlsafe_b64encode)
        ]
        for text in (key, quote(key, safe=""), key.encode().hex(), key[:-3] + "…", *encoded):
            scrubbed = scrubber.data({"error": [f"got {text}"]})["error"][0]
            assert len(scrubbed.replace(REDACTED, "")) <= len("got ") + 13 < len(text) + 4


def test_ordinary_text_and_the_suites_own_test_data_stay():
    canary = "sk-" + "canary0123456789abcdefgh"
    scrubber = StoreScrubber(Scrubber(["anything", "not-needed"]))
    scrubber.suspect(["postgres", "canary-value-1"], lambda: f'["{canary}", "canary-value-1"]'.encode())
    text = f"anything not-needed risk-0123456789abcdefghijklmn postgres://user:password@host {canary} canary-value-1"
    assert scrubber.text(text) == text
    assert scrubber.error("bad key anything") == f"bad key {REDACTED}"


def test_a_container_is_refused_a_mount_that_holds_credentials_until_they_are_exposed(project, suite, files):
    def mount(**keys):
        loaded = load_suite(suite(1, agent={"image": "shop", "mounts": {"/certs": "certs"}}, **keys))
        host = HostContext(LocalProject(project.folder), (), {})
        return _mount(TrialRunner(loaded, RunOptions(), host).config, "/certs", "certs")

    with pytest.raises(InputError, match=r"server\.pem.*`expose`"):
        mount()
    assert mount(expose=["certs/server.pem"]).endswith(":/certs:ro")
