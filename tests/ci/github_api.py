"""A stand-in for the part of GitHub's API that holds a pull request's comments and users' permissions."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

TOKEN = "job-token"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        comments, address = self.server.comments, urlsplit(self.path)
        path = address.path.removeprefix("/repos/shop/agent/issues/")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(403, {"message": "Resource not accessible by integration"})
        if found := re.fullmatch(r"/repos/shop/agent/collaborators/([^/]+)/permission", address.path):
            role = self.server.roles.get(found[1])
            if role in (None, "outage"):
                return self.reply(502 if role else 404, {"message": "Not Found"})
            permission = {"maintain": "write", "triage": "read"}.get(role, role)
            return self.reply(200, {"permission": permission, "role_name": role})
        if path.startswith("/repos/shop/agent/pulls/"):
            return self.on_diff(path.removeprefix("/repos/shop/agent/pulls/"))
        if (self.command, path) == ("GET", "7/comments"):
            size, page = (int(parse_qs(address.query)[name][0]) for name in ("per_page", "page"))
            return self.reply(200, comments[(page - 1) * size : page * size])
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if (self.command, path) == ("POST", "7/comments"):
            comments.append({"id": len(comments), "body": body, "user": {"type": "Bot"}})
            return self.reply(201, comments[-1])
        assert self.command == "PATCH"
        comment = comments[int(path.removeprefix("comments/"))]
        comment["body"] = body
        return self.reply(200, comment)

    def on_diff(self, path):
        """Review comments. GitHub answers 422 to one whose line is not part of the diff."""
        comments = self.server.on_lines
        if (self.command, path) == ("GET", "7/comments"):
            return self.reply(200, comments)
        if self.command == "DELETE":
            comments[:] = [each for each in comments if f"comments/{each['id']}" != path]
            self.send_response(204)
            return self.end_headers()
        assert (self.command, path) == ("POST", "7/comments")
        comment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (comment["path"], comment.get("side"), comment.get("line")) not in self.server.diff:
            return self.reply(422, {"message": "Validation Failed"})
        comments.append(comment | {"id": next(self.server.ids), "user": {"type": "Bot"}})
        return self.reply(201, comments[-1])

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def reply(self, status, data):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *_):
        pass


@contextmanager
def github_api():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.comments, server.roles = [], {}
        server.on_lines, server.diff, server.ids = [], set(), count()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
