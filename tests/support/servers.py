"""Real HTTP servers on loopback, each on its own threads, for synchronous and asyncio tests.

with Server(lambda request: {"answer": request.json["question"]}) as server:
    ...  # call server.url
assert server.requests[0].path == "/"

with openai_server(lambda messages: "Hello") as server:
    ...  # server.url ends in /v1
"""

import json
import socket
import ssl
import threading
import time
from collections.abc import Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# Pieces of a body that are not sent but done. Either is also an answer by itself.
CUT = object()  # close the connection, without ending the body
STALL = object()  # send nothing more, until the client or the server goes away


@dataclass
class Request:
    method: str
    path: str
    headers: Message  # any letter case finds a header; None if it is absent
    body: bytes
    at: float  # time.time() on arrival

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is bytes, text, JSON data, or an iterator of pieces that are sent as they come."""

    body: object = b""
    status: int = 200
    headers: dict | Iterable[tuple[str, str]] = field(default_factory=dict)


def event_stream(events, *, headers=None):
    """Server-sent events. Data and text become `data:` lines; bytes, CUT and STALL go as is."""

    def pieces():
        for event in events:
            if isinstance(event, dict | list):
                event = json.dumps(event, ensure_ascii=False)
            yield f"data: {event}\n\n" if isinstance(event, str) else event

    return Response(pieces(), headers={"Content-Type": "text/event-stream", **(headers or {})})


def in_order(*answers):
    """A handler that gives these answers one after another, and then repeats the last."""
    waiting = list(answers)
    lock = threading.Lock()

    def handler(argument):
        with lock:
            answer = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return answer(argument) if callable(answer) else answer

    return handler


class Server:
    """Answers each request with `handler(request)`: a Response, or just its body.

    A handler that raises gives HTTP 500, and its error is raised again when the block ends.
    """

    def __init__(self, handler, *, path="", tls: ssl.SSLContext | None = None):
        self.handler = handler
        self.requests: list[Request] = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._errors = []
        self._connections = set()
        self._tls = tls
        self._listener = _Listener(("127.0.0.1", 0), _Connection)
        self._listener.owner = self
        self.port = self._listener.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = self.origin + path

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return self.handler(request)
        except Exception as error:
            self._errors.append(error)
            return Response(f"The test's handler raised {error!r}", status=500)
        finally:
            with self._lock:
                self._at_once -= 1


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024

    def finish_request(self, connection, address):
        with suppress(OSError):  # clients hang up at their limits, and refuse certificates
            if self.owner._tls:
                connection = self.owner._tls.wrap_socket(connection, server_side=True)
            self.owner._connections.add(connection)
            try:
                super().finish_request(connection, address)
            finally:
                self.owner._connections.discard(connection)
                if self.owner._tls:
                    connection.close()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.time())
        answer = self.server.owner._answer(request)
        if not self.hangs_up(answer):
            self.send(answer if isinstance(answer, Response) else Response(answer))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def hangs_up(self, piece):
        if piece is STALL:
            self.rfile.read(1)
        if piece is STALL or piece is CUT:
            self.close_connection = True
            return True
        return False

    def send(self, response):
        body, kind = response.body, "text/plain; charset=utf-8"
        if isinstance(body, dict | list):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        given = response.headers
        headers = list(given.items() if isinstance(given, dict) else given)
        if not any(name.lower() == "content-type" for name, _ in headers):
            headers.append(("Content-Type", kind))
        whole = isinstance(body, bytes)
        headers.append(("Content-Length", len(body)) if whole else ("Transfer-Encoding", "chunked"))
        self.send_response_only(response.status)
        for name, value in headers:
            self.send_header(name, str(value))
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for piece in body:
            if self.hangs_up(piece):
                return
            if data := piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")


USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def completion(content, *, finish_reason="stop", usage=USAGE, **message):
    """A chat completion's JSON. `message` may add `tool_calls` or `refusal`."""
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}


def chunk(content=None, *, finish_reason=None, **delta):
    """One event of a streamed chat completion."""
    delta = delta if content is None else {"content": content, **delta}
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def openai_server(reply, **options):
    """An OpenAI-compatible server made from `reply(messages)`, counting `USAGE` for each call.

    Text is wrapped as a completion, and streamed if the request asks for that. Anything else
    (a Response, a `completion(…)`, CUT, STALL) is sent as it is.
    """

    def handler(request):
        if request.path.partition("?")[0] != "/v1/chat/completions":
            return Response({"error": {"message": "No such route"}}, status=404)
        body = request.json
        text = reply(body["messages"])
        if text is not None and not isinstance(text, str):
            return text
        if not body.get("stream"):
            return completion(text)
        pieces = [chunk(text[start : start + 4]) for start in range(0, len(text or ""), 4)]
        events = [chunk("", role="assistant"), *pieces, chunk(finish_reason="stop")]
        if body.get("stream_options", {}).get("include_usage"):
            events.append({"choices": [], "usage": USAGE})
        return event_stream([*events, "[DONE]"])

    return Server(handler, path="/v1", **options)


@contextmanager
def refusing_url():
    """The URL of a loopback port that is held for the block, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
