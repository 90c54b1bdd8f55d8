"""GitHub's issue comments on loopback, paging and refusing as the real API does."""

import re
from itertools import count
from urllib.parse import parse_qs, urlsplit

from tests.support.servers import Response

BOT = "github-actions[bot]"
REPOSITORY = "acme/shop"
PULL_REQUEST = 7
WORKFLOW_TOKEN, FORK_TOKEN, PERSONAL_TOKEN = "ghs_workflow", "ghs_read_only", "ghp_personal"
_LOGINS = {WORKFLOW_TOKEN: BOT, FORK_TOKEN: BOT, PERSONAL_TOKEN: "release-account"}
_FORBIDDEN = Response({"message": "Resource not accessible by integration"}, 403)
_NOT_FOUND = Response({"message": "Not Found"}, 404)


class GitHub:
    """One pull request. Serve it with `Server(github.answer)`."""

    def __init__(self):
        self.comments = []
        self._ids = count(1)

    def add(self, login, body):
        self.comments.append({"id": next(self._ids), "user": {"login": login}, "body": body})
        return self.comments[-1]

    def by(self, login):
        return [comment for comment in self.comments if comment["user"]["login"] == login]

    def answer(self, request):
        method, headers, body = request.method, request.headers, request.body and request.json
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        url = urlsplit(request.path)
        if token not in _LOGINS:
            return Response({"message": "Bad credentials"}, 401)
        if url.path == "/user":
            return {"login": _LOGINS[token]} if token == PERSONAL_TOKEN else _FORBIDDEN
        if method != "GET" and token == FORK_TOKEN:
            return _FORBIDDEN
        if body and len(body["body"]) > 65_536:
            return Response({"message": "Body is too long (maximum is 65536 characters)"}, 422)
        if url.path == f"/repos/{REPOSITORY}/issues/{PULL_REQUEST}/comments":
            if method == "POST":
                return Response(self.add(_LOGINS[token], body["body"]), 201)
            return self._page(url, headers["Host"])
        named = re.fullmatch(rf"/repos/{REPOSITORY}/issues/comments/(\d+)", url.path)
        found = next((c for c in self.comments if named and c["id"] == int(named[1])), None)
        if found is None:
            return _NOT_FOUND
        if method == "DELETE":
            self.comments.remove(found)
            return Response(status=204)
        found.update(body or {})
        return found

    def _page(self, url, host):
        query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
        size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
        link = f'<http://{host}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
        more = {"Link": link} if page * size < len(self.comments) else {}
        return Response(self.comments[(page - 1) * size : page * size], headers=more)
