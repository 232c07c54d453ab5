"""A scripted stand-in for OpenAI and Anthropic, on a loopback port and in a thread of its own.

    with ScriptedProvider([Say(calls=[("lookup", {"id": 1})]), "Done."]) as provider:
        project.seatrial("run", "suite.yaml", env=provider.environ)
    provider.requests[0].body

The script is a list, whose last entry repeats, or a function of the request body. An entry is text, a
`Say` or a `Raw`. Text and `Say` are put in the form of the API that was called, streamed if asked.
"""

import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

KEY = "sk-scripted-0123456789abcdef"
_ids = count()


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of tool name and arguments."""
    tokens: tuple = (100, 10)
    stop: str | None = None
    delay: float = 0


@dataclass
class Raw:
    """An exact answer. A list is a stream of chunks, in which a function is called instead of sent."""

    body: bytes | str | dict | list = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False


def error(status, kind="server_error", message="It failed.", headers=None, **fields):
    return Raw({"error": {"type": kind, "message": message, **fields}}, status, headers or {})


def events(*items, named=False):
    return [(f"event: {item['type']}\n" if named else "") + f"data: {json.dumps(item)}\n\n" for item in items]


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def chat(say, request):
    calls = [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for name, args in say.calls
    ]
    finish = say.stop or ("tool_calls" if calls else "stop")
    usage = {
        "prompt_tokens": say.tokens[0],
        "completion_tokens": say.tokens[1],
        "total_tokens": sum(say.tokens),
    }
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request["model"]}
    if not request.get("stream"):
        message = {"role": "assistant", "content": say.text or None} | (
            {"tool_calls": calls} if calls else {}
        )
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(say.text))]
    for index, call in enumerate(calls):
        function = call["function"]
        deltas.append({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in pieces(function["arguments"])
        ]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    head["object"] = "chat.completion.chunk"
    return [*events(*(head | chunk for chunk in chunks)), "data: [DONE]\n\n"]


def responses(say, request):
    content = [{"type": "output_text", "text": say.text, "annotations": []}]
    items = [{"type": "message", "role": "assistant", "content": content}] if say.text else []
    items += [
        {
            "type": "function_call",
            "call_id": f"call_{next(_ids)}",
            "name": name,
            "arguments": json.dumps(args),
        }
        for name, args in say.calls
    ]
    items = [item | {"id": f"item_{next(_ids)}", "status": "completed"} for item in items]
    usage = {
        "input_tokens": say.tokens[0],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": say.tokens[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(say.tokens),
    }
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": request["model"]}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if not request.get("stream"):
        return whole
    stream = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        if item["type"] == "message":
            stream.append({"type": "response.output_item.added", "item": item | {"content": []}} | place)
            stream.append({"type": "response.content_part.added", "part": content[0] | {"text": ""}} | place)
            stream += [
                {"type": "response.output_text.delta", "delta": piece, "logprobs": []} | place
                for piece in pieces(say.text)
            ]
        else:
            stream.append({"type": "response.output_item.added", "item": item} | place)
        stream.append({"type": "response.output_item.done", "item": item} | place)
    stream.append({"type": "response.completed", "response": whole})
    return events(*(event | {"sequence_number": n} for n, event in enumerate(stream)), named=True)


def messages(say, request):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": n, "input": args} for n, args in say.calls
    ]
    stop = say.stop or ("tool_use" if say.calls else "end_turn")
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return head | {"content": blocks, "stop_reason": stop, "usage": usage}
    stream = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": each} for each in pieces(say.text)]
        else:
            parts = pieces(json.dumps(block["input"]))
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": each} for each in parts],
            )
        stream.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    stream.append(
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": say.tokens[1]}}
    )
    return events(*stream, {"type": "message_stop"}, named=True)


FORMS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}


def form_of(path):
    """Go by the path's end, since each host has its own start."""
    return next(form for route, form in FORMS.items() if path.partition("?")[0].endswith(route[3:]))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(SimpleNamespace(path=self.path, headers=headers, body=body))
        if not isinstance(answer, Raw):
            say = Say(answer) if isinstance(answer, str) else answer
            time.sleep(say.delay)
            answer = Raw(form_of(self.path)(say, body))
        self.send(answer)

    do_GET = do_POST

    def send(self, answer):
        streamed = isinstance(answer.body, list)
        self.send_response(answer.status)
        kind = {"content-type": "text/event-stream" if streamed else "application/json"}
        for name, value in (kind | answer.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.body if streamed else [answer.body]:
            if callable(chunk):
                chunk()
            elif chunk:
                content = json.dumps(chunk) if isinstance(chunk, dict) else chunk
                content = content.encode() if isinstance(content, str) else content
                self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))
        self.close_connection = answer.cut
        if not answer.cut:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class ScriptedProvider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script=("Hello.",)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environ = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        self.environ |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        self._lock = threading.Lock()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
        return self.script(request.body) if callable(self.script) else self.script[:number][-1]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
