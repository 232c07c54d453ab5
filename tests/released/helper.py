"""What the tests and `make_files.py` share. It uses only what the release documents, so it runs on both."""

import itertools
import json
import math
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import entry_points
from pathlib import Path

import click
import httpx
import msgspec
from click.testing import CliRunner

import seatrial

RELEASE = "42bf358"
FILES = Path(__file__).parent / "files"
SELLER = {"org": "vendor", "user": "seller@vendor.example"}
HOOK_SECRET = "whsec_c2lnbmluZyBrZXkh"


def lost(released, today, place="$"):
    """List what `released` holds and `today` lacks or has changed. `today` may have more keys."""
    if isinstance(released, dict) and isinstance(today, dict):
        # The release listed every provider, and today's code only those that a suite has settings for.
        unset = [key for key in released if place.endswith(".providers") and not any(released[key].values())]
        gone = [f"{place}.{key} is gone" for key in released if key not in today and key not in unset]
        kept = [key for key in released if key in today]
        return gone + [each for key in kept for each in lost(released[key], today[key], f"{place}.{key}")]
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        pairs = enumerate(zip(released, today, strict=True))
        return [each for at, pair in pairs for each in lost(*pair, f"{place}[{at}]")]
    if isinstance(released, float) and isinstance(today, float) and math.isclose(released, today):
        return []
    same = released == today and isinstance(released, bool) == isinstance(today, bool)
    return [] if same else [f"{place} was {released!r:.300} and is {today!r:.300}"]


def plain(value):
    """A record as JSON data, with the fields that are at their defaults too."""
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        return {name: plain(each) for name, each in fields if each is not msgspec.UNSET}
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return msgspec.to_builtins(value)


def main_command():
    return entry_points(group="console_scripts")["seatrial"].load()


def printed(command):
    """What a command prints with --json. It runs in this process, since the tests read with many."""
    done = CliRunner().invoke(main_command(), [*command.split(), "--json"])
    assert done.stdout, f"{command}: {done.stderr}"
    if "--trials" in command:
        return [json.loads(line) for line in done.stdout.splitlines()]
    return json.loads(done.stdout)


def stored_run(run_id):
    """All that the store's documented methods give for one run."""
    with seatrial.open_store() as store:
        run = store.find_run(run_id)
        return {
            "run": plain(run),
            "cases": plain(store.cases_of(run.id)),
            "trials": plain(list(store.trials(run.id))),
            "suite": plain(store.suite_of(run.id)),
        }


def digests(run_id):
    stored = stored_run(run_id)
    return {
        "cases": {case["id"]: case for case in stored["cases"]},
        "scorers": {trial["result"]["case"]: trial["scorer"] for trial in stored["trials"]},
        "judge": stored["run"]["judge"],
        "agent": stored["run"]["agent"],
    }


def graph_answers(data):
    """Ask every query of the seller's interface."""
    companies = data.find_companies("example")
    company = companies[0].id
    contacts = data.find_contacts(company_id=company)
    emails = data.recent_emails_with_contact(contacts[0].id, days=365)
    transcripts = data.recent_transcripts(days=365)
    answers = {
        "find_companies": companies,
        "get_company": data.get_company(company),
        "recent_news": data.recent_news(company, days=365),
        "find_contacts": contacts,
        "get_contact": data.get_contact(contacts[0].id),
        "open_opportunities": data.open_opportunities(),
        "find_opportunities": data.find_opportunities(company_id=company),
        "recent_emails_with_contact": emails,
        "search_emails": data.search_emails(emails[0].subject),
        "get_thread": data.get_thread(emails[0].thread_id),
        "recent_meetings_with_contact": data.recent_meetings_with_contact(contacts[0].id, days=365),
        "upcoming_meetings": data.upcoming_meetings(),
        "recent_transcripts": transcripts,
        "search_transcripts": data.search_transcripts("the"),
        "get_transcript": data.get_transcript(transcripts[0].id),
    }
    return plain(answers)


def scripted_message(messages, tosses):
    """The next message of the simulated user, the judge or the agent's model."""
    first, last = messages[0]["content"], messages[-1]["content"]
    if messages[0]["role"] == "system" and "Your goal:" in first:
        said = "" if "Refund A1" in last else "Refund A1"
        return {"content": json.dumps({"comment": "It went well.", "satisfaction": 5, "message": said})}
    if messages[0]["role"] == "system":
        score = 2 if "silly" in last else 5
        mark = {"quotes": ["Sorry"], "reasoning": "Scripted.", "score": score, "confidence": 0.9}
        return {"content": json.dumps(dict.fromkeys(re.findall(r'Dimension "(\w+)"', first), mark))}
    if messages[-1]["role"] == "tool":
        return {"content": "It is refunded."}
    if last.startswith("Refund"):
        function = {"name": "refund", "arguments": json.dumps({"order_id": last.split()[1]})}
        return {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    return {"content": next(tosses) if "coin" in last else "How can I help?"}


@contextmanager
def receiving(answer):
    """Answer each POST on loopback with `answer(body)`, and give the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(answer(request)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def models():
    """Serve scripted chat and embedding models, and give the variables that lead to them."""
    tosses = itertools.cycle(["Heads.", "Tails."])

    def answer(request):
        reply = {"model": request["model"], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        if "input" in request:
            return reply | {
                "data": [{"index": at, "embedding": [1, 0]} for at in range(len(request["input"]))]
            }
        message = {"role": "assistant"} | scripted_message(request["messages"], tosses)
        stop = "tool_calls" if "tool_calls" in message else "stop"
        return reply | {"choices": [{"index": 0, "message": message, "finish_reason": stop}]}

    with receiving(answer) as url:
        yield {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy-key"}


@contextmanager
def serving(command, **options):
    """Start `seatrial serve` on a free port, and give a client for it."""
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def commands(command=None, name="seatrial"):
    """Each command's options with their choices, and its number of arguments."""
    command = command or main_command()
    options = [each for each in command.params if isinstance(each, click.Option)]
    found = {
        name: {
            "options": {
                flag: dict.fromkeys(getattr(option.type, "choices", ()), True)
                for option in options
                for flag in option.opts + option.secondary_opts
            },
            "arguments": {str(at): True for at in range(len(command.params) - len(options))},
        }
    }
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            found |= commands(command.get_command(context, child), f"{name} {child}")
    return found


def fields_by_name(schemas):
    return {name: dict.fromkeys(schema.get("properties", ()), True) for name, schema in schemas.items()}


def http_api(document):
    """The routes of an OpenAPI document with their parameters, and its schemas with their fields."""
    routes = {
        f"{method.upper()} {path}": {each["name"]: each["in"] for each in operation.get("parameters", ())}
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    return {"routes": routes, "schemas": fields_by_name(document["components"]["schemas"])}
