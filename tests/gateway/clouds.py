"""A scripted stand-in for Gemini, Vertex and Bedrock, used like `ScriptedProvider`.

It refuses a request with the wrong key, token or AWS signature, as the real services do. The signature is checked
without botocore, which made it.
"""

import hashlib
import hmac
import json
import re
import struct
from base64 import b64encode
from functools import cache
from itertools import count
from types import SimpleNamespace
from urllib.parse import quote, unquote
from zlib import crc32

from genai_prices import Usage, calc_price

from tests.gateway import refunds
from tests.gateway.provider import Raw, Say, ScriptedProvider, _Handler, chat, messages, pieces

GEMINI_KEY = "scripted-gemini-4f1c9a7e2b"
VERTEX_TOKEN = "ya29.scripted-7d3e5b1f9c"
BEDROCK_KEY = "ABSKscripted9b2d7f4e1a"
AWS_ID, AWS_SECRET, AWS_SESSION = (
    "SCRIPTEDID7K2M9Q4X1Z",
    "scripted/Secret+8c1f6a3d9e5b",
    "scriptedSession5e9a2c7f",
)
SECRETS = (GEMINI_KEY, VERTEX_TOKEN, BEDROCK_KEY, AWS_ID, AWS_SECRET, AWS_SESSION)
GEMINI = "gemini-4-neon"
CLAUDE = "claude-sonnet-5-6"
ON_BEDROCK = f"global.anthropic.{CLAUDE}"
EVENT_STREAM = {"content-type": "application/vnd.amazon.eventstream"}
_ids = count()


def frame(kind, payload, message_type="event"):
    named = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\7" + len(value).to_bytes(2) + value.encode()
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    start += crc32(start).to_bytes(4) + headers + body
    return start + crc32(start).to_bytes(4)


def chunk(data):
    return frame("chunk", {"bytes": b64encode(json.dumps(data).encode()).decode()})


def sse(*items):
    return [f"data: {json.dumps(item)}\r\n\r\n" for item in items]


def generate_content(say, model, streamed):
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in say.calls]
    for call in calls[:1]:
        call["thoughtSignature"] = b64encode(b"signature").decode()
    usage = {"promptTokenCount": say.tokens[0], "candidatesTokenCount": say.tokens[1]}
    usage["totalTokenCount"] = sum(say.tokens)

    def reply(parts, **fields):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **fields}],
            "modelVersion": model,
        }

    end = {"finishReason": say.stop or "STOP"}
    if not streamed:
        return Raw(reply([{"text": say.text}] * bool(say.text) + calls, **end) | {"usageMetadata": usage})
    start = [reply([{"text": piece}]) for piece in pieces(say.text)]
    return Raw(sse(*start, reply(calls or [{"text": ""}], **end) | {"usageMetadata": usage}))


def converse(say, streamed):
    uses = [{"toolUseId": f"tooluse_{next(_ids)}", "name": name, "input": args} for name, args in say.calls]
    stop = {"stopReason": say.stop or ("tool_use" if uses else "end_turn")}
    usage = {"inputTokens": say.tokens[0], "outputTokens": say.tokens[1], "totalTokens": sum(say.tokens)}
    counts = {"usage": usage, "metrics": {"latencyMs": 1}}
    if not streamed:
        content = [{"text": say.text}] * bool(say.text) + [{"toolUse": use} for use in uses]
        return Raw({"output": {"message": {"role": "assistant", "content": content}}} | stop | counts)
    events = [("messageStart", {"role": "assistant"})]
    events += [
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": each}}) for each in pieces(say.text)
    ]
    events += [("contentBlockStop", {"contentBlockIndex": 0})] * bool(say.text)
    for index, use in enumerate(uses, bool(say.text)):
        at, arguments = {"contentBlockIndex": int(index)}, json.dumps(use.pop("input"))
        events.append(("contentBlockStart", at | {"start": {"toolUse": use}}))
        events += [
            ("contentBlockDelta", at | {"delta": {"toolUse": {"input": each}}}) for each in pieces(arguments)
        ]
        events.append(("contentBlockStop", at))
    events += [("messageStop", stop), ("metadata", counts)]
    return Raw([frame(*each) for each in events], headers=EVENT_STREAM)


def reply_to(say, path, body):
    """Put `say` in the form of the API at `path`."""
    path = path.partition("?")[0]
    if path.endswith("/chat/completions"):
        return Raw(chat(say, body))
    if path.startswith("/model/"):
        action = path.rpartition("/")[2]
        if action.startswith("converse"):
            return converse(say, action != "converse")
        answer = messages(say, {"model": CLAUDE, "stream": action != "invoke"})
        if action == "invoke":
            return Raw(answer)
        return Raw([chunk(json.loads(each.partition("data: ")[2])) for each in answer], headers=EVENT_STREAM)
    model, _, action = path.rpartition("/")[2].partition(":")
    if action.endswith("Predict"):
        return Raw(messages(say, body | {"model": model}))
    return generate_content(say, model, action.startswith("stream"))


def refund_script(body):
    return refunds.script({"messages": body.get("contents") or body["messages"]})


def costs(seller, model, calls=(1, 2)):
    """Return what each case of `refunds` costs by the price list, given how many calls each makes."""
    usage = Usage(input_tokens=refunds.TOKENS[0], output_tokens=refunds.TOKENS[1])
    return [each * float(calc_price(usage, model, provider_id=seller).total_price) for each in calls]


def signed_region(request):
    """Return the region of a request whose Signature Version 4 is right, or else None."""
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    if not (found := re.fullmatch(form, request.headers.get("authorization", ""))):
        return None
    key_id, scope, names, signature = found.groups()
    lines = "".join(
        f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names.split(";")
    )
    canonical = f"POST\n{quote(request.path, safe='/~')}\n\n{lines}\n{names}\n{_sha256(request.raw)}"
    key = f"AWS4{AWS_SECRET}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{_sha256(canonical.encode())}"
    _, region, service, _ = scope.split("/")
    is_right = (
        (key_id, service, signature) == (AWS_ID, "bedrock", hmac.digest(key, text.encode(), "sha256").hex())
        and {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
        and request.headers["x-amz-security-token"] == AWS_SESSION
    )
    return region if is_right else None


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def refusal(request):
    headers = request.headers
    if request.path.startswith(("/model/", "/openai/")):
        if headers.get("authorization") == f"Bearer {BEDROCK_KEY}" or signed_region(request):
            return None
        error = {"x-amzn-errortype": "InvalidSignatureException:http://internal.amazon.com/coral/"}
        return Raw({"message": "The request signature we calculated does not match."}, 403, error)
    bearer = GEMINI_KEY if "/openai/" in request.path else VERTEX_TOKEN
    if "/projects/" in request.path or "/openai/" in request.path:
        is_right = headers.get("authorization") == f"Bearer {bearer}"
    else:
        is_right = headers.get("x-goog-api-key") == GEMINI_KEY and "key=" not in request.path
    error = {"code": 401, "status": "UNAUTHENTICATED", "message": "Request had invalid credentials."}
    return None if is_right else Raw({"error": error}, 401)


@cache
def _converse_shape():
    import botocore.session

    model = botocore.session.get_session().get_service_model("bedrock-runtime")
    return model.operation_model("Converse").input_shape


def check_with_vendors_types(path, body):
    """Raise unless the vendor's own types take the body of a request for a reply."""
    if path.endswith("/converse"):
        from botocore.validate import ParamValidator

        report = ParamValidator().validate(body | {"modelId": unquote(path.split("/")[2])}, _converse_shape())
        assert not report.has_errors(), report.generate_report()
    elif path.endswith(":generateContent"):
        from google.genai import types
        from pydantic import TypeAdapter

        fields = {
            "contents": list[types.Content],
            "systemInstruction": types.Content,
            "tools": list[types.Tool],
            "generationConfig": types.GenerationConfig,
            "safetySettings": list[types.SafetySetting],
        }
        for name, value in body.items():
            TypeAdapter(fields[name]).validate_json(json.dumps(value))
    else:
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
        from pydantic import TypeAdapter

        assert path.endswith(":rawPredict") and "model" not in body
        params = {"model": "", **body}
        assert params.pop("anthropic_version") == "vertex-2023-10-16"
        assert params.keys() <= MessageCreateParamsNonStreaming.__annotations__.keys()
        adapter = TypeAdapter(MessageCreateParamsNonStreaming)
        adapter.dump_json(
            adapter.validate_python(params), warnings=False
        )  # Iterables are checked as they are read.


class _CloudHandler(_Handler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if self.path == "/token":
            self.server.sign_ins += 1
            return self.send(self.server.token_reply)
        request = SimpleNamespace(path=self.path, headers=headers, raw=raw, body=json.loads(raw or "null"))
        answer = refusal(request) or self.server.answer(request)
        if not isinstance(answer, Raw):
            answer = reply_to(Say(answer) if isinstance(answer, str) else answer, self.path, request.body)
        return self.send(answer)

    do_GET = do_POST


class ScriptedCloud(ScriptedProvider):
    def __init__(self, script=("Hello.",)):
        super().__init__(script)
        self.RequestHandlerClass = _CloudHandler
        self.sign_ins = 0
        self.token_reply = Raw({"access_token": VERTEX_TOKEN, "expires_in": 3600})
        self.gemini = {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": GEMINI_KEY}
        self.vertex = {"GOOGLE_VERTEX_BASE_URL": self.url, "CLOUDSDK_AUTH_ACCESS_TOKEN": VERTEX_TOKEN}
        self.vertex |= {"GOOGLE_CLOUD_PROJECT": "shop-prod", "GOOGLE_CLOUD_LOCATION": "europe-west4"}
        self.bedrock = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url, "AWS_REGION": "eu-west-1"}
        self.bedrock |= {"AWS_ACCESS_KEY_ID": AWS_ID, "AWS_SECRET_ACCESS_KEY": AWS_SECRET}
        self.bedrock |= {"AWS_SESSION_TOKEN": AWS_SESSION}
        self.environ = self.gemini | self.vertex | self.bedrock

    def service_account(self, file):
        """Write a key file whose tokens come from this server, and return its private key."""
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import rsa

        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
        account = {"type": "service_account", "project_id": "of-the-key", "client_email": "ci@shop.test"}
        file.write_text(json.dumps(account | {"private_key": key, "token_uri": f"{self.url}/token"}))
        return key
