"""Creating or resuming an evaluation, and carrying it to its report."""

import asyncio
import signal
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from rich.console import Console

from agenteval.running.following import follow
from agenteval.running.own_worker import OwnWorker
from agenteval.runtime.local_api import local_api, reconciling
from agenteval.services.database import ensure_database
from evals.engine.spec import Spec
from tasks.worker.api import EVALUATIONS, Api, ApiError, key_from_environment


@dataclass(frozen=True)
class Ending:
    report: dict[str, Any]
    interrupted: bool = False


def carry_out(
    *, spec: Spec | None, resume: UUID | None, server: str | None, console: Console
) -> Ending:
    """Without a `server`, this process serves the API itself, from the local database."""
    with ExitStack() as stack:
        worker = OwnWorker(spec=spec, trusted_server=server is None)
        stack.callback(worker.stop)
        if server:
            url, key = server, key_from_environment()
        else:
            ensure_database()
            url, key = stack.enter_context(local_api())
            stack.callback(worker.stop)  # while the API is still up

        async def carry() -> Ending:
            async with Api(url, key, timeout=300) as api:
                if spec and not resume:
                    evaluation = await api.post(EVALUATIONS, spec.dump())
                else:
                    evaluation = await api.get(f"{EVALUATIONS}/{resume}")
                if not server:
                    stack.enter_context(reconciling(UUID(evaluation["id"])))
                return await _to_the_end(api, key, evaluation, worker, console)

        # A CI system that cancels a job sends SIGTERM.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return asyncio.run(carry())


async def _to_the_end(
    api: Api, key: str, evaluation: dict[str, Any], worker: OwnWorker, console: Console
) -> Ending:
    eval_id = evaluation["id"]
    route = f"{EVALUATIONS}/{eval_id}"
    own = evaluation["runner"] != "agent" and evaluation["status"] in ("draft", "executing")
    console.print(f"Evaluation {eval_id}", highlight=False)
    if evaluation["runner"] == "agent":
        console.print("Agent workers carry it out, through `agenteval serve` on its database.")
    try:
        if own:
            await worker.attach(api, key, eval_id)
        if evaluation["status"] == "draft":
            await api.post(f"{route}/start")
        pause = worker.pause if own else asyncio.sleep
        return Ending(await follow(api, eval_id, console, pause=pause))
    except asyncio.CancelledError:  # which is what asyncio makes of Ctrl-C
        await asyncio.to_thread(worker.stop)
        with suppress(ApiError):  # it may just have ended
            await api.post(f"{route}/cancel")
        return Ending(await api.get(f"{route}/report"), interrupted=True)
