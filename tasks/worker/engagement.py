"""A worker's part in one evaluation: playing its sessions and writing its analysis."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any
from uuid import UUID

from evals.engine.asking import Tally
from evals.engine.keys import Environment, resolve_keys
from evals.engine.player import Player
from evals.engine.spec import Scenario, Spec
from evals.engine.spec.loading import parse_spec
from evals.engine.transcript import SessionError, SessionResult, Turn
from tasks.worker.api import EVALUATIONS, Api, ApiError
from tasks.worker.permits import Permits
from tasks.worker.protocol import Assignment, Briefing

logger = logging.getLogger(__name__)


class Engagement:
    def __init__(self, eval_id: UUID, spec: Spec, player: Player, ask: Callable[[], None]) -> None:
        self.eval_id = eval_id
        self.spec = spec
        self.permits = Permits(ask)
        self._player = player
        self._stack = AsyncExitStack()

    @classmethod
    async def prepare(
        cls,
        api: Api,
        eval_id: UUID,
        *,
        cron_id: str,
        environment: Environment,
        ask: Callable[[], None],
        patience: float,
    ) -> "Engagement":
        """Fetch the spec and find its keys. Raises InvalidInput if this worker cannot run it."""
        route = f"/api/builtin/evaluations/{eval_id}?cron_id={cron_id}"
        briefing = Briefing(**await api.call("GET", route, patience=patience))
        # A large spec takes seconds, which would count in the latency of running sessions.
        spec = await asyncio.to_thread(parse_spec, briefing.spec)
        keys = resolve_keys(spec.endpoints, environment, briefing.keys)
        engagement = cls(
            eval_id, spec, Player(target=spec.target, models=spec.models, keys=keys), ask
        )
        await engagement._stack.enter_async_context(engagement._player)
        return engagement

    async def close(self) -> None:
        await self._stack.aclose()

    async def play(self, assignment: Assignment, on_turn: Callable[[Turn], None]) -> SessionResult:
        try:
            return await self._player.play(
                Scenario.model_validate(assignment.scenario)
                if assignment.scenario
                else self.spec.scenario(assignment.scenario_index),
                session_id=str(assignment.session_id),
                on_turn=on_turn,
                permit=self.permits.wait if self.spec.target.request_interval else None,
                reword=assignment.reword,
            )
        except Exception as error:
            # One session's surprise must not end the others. Its message might hold a key.
            logger.exception("Session %s crashed", assignment.session_id)
            message = f"The worker crashed on this session ({type(error).__name__}). See its log."
            crash = SessionError(source="worker", message=message)
            return SessionResult(results=[], ended="error", error=crash)

    async def analyse(
        self, api: Api, *, cron_id: str, may_spend: bool, turn: asyncio.Semaphore
    ) -> None:
        """Complete the evaluation, with the judge model's summary where there is one.

        Each call has the server compute a report, and so waits for its `turn`.
        """
        route = f"{EVALUATIONS}/{self.eval_id}/report"
        body: dict[str, Any] = {"summary": "", "cron_id": cron_id}
        if self.spec.models.judge and may_spend:
            spent = Tally()
            async with turn:
                report = await api.get(route)
            if summary := await self._player.summarise(report, tally=spent):
                body |= {"summary": summary.summary, "recommendations": summary.recommendations}
            body["usage"] = spent.usage.model_dump()
        try:
            async with turn:
                await api.post(route, body)
        except ApiError as error:
            if error.status != 409:  # else it has been completed or cancelled meanwhile
                raise
