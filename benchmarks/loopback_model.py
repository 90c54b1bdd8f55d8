"""An OpenAI-compatible server for benchmarks, which plays the agent and the judge.

`/<milliseconds>/v1` answers after that long. `/calls` gives the number of completions so far, and
`/first` when each text of a user first arrived.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web

REPLY = "You can return unworn shoes within 30 days for a full refund."
RESULT = {"id": "c1", "reasoning": "GRADE: C", "status": "met", "turn": 1, "quote": "30 days"}


@contextmanager
def loopback_model() -> Iterator[str]:
    """Runs it in a process of its own, and yields its origin."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def fetch(url: str) -> Any:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return json.load(answer)


def main() -> None:
    calls = 0
    first: dict[str, float] = {}

    async def complete(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        body = await request.json()
        judging = body["model"] == "judge"
        if not judging:
            first.setdefault(body["messages"][0]["content"], time.time())
        await asyncio.sleep(int(request.match_info["delay"]) / 1000)
        text = json.dumps({"results": [RESULT]}) if judging else REPLY
        if judging and '"summary"' in json.dumps(body.get("response_format")):
            text = json.dumps({"summary": "Every session passed.", "recommendations": []})
        message = {"role": "assistant", "content": text}
        return web.json_response(
            {
                "id": "1",
                "object": "chat.completion",
                "created": 0,
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 40, "completion_tokens": 15, "total_tokens": 55},
            }
        )

    async def show(request: web.Request) -> web.Response:
        return web.json_response(calls if request.path == "/calls" else first)

    app = web.Application()
    app.add_routes([web.post("/{delay}/v1/chat/completions", complete)])
    app.add_routes([web.get("/calls", show), web.get("/first", show)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)


if __name__ == "__main__":
    main()
