"""A third party's provider for a made-up API. It imports only public names.

The model is in the path, each body is signed, errors have their own shape, and streams are binary frames.
"""

import hmac
import json

from seatrial.provider_api import Cause, Free, ProviderApi, Reply, RequestedCall, Stream, Usage, WireFormat

FRAME = b"\xff"


def signature(key, url, body):
    return hmac.new(key.encode(), url.encode() + (body or b""), "sha256").hexdigest()


class Frames(Stream):
    """Each frame is a marker byte, a length in two bytes, and JSON."""

    def __init__(self):
        super().__init__()
        self.reply = {"said": ""}

    def _spans(self, content):
        start = 0
        while (end := start + 3 + int.from_bytes(content[start + 1 : start + 3])) <= len(content):
            yield start + 3, end
            start = end

    def whole_length(self, pending, searched):
        return max((end for _, end in self._spans(pending)), default=0)

    def events_in(self, content):
        return [content[start:end] for start, end in self._spans(content)]

    def add(self, data):
        self.reply |= data | {"said": self.reply["said"] + data.get("said", "")}
        self.closed = "meter" in data

    def body(self):
        return self.reply


class Speak(WireFormat):
    stream_type = "application/x-acme-frames"
    natural_stops = ("FINISHED",)

    def read(self, body):
        return Reply(
            text=body["said"],
            requested=tuple(RequestedCall(*each) for each in body.get("wants", ())),
            stop_reason=body.get("end"),
            usage=Usage(input=body["meter"][0], output=body["meter"][1]) if "meter" in body else None,
        )

    def error_of(self, body):
        return {"type": body["trouble"], "message": body["why"]} if "trouble" in body else None

    def stream(self):
        return Frames()

    def tool_results(self, request):
        return [(line["answers"], line["words"]) for line in request["script"] if line.get("answers")]


class Acme(ProviderApi):
    base_url_variables = ("ACME_URL",)
    key_variable = "ACME_PASS"
    routes = {
        "POST /brains/{model}:speak": Speak("acme-speak"),
        "POST /brains/{model}:trickle": Speak("acme-speak"),
        "GET /brains": Free("acme-brains"),
    }
    passed_headers = ("acme-mood",)
    rate_limit_headers = ("acme-{unit}-{part}",)

    async def sign(self, request, key):
        request.headers["acme-signature"] = signature(key, request.url, request.body)

    def classify(self, status, error, headers):
        causes = {"BUSY": Cause.RATE, "DENIED": Cause.KEY}
        return causes.get(error["type"]) or super().classify(status, error, headers)

    def retry_after(self, error, headers):
        return 0.01

    def compose(self, prompt):
        script = [
            {"who": each["role"], "words": each["content"], "answers": each.get("tool_call_id")}
            for each in prompt.messages
        ]
        body = {"script": script, "gadgets": [tool.name for tool in prompt.tools], "mould": prompt.schema}
        return self.request(f"/brains/{prompt.model}:speak", body | dict(prompt.options))


def frame(data):
    content = json.dumps(data).encode()
    return FRAME + len(content).to_bytes(2) + content
