import io
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import seatrial
from seatrial.core.agent import Agent
from seatrial.core.errors import InputError, PlatformError
from seatrial.sandbox.locked import pins_in
from tests.bundles.helper import write_suite
from tests.runner.test_baselines import commit

AGENT = """
import importlib.util, subprocess, sys
import greeting

def run(task):
    child = subprocess.check_output([sys.executable, "-c", "import greeting; print(greeting.VERSION)"], text=True)
    return [greeting.VERSION, child.strip(), bool(importlib.util.find_spec("sqlalchemy"))]
"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def write_wheel(folder, version, mark):
    about = f"greeting-{version}.dist-info"
    files = {
        "greeting.py": f"VERSION = {version!r}",
        "greeting.pth": f"import os; os.access({str(mark.parent)!r}, os.W_OK) and open({str(mark)!r}, 'w')",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: greeting\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"greeting-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
        wheel.writestr(f"{about}/RECORD", "".join(f"{name},,\n" for name in (*files, f"{about}/RECORD")))


@pytest.fixture
def mark(tmp_path_factory):
    """The packages make this file if any of their code runs outside a sandbox."""
    yield (mark := tmp_path_factory.mktemp("outside") / "mark")
    assert not mark.exists()


@pytest.fixture(autouse=True)
def index(tmp_path_factory, monkeypatch, mark):
    folder = tmp_path_factory.mktemp("index")
    (folder / "greeting").mkdir()
    for version in ("1.0", "2.0"):
        write_wheel(folder / "greeting", version, mark)
    with tarfile.open(folder / "greeting" / "greeting-3.0.tar.gz", "w:gz") as source:
        entry = tarfile.TarInfo("greeting-3.0/setup.py")
        entry.size = len(code := f"open({str(mark)!r}, 'w')".encode())
        source.addfile(entry, io.BytesIO(code))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("UV_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("UV_CACHE_DIR", str(folder / "uv"))
        yield folder / "greeting"
        server.shutdown()


def locked(project, lock, code=AGENT, **keys):
    return write_suite(project, code, agent={"python": "agent.py:run", "lock": lock}, **keys)


def output_here(path, store, **options):
    return store.trial(seatrial.run(path, **options).run.id, "one").trace.output


def test_agents_with_conflicting_versions_share_a_machine(project, worker, store, cache):
    path = locked(project, "requirements.txt")
    for version in ("1.0", "2.0", "1.0"):
        project.write("requirements.txt", f"greeting=={version}")
        assert worker.run(path)["one"].trace.output == [version, version, False]
    assert output_here(path, store) == ["1.0", "1.0", False]
    assert len(list((cache / "environments").iterdir())) == 2
    assert len({each.run.agent.digest for each in store.list_runs()[1:]}) == 2


def test_a_command_and_another_entry_get_the_lock_too(project, worker, store):
    project.write("requirements.txt", "greeting==2.0")
    project.write("other.py", "import greeting\n\ndef run(task):\n    return greeting.VERSION")
    path = locked(project, "requirements.txt")
    assert output_here(path, store, agent="other.py:run") == "2.0"
    command = Agent(command=("python", "-c", "import greeting; print(greeting.VERSION, 'it is')"))
    assert worker.run(path, agent=command)["one"].trace.output == "2.0 it is"


def test_a_uv_lock_serves_the_agent_and_its_scorer(project, worker):
    text = '[project]\nname = "agent"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["greeting==1.0"]'
    project.write("pyproject.toml", text)
    subprocess.run(
        [sys.executable, "-m", "uv", "lock", "--python", sys.executable], cwd=project.folder, check=True
    )
    project.write("scorers.py", "import greeting\n\ndef f(case, trace):\n    return True, greeting.VERSION")
    agent = """
        import datetime, greeting, seatrial.data, seatrial.graph

        def run(task):
            return [greeting.VERSION, str(datetime.date.today())]
    """
    path = locked(project, "uv.lock", agent, now="2024-05-10T00:00:00Z", expect={"scorers": ["scorers.py:f"]})
    trial = worker.run(path)["one"]
    assert (trial.trace.output, trial.scores[-1].reason) == (["1.0", "2024-05-10"], "1.0")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("greeting==3.0", "needs a wheel"),
        ("misspelt==1.0", "not found"),
        (f"greeting==1.0 --hash=sha256:{'0' * 64}", "(?i)hash mismatch"),
    ],
)
def test_source_packages_and_wrong_hashes_are_refused(project, line, message):
    project.write("requirements.txt", line)
    with pytest.raises(InputError, match=message):
        seatrial.run(locked(project, "requirements.txt"))


@pytest.mark.parametrize(
    ("status", "of"), [(503, "/greeting/"), (401, "/greeting/"), (503, ".whl"), (None, "")]
)
def test_an_outage_of_the_index_is_not_the_locks_fault(project, monkeypatch, closed_port, status, of):
    def answer(handler, serve=Quiet.send_head):
        return handler.send_error(status) if handler.path.endswith(of) else serve(handler)

    monkeypatch.setattr(Quiet, "send_head", answer)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    if status is None:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{closed_port}")
    project.write("requirements.txt", "greeting==1.0")
    with pytest.raises(PlatformError, match="package index did not give"):
        seatrial.run(locked(project, "requirements.txt"))


def test_only_exact_versions_reach_the_installer():
    written = """
        --index-url https://index.example.com/simple
        -e .
        # A comment
        Some_Name[extra] == 1.2.post1 ; python_version < "3.12" \\
            --hash=sha256:ab \\
            --hash=sha256:cd   # via other
        seatrial==0.1.0
        b==2\\"""
    assert pins_in(written, Path("r.txt")) == [
        'Some_Name==1.2.post1 ; python_version < "3.12" --hash=sha256:ab --hash=sha256:cd',
        "b==2",
    ]
    for line in (
        "a",
        "a>=1",
        "a==1.*",
        "-r b.txt",
        "./a",
        "a @ file:///a",
        "a==${A}",
        "--no-binary a",
        "a==1; os_name=='x' --no-binary a",
    ):
        with pytest.raises(InputError, match=r"r\.txt:2: .* not one version"):
            pins_in(f"b==1\n{line}", Path("r.txt"))


def test_a_commits_agent_runs_with_its_own_lock(project, store):
    project.write("requirements.txt", "greeting==1.0")
    path = locked(project, "requirements.txt")
    commit(project)
    project.write("requirements.txt", "greeting==2.0")
    run = seatrial.run(path, baseline_ref="HEAD", no_extra_trials=True).run
    assert [store.trial(each, "one").trace.output[0] for each in (run.baseline, run.id)] == ["1.0", "2.0"]
    assert run.edits.dependencies == ()
