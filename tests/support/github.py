"""GitHub's issue comments on loopback, paging and refusing as the real API does."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

BOT = "github-actions[bot]"
REPOSITORY = "acme/shop"
PULL_REQUEST = 7
WORKFLOW_TOKEN, FORK_TOKEN, PERSONAL_TOKEN = "ghs_workflow", "ghs_read_only", "ghp_personal"
_LOGINS = {WORKFLOW_TOKEN: BOT, FORK_TOKEN: BOT, PERSONAL_TOKEN: "release-account"}
_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}, {}
_NOT_FOUND = 404, {"message": "Not Found"}, {}


@contextmanager
def json_server(answer):
    """Serves `answer(method, path, headers, body) -> (status, body, headers)`. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, headers = answer(
                self.command, self.path, self.headers, json.loads(sent or "null")
            )
            data = b"" if body is None else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = do_DELETE = reply

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class GitHub:
    """One pull request. Pass `answer` to `json_server`."""

    def __init__(self):
        self.comments = []
        self._ids = count(1)

    def add(self, login, body):
        self.comments.append({"id": next(self._ids), "user": {"login": login}, "body": body})
        return self.comments[-1]

    def by(self, login):
        return [comment for comment in self.comments if comment["user"]["login"] == login]

    def answer(self, method, target, headers, body):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        url = urlsplit(target)
        if token not in _LOGINS:
            return 401, {"message": "Bad credentials"}, {}
        if url.path == "/user":
            return (200, {"login": _LOGINS[token]}, {}) if token == PERSONAL_TOKEN else _FORBIDDEN
        if method != "GET" and token == FORK_TOKEN:
            return _FORBIDDEN
        if body and len(body["body"]) > 65_536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}, {}
        if url.path == f"/repos/{REPOSITORY}/issues/{PULL_REQUEST}/comments":
            if method == "POST":
                return 201, self.add(_LOGINS[token], body["body"]), {}
            return self._page(url, headers["Host"])
        named = re.fullmatch(rf"/repos/{REPOSITORY}/issues/comments/(\d+)", url.path)
        found = next((c for c in self.comments if named and c["id"] == int(named[1])), None)
        if found is None:
            return _NOT_FOUND
        if method == "DELETE":
            self.comments.remove(found)
            return 204, None, {}
        found.update(body or {})
        return 200, found, {}

    def _page(self, url, host):
        query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
        size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
        link = f'<http://{host}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
        more = {"Link": link} if page * size < len(self.comments) else {}
        return 200, self.comments[(page - 1) * size : page * size], more
