"""Watching an evaluation over the API until it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from rich.console import Console

from agenteval.running.progress import Progress
from tasks.worker.api import EVALUATIONS, Api, ApiError

_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 300.0


async def follow(
    api: Api,
    eval_id: str,
    console: Console,
    *,
    pause: Callable[[float], Awaitable[object]] = asyncio.sleep,
) -> dict[str, Any]:
    """Show its progress, and return its report. `pause` may return early when it knows more."""
    route = f"{EVALUATIONS}/{eval_id}"
    with Progress(console) as progress:
        while True:
            began = time.monotonic()
            evaluation = await _patiently(api, route)
            progress.show(evaluation)
            if evaluation["status"] != "executing":
                break
            # Counting a very large evaluation takes time that its worker needs more.
            await pause(min(max(_POLL_SECONDS, 10 * (time.monotonic() - began)), 5.0))
    return await _patiently(api, f"{route}/report")


async def _patiently(api: Api, route: str) -> dict[str, Any]:
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return dict(await api.get(route))
        except ApiError as error:
            if not error.passing or time.monotonic() > deadline:
                raise
        await asyncio.sleep(1)
