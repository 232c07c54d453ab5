"""Serve a script in place of a hosted model, behind the OpenAI Chat API on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from seatrial.core.base import Json

Move = str | tuple[str, dict[str, Json]]
"""An answer, or the name and arguments of a tool to call."""
Script = Callable[[list[Json]], Move]
"""A function that takes the messages so far and returns the model's next move."""


@contextmanager
def scripted_model(script: Script) -> Iterator[str]:
    """Serve `script`, and yield its base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(_completion(request, script)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _completion(request: Json, script: Script) -> Json:
    messages = request["messages"]
    move = script(messages)
    message: dict[str, Json] = {"role": "assistant", "content": move}
    if isinstance(move, tuple):
        function = {"name": move[0], "arguments": json.dumps(move[1])}
        message |= {
            "content": None,
            "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}],
        }
    stop = "tool_calls" if isinstance(move, tuple) else "stop"
    return {
        "object": "chat.completion",
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        # A script has no tokenizer, so a word stands for a token.
        "usage": {"prompt_tokens": len(str(messages).split()), "completion_tokens": len(str(move).split())},
    }
