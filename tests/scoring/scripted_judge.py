"""Scripted stand-ins for hosted judges."""

import json
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from seatrial.core.base import digest
from seatrial.core.dimension import Criteria
from seatrial.core.judge import Judge
from seatrial.core.providers import Price
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.client import Client
from seatrial.providers.upstream import Upstream
from seatrial.scoring.scoring import Scoring
from tests.gateway.provider import ScriptedProvider, error
from tests.scoring.helper import INFO, make_case

CRITERION = "Apologises and gives a date."
RUBRIC = digest(Criteria("criteria", CRITERION))
ANSWER = "Sorry. Your refund arrives on Friday."


def mark(score, quotes=("refund arrives",), confidence=0.9):
    return {"quotes": quotes, "reasoning": f"worth {score}", "score": score, "confidence": confidence}


def down(status):
    return error(status, headers={"retry-after-ms": "1"})


@dataclass
class Asked:
    model: str
    system: str
    material: str
    names: list
    body: dict

    @property
    def reversed(self):
        return self.material.index("<answer-") < self.material.index("<task-")


@dataclass
class Court:
    """`script` holds, by model, a function of `Asked`, or a list of replies whose last one repeats.

    A reply is a score for every dimension, an object to send as JSON, or what `ScriptedProvider` takes.
    """

    script: dict
    asked: list = field(default_factory=list)
    cache: dict | None = None
    agent: str = ""
    """What the model named `agent` replies."""
    lock: object = field(default_factory=threading.Lock)

    async def get(self, key):
        return self.cache.get(key)

    async def put(self, key, value):
        self.cache[key] = value

    def scoring(self, case, calibration=None, **judge):
        models = [f"openai:{name}" for name in self.script if name != "cheap"]
        screen = "openai:cheap" if "cheap" in self.script else None
        spec = msgspec.convert({"models": models, "screen": screen, "audit": 0} | judge, Judge)
        cache = None if self.cache is None else self
        return Scoring(Suite("s", (case,), judge=spec), self.client, cache=cache, calibration=calibration)

    async def score(self, trace=None, case=None, **judge):
        case = case or make_case({"criteria": CRITERION})
        return await self.scoring(case, **judge).score(case, INFO, 0, trace or Trace(ANSWER))

    def answer(self, body):
        if body["model"] == "agent":
            return self.agent
        if "system" in body:
            system, material = body["system"], body["messages"][0]["content"][0]["text"]
            schema = body["output_config"]["format"]["schema"]
        else:
            system, material = (message["content"] for message in body["messages"])
            schema = body["response_format"]["json_schema"]["schema"]
        self.asked.append(asked := Asked(body["model"], system, material, schema["required"], body))
        script = self.script[asked.model]
        replies = [script(asked)] if callable(script) else script
        with self.lock:
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, int):
            reply = dict.fromkeys(asked.names, mark(reply))
        return json.dumps(reply) if isinstance(reply, dict) else reply


@asynccontextmanager
async def court(providers=None, **script):
    """Each call costs a tenth of a cent."""
    judges = Court(script)
    with ScriptedProvider(judges.answer) as provider:
        judges.environ = provider.environ
        upstream = Upstream(provider.environ, providers, dict.fromkeys(script, Price(10, 0)))
        judges.client = Client(upstream)
        try:
            yield judges
        finally:
            await upstream.close()
