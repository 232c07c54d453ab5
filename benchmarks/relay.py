"""The gateway against a scripted provider in another process.

python benchmarks/relay.py providers   CPU time that the gateway spends on an unstreamed call of each provider
python benchmarks/relay.py cpu         The same for larger requests and streams, and for a trial with no call
python benchmarks/relay.py shared      CPU time for a call that two trials make, with and without sharing
python benchmarks/relay.py limit       10,000 calls against a server that enforces a rate limit
"""

import asyncio
import json
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import aiohttp
import uvloop
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.core.case import Case
from seatrial.core.ports import AgentResult
from seatrial.core.providers import ProviderSettings
from seatrial.providers.builtin import provider_names
from seatrial.providers.known_hosts import KNOWN_HOSTS
from seatrial.providers.sharing import Pairs
from tests.gateway import clouds
from tests.gateway.harness import Harness, Toolbox
from tests.gateway.provider import FORMS, KEY, Say, form_of

SPAWN = multiprocessing.get_context("spawn")
CHAT = "/openai/v1/chat/completions"


def serve(port, limit, window, tell):
    """Answer as a model would. Past `limit` calls in a fixed `window` of seconds, answer 429."""
    used, started = Counter(), []

    async def answer(request):
        if request.method == "GET":
            return web.json_response(sum(max(count - limit, 0) for count in used.values()))
        body, headers = await request.json(), {}
        if limit:
            started[:] = started or [time.monotonic()]
            number, into = divmod(time.monotonic() - started[0], window)
            used[number] += 1
            if tell:
                headers = {
                    "x-ratelimit-limit-requests": str(limit),
                    "x-ratelimit-remaining-requests": str(max(limit - used[number], 0)),
                    "x-ratelimit-reset-requests": f"{window - into:.3f}s",
                }
            if used[number] > limit:
                headers["retry-after-ms"] = str(int((window - into) * 1000) + 1)
                return web.json_response({"error": {"type": "requests"}}, status=429, headers=headers)
        say = Say("word" * body["words"])
        if request.path.endswith(tuple(route.removeprefix("/v1") for route in FORMS)):
            reply = form_of(request.path)(say, body)
        else:
            reply = clouds.reply_to(say, request.path, body).body
        if isinstance(reply, dict):
            return web.json_response(reply, headers=headers)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in reply:
            await response.write(event.encode())
            if body.get("pause"):
                await asyncio.sleep(body["pause"])
        return response

    async def main():
        runner = web.ServerRunner(web.Server(answer, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        port.put(runner.addresses[0][1])
        await asyncio.Event().wait()

    uvloop.run(main())


@contextmanager
def provider(limit=0, window=1, tell=False):
    port = SPAWN.Queue()
    server = SPAWN.Process(target=serve, args=(port, limit, window, tell), daemon=True)
    server.start()
    url = f"http://127.0.0.1:{port.get()}"
    try:
        yield {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "OPENAI_API_KEY": KEY}
    finally:
        server.terminate()


def agent(url, body, calls, at_once):
    """Make the calls with no retry, and count the statuses."""
    statuses, content = Counter(), json.dumps(body).encode()

    async def work(session, share):
        for _ in range(share):
            async with session.post(url, data=content) as response:
                await response.read()
                statuses[response.status] += 1

    async def main():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
            await asyncio.gather(*(work(session, calls // at_once) for _ in range(at_once)))

    uvloop.run(main())
    return statuses


async def trial(harness, agents, path, body, calls, at_once):
    harness.begin(step_limit=calls)
    statuses = await asyncio.wrap_future(agents.submit(agent, harness.url + path, body, calls, at_once))
    trace = await harness.finish()
    assert (trace.ending, len(trace.steps)) == ("completed", calls), trace.detail
    return statuses, trace


def request(kilobytes=1, **fields):
    messages = [{"role": "user", "content": "x" * 470}] * (2 * kilobytes)
    return {"model": "gpt-6-luna", "messages": messages, "words": 50} | fields


async def cpu_a_call(harness, agents, path, body):
    """Return the median of five rounds of 200 calls, in ms, and the cost that the last call was given."""
    await trial(harness, agents, path, body, 10, 10)
    rounds = []
    for _ in range(5):
        started = time.process_time()
        statuses, trace = await trial(harness, agents, path, body, 200, 10)
        rounds.append((time.process_time() - started) * 1000 / 200)
        assert statuses == {200: 200}, statuses
    return median(rounds), trace.model_calls[-1].cost_usd if trace.model_calls else None


def provider_calls():
    """Map a label to the path and body of a request of 1 kB."""
    texts, claude = [{"text": "x" * 470}] * 2, request(model=clouds.CLAUDE)
    gemini = {"contents": [{"role": "user", "parts": texts}], "words": 50}
    converse = {"messages": [{"role": "user", "content": texts}], "words": 50}
    vertex = "/vertex/aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers"
    calls = {
        "openai, Chat": (CHAT, request()),
        "openai, Responses": ("/openai/v1/responses", request()),
        "anthropic": ("/anthropic/v1/messages", claude),
        "azure, Chat": ("/azure/openai/deployments/care/chat/completions?api-version=2024-10-21", request()),
        "azure, Responses": ("/azure/openai/v1/responses", request()),
        "gemini": (f"/gemini/v1/models/{clouds.GEMINI}:generateContent", gemini),
        "vertex, Gemini": (f"{vertex}/google/models/{clouds.GEMINI}:generateContent", gemini),
        "vertex, Claude": (f"{vertex}/anthropic/models/{clouds.CLAUDE}:rawPredict", claude),
        "bedrock, Converse, signed": (f"/bedrock/model/{clouds.ON_BEDROCK}/converse", converse),
        "bedrock, Invoke, signed": (f"/bedrock/model/{clouds.ON_BEDROCK}/invoke", claude),
        "a named host, with a header": ("/shop/v1/chat/completions", request()),
    }
    for name, host in KNOWN_HOSTS.items():
        calls[name] = (f"/{name}{host.base_path}/chat/completions", request())
    assert {path.split("/")[1] for path, _ in calls.values()} == set(provider_names(["shop"]))
    return calls


async def providers(agents):
    with provider() as environ:
        url = environ["ANTHROPIC_BASE_URL"]
        addresses = ["AZURE_OPENAI_ENDPOINT", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"]
        addresses += [
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            *(h.base_url_variables[0] for h in KNOWN_HOSTS.values()),
        ]
        keys = ["ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN"]
        keys += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "SHOP_API_KEY"]
        keys += [host.key_variables[0] for host in KNOWN_HOSTS.values()]
        # Each key differs, since every reply is searched for all of them.
        environ |= dict.fromkeys(addresses, url) | {name: f"{KEY}-{at:02}" for at, name in enumerate(keys)}
        environ |= {"GOOGLE_CLOUD_PROJECT": "shop", "AWS_REGION": "eu-west-1"}
        shop = ProviderSettings(api="openai", base_url=f"{url}/v1", headers={"X-Team": "care"})
        async with Harness(environ, suite={"providers": {"shop": shop}}) as harness:
            for name, (path, body) in provider_calls().items():
                cpu_ms, cost = await cpu_a_call(harness, agents, path, body)
                assert cost, f"{name} was not priced, so less than a call's work was measured"
                print(f"{name}: {cpu_ms:.2f} ms of CPU a call")


async def cpu(agents):
    loads = {
        "tool call": ("/tools/echo", {"id": "A1"}),
        "Chat, 1 kB": (CHAT, request()),
        "Chat, 10 kB": (CHAT, request(10)),
        "Chat, 100 kB": (CHAT, request(100)),
        "Chat, stream of 50 events": (CHAT, request(stream=True)),
        "Chat, stream of 500 events": (CHAT, request(stream=True, words=500)),
        "Chat, stream of 50 events 2 ms apart": (CHAT, request(stream=True, pause=0.002)),
    }
    with provider() as environ:
        async with Harness(environ) as harness:
            for name, (path, body) in loads.items():
                cpu_ms, _ = await cpu_a_call(harness, agents, path, body)
                print(f"{name}: {cpu_ms:.2f} ms of CPU a call")
            case, toolbox, outcome = Case(id="c", input=""), Toolbox(), AgentResult("completed", 1, "done")
            started = time.process_time()
            for _ in range(100_000):
                harness.listener.begin(case, 0, toolbox, 1)
                await harness.listener.finish(outcome)
            print(f"trial with no call: {(time.process_time() - started) * 10:.1f} microseconds of CPU")


async def shared(agents):
    loads = {"1 kB": request(), "100 kB": request(100), "stream of 50 events": request(stream=True)}

    async def cost(sides, bodies, sharing):
        started, pairs = time.process_time(), Pairs()
        for _ in range(5):
            for side, (harness, body) in enumerate(zip(sides, bodies, strict=True)):
                with pairs.join(side, ("case", 0)) as paired:
                    harness.gateway.upstream.paired = {("case", 0): paired} if sharing else {}
                    assert (await trial(harness, agents, CHAT, body, 100, 10))[0] == {200: 100}
        return time.process_time() - started

    with provider() as environ:
        async with Harness(environ) as one, Harness(environ) as other:
            for name, body in loads.items():
                ways = {
                    "off": ((body, body), False),
                    "on, same requests": ((body, body), True),
                    "on, different requests": ((body, body | {"seed": 1}), True),
                }
                for way, setting in ways.items():
                    best = min([await cost((one, other), *setting) for _ in range(3)])
                    print(f"Chat, {name}, sharing {way}: {best:.2f} ms of CPU a call")


async def limit(agents, calls=10_000, a_second=250):
    configured = {"providers": {"openai": ProviderSettings(requests_per_minute=60 * a_second)}}
    for name, suite, tell in (
        ("configured", configured, False),
        ("learned", {}, True),
        ("untold", {}, False),
    ):
        with provider(a_second, 1, tell) as environ:
            async with Harness(environ, suite=suite) as harness:
                await trial(harness, agents, CHAT, request(), 1, 1)
                started = time.monotonic()
                statuses, _ = await trial(harness, agents, CHAT, request(), calls, 50)
                share = calls / (time.monotonic() - started) / a_second
                refused = await (await harness.session.get(environ["OPENAI_BASE_URL"])).json()
        print(f"{name} limit: {calls - statuses[200]} lost, {share:.1%} of the limit, {refused} answered 429")


if __name__ == "__main__":
    modes = {"providers": providers, "cpu": cpu, "shared": shared, "limit": limit}
    if len(sys.argv) != 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    with ProcessPoolExecutor(1, SPAWN) as pool:
        uvloop.run(modes[sys.argv[1]](pool))
