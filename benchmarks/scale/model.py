"""A scripted stand-in for hosted models, on loopback: an agent's model, a judge, a rewriter and embeddings."""

import json
import random
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(request):
    text = request["messages"][-1]["content"]
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema", {})
    asked = schema.get("properties", {})
    if not asked:
        return f"Done: {text}"
    if "rewordings" in asked:
        original = "\n".join(text.splitlines()[1:-1])
        return json.dumps({"rewordings": [f"Hello. {original}", f"{original} Thank you."]})
    if "inside" in asked:
        luck = zlib.crc32(text.encode())
        case = {"contains": ["done"], "results": [], "calls": [], "forbidden_calls": [], "excludes": []}
        return json.dumps({side: case | {"input": f"Request {luck}, {side} the rule."} for side in asked})
    answer = re.search(r"answer-\w+>\n(.*)", text)
    quotes = [" ".join(answer[1].split()[:4])] if answer else []
    grounds = {"quotes": quotes, "reasoning": "It deals with what was asked."}
    luck = zlib.crc32(repr(quotes).encode())
    if "winner" in asked:
        return json.dumps(grounds | {"winner": ("first", "second", "tie")[luck % 3]})
    mark = grounds | {"score": (2, 3, 4, 4, 5, 5, 5, 5)[luck % 8], "confidence": 0.9 if luck % 7 else 0.4}
    return json.dumps(dict.fromkeys(asked, mark))


def completion(request):
    message = {"role": "assistant", "content": reply_to(request)}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }


def embeddings(request):
    vectors = ([byte - 128 for byte in random.Random(text).randbytes(384)] for text in request["input"])
    return {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = embeddings(request) if self.path.endswith("/embeddings") else completion(request)
        usage = {"prompt_tokens": 90, "completion_tokens": 20}
        body = json.dumps(reply | {"model": request["model"], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def scripted_model():
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
