"""What the tests and `make_files.py` share. It uses only what the release documents, so it runs on both."""

import itertools
import json
import re
import subprocess
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

import click
import httpx
import msgspec
from click.testing import CliRunner

import seatrial
from seatrial.demos.scripted_model import scripted_model

RELEASE = "42bf358"
FILES = Path(__file__).parent / "files"
SELLER = {"org": "vendor", "user": "seller@vendor.example"}
HOOK_SECRET = "whsec_c2lnbmluZyBrZXkh"


def lost(released, today, place="$"):
    """List what `released` holds and `today` lacks or has changed. `today` may have more keys."""
    if isinstance(released, dict) and isinstance(today, dict):
        gone = [f"{place}.{key} is gone" for key in released if key not in today]
        kept = [key for key in released if key in today]
        return gone + [each for key in kept for each in lost(released[key], today[key], f"{place}.{key}")]
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        pairs = enumerate(zip(released, today, strict=True))
        return [each for at, pair in pairs for each in lost(*pair, f"{place}[{at}]")]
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


@contextmanager
def models():
    """Serve one scripted model as agent, user and judge, and give the variables that lead to it."""
    tosses = itertools.cycle(["Heads.", "Tails."])

    def reply(messages):
        first, last = messages[0]["content"], messages[-1]["content"]
        if messages[0]["role"] == "system" and "Your goal:" in first:
            said = "" if "Refund A1" in last else "Refund A1"
            return json.dumps({"comment": "It went well.", "satisfaction": 5, "message": said})
        if messages[0]["role"] == "system":
            score = 2 if "silly" in last else 5
            mark = {"quotes": ["Sorry"], "reasoning": "Scripted.", "score": score, "confidence": 0.9}
            return json.dumps(dict.fromkeys(re.findall(r'Dimension "(\w+)"', first), mark))
        if messages[-1]["role"] == "tool":
            return "It is refunded."
        if last.startswith("Refund"):
            return "refund", {"order_id": last.split()[1]}
        return next(tosses) if "coin" in last else "How can I help?"

    with scripted_model(reply) as url:
        yield {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "dummy-key"}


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
