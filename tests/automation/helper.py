import hmac
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import sqlalchemy as sa

from seatrial.server.automation import alert_rules, run_subscriptions, statuses
from seatrial.server.automation.scheduler import Scheduler
from seatrial.server.registry import read_registry
from seatrial.store.schema import duties
from tests.conftest import Project
from tests.needs import need

SECRETS = {
    "PUSH_SECRET": "a push secret",
    "FORGE_TOKEN": "forge-token-1",
    "HOOK_SECRET": "whsec_c2lnbmluZyBrZXkh",
}
WEBHOOK = {"webhook": {"url_env": "HOOK_URL", "secret_env": "HOOK_SECRET"}}
GOOD, BAD = "def run(task):\n    return 'refund'\n", "def run(task):\n    return 'no'\n"
NO_COMMIT = "0" * 40


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recording)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.next_answers = [], []
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def at(self, part):
        return [each for each in self.requests if part in each.path]

    @property
    def alerts(self):
        return [json.loads(each.body) for each in self.at("/alerts")]

    def statuses(self, commit):
        return [json.loads(each.body) for each in self.at(f"/statuses/{commit}")]

    def final_status(self, commit):
        return next(
            (each for each in self.statuses(commit)[-1:] if each["state"] not in ("pending", "running")), None
        )


class _Recording(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.send_response(self.server.next_answers.pop(0) if self.server.next_answers else 201)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Background:
    """A server's background work, done when the test says."""

    def __init__(self, store, project):
        self.store, self.project = store, project

    def open(self, **registry):
        self.registry = read_registry(self.store, [], self.project.write("registry.yaml", registry))
        self.scheduler = Scheduler(self.store, self.registry)
        return self

    def work(self):
        run_subscriptions.enqueue_for_changed_runs(self.store)
        run_subscriptions.enqueue_for_changed_verdicts(self.store, statuses.PostVerdict)
        alert_rules.check_runs(self.store, self.registry)
        alert_rules.check_judges_and_suites(self.store, self.registry)
        while due := self.scheduler.due():
            for key, _ in due:
                self.scheduler.attempt(key)

    def hurry(self):
        """Work as if every wait between attempts were over."""
        with self.store.db.write() as connection:
            connection.execute(
                duties.update().where(duties.c.due_at.is_not(None)).values(due_at=sa.func.now())
            )
        self.work()

    def all_stored(self):
        with self.store.db.read() as connection:
            return repr(connection.execute(duties.select()).all())


def a_suite(**keys):
    case = {"input": "Help", "expect": {"contains": ["refund"]}}
    cases = [
        {"id": f"{tag}-{number}", "tags": [tag], **case} for tag in ("billing", "mail") for number in range(4)
    ]
    return {"name": "support", "agent": "agent.py:run", "cases": cases} | keys


class Remote(Project):
    """A bare repository, and a clone that pushes to it."""

    def __init__(self, folder, receiver):
        need("git")
        super().__init__(folder / "clone")
        self.bare, self.receiver = folder / "agents.git", receiver
        self.folder.mkdir()
        self.git("init", "-q", "--bare", self.bare)
        self.git("init", "-q", "-b", "main")
        self.first = self.push("main", {"agent.py": GOOD, "suite.yaml": a_suite()})

    def git(self, *args):
        person = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(
            ["git", *person, *args], cwd=self.folder, env=variables, text=True
        ).strip()

    def push(self, branch, files, *, onto=None):
        """Gives the payload of the push. A `branch` that starts with refs/ is taken as it is."""
        ref = branch if branch.startswith("refs/") else f"refs/heads/{branch}"
        before = self.git("ls-remote", self.bare, ref)[:40] or NO_COMMIT
        if onto:
            self.git("checkout", "-q", "--detach", onto["after"])
        for name, content in files.items():
            self.write(name, content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"For {branch}")
        self.git("push", "-q", self.bare, f"HEAD:{ref}")
        named = {"full_name": "acme/agents", "clone_url": f"{self.receiver.url}/from-the-payload.git"}
        return {"ref": ref, "before": before, "after": self.git("rev-parse", "HEAD"), "repository": named}

    def entry(self, **keys):
        places = {"url": str(self.bare), "api": f"{self.receiver.url}/api"}
        secrets = {"secret_env": "PUSH_SECRET", "token_env": "FORGE_TOKEN"}
        return {"name": "acme/agents", "suites": ["suite.yaml"]} | places | secrets | keys


def signed(payload, *, event="push", secret=SECRETS["PUSH_SECRET"], **headers):
    """The content and headers that GitHub sends."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    return {"content": body, "headers": headers | {"x-github-event": event, "x-hub-signature-256": signature}}


def announce(http, payload, *, name="acme/agents", **options):
    return http.post(f"/api/hooks/{name}", **signed(payload, **options))
