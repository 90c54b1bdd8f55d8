"""The built-in worker: one loop of `sync` calls, with conversations running beside it."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Literal
from uuid import UUID

from pydantic import ValidationError

from evals.engine.errors import InvalidInput
from evals.engine.keys import Environment
from evals.engine.text import shortened
from tasks.worker.api import Api, ApiError
from tasks.worker.engagement import Engagement
from tasks.worker.identity import CAPACITY
from tasks.worker.outbox import Held, Outbox
from tasks.worker.protocol import Assignment, HeldTask, SyncAnswer, SyncRequest

logger = logging.getLogger(__name__)

FAILURES_TO_GIVE_UP = 3
_POLL_SECONDS = 0.4
_GATHER_SECONDS = 0.1  # how long an ended session waits for others to share its call
_MOST_BACKOFF_SECONDS = 5.0
_STALE_ANSWER_SECONDS = 2.0

Mode = Literal["work", "rest", "leave"]


class Worker:
    def __init__(
        self,
        api: Api,
        *,
        cron_id: str,
        environment: Environment,
        capacity: int = CAPACITY,
        only: UUID | None = None,
    ) -> None:
        self.api, self.cron_id, self.only = api, cron_id, only
        self.environment, self.capacity = environment, capacity
        self.connected = asyncio.Event()
        self.failures = 0
        self._outbox = Outbox()
        self._engagements: dict[UUID, Engagement] = {}
        self._declined: dict[UUID, str] = {}
        self._analyses: dict[UUID, asyncio.Task[None]] = {}
        self._draining = False
        self._lease = 30.0
        self._fence: asyncio.TimerHandle | None = None
        self._wake = asyncio.Event()

    @property
    def _patience(self) -> float:
        """For a call that holds up the loop: a lost answer must not cost the lease."""
        return max(self._lease / 3, 5)

    def drain(self) -> None:
        """Take nothing new, finish what is running, and then end."""
        self._draining = True
        self._wake.set()

    async def run(self) -> None:
        """Until drained, cancelled, or its one evaluation has ended."""
        try:
            if self.only:
                await self._prepare(self.only)
            seconds = 0.0
            while not (self._draining and not self._outbox.held and not self._analyses):
                await self._pause(seconds)
                seconds = await self.step()
        finally:
            await self._leave()

    async def step(self) -> float:
        """One exchange with the server. Returns the most seconds until the next."""
        giving_up = self.failures >= FAILURES_TO_GIVE_UP
        try:
            answer = await self._sync("rest" if giving_up or self._draining else "work")
            for task in answer.tasks:
                await self._take_up(task)
            self._reap_analyses()
        except ApiError as error:
            return self._back_off(error)
        self.failures = 0
        self.connected.set()
        if giving_up:
            logger.warning("Reached the server again, and gave the tasks back.")
        due_in = _POLL_SECONDS if answer.next_in is None else answer.next_in - answer.took
        return min(_POLL_SECONDS, self._lease / 4, max(due_in, 0.05))

    def _back_off(self, error: ApiError) -> float:
        # A refused key or a wrong address does not mend itself.
        if error.status in (401, 403) or not (error.passing or self.connected.is_set()):
            raise error
        self.failures += 1
        if self.failures <= FAILURES_TO_GIVE_UP:
            logger.warning("API call %d in a row failed: %s", self.failures, error)
        return min(0.25 * 2.0 ** min(self.failures, 10), _MOST_BACKOFF_SECONDS, self._lease / 4)

    async def _pause(self, seconds: float) -> None:
        if self.failures:
            await asyncio.sleep(seconds)
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wake.wait(), seconds)

    def _sync_soon(self) -> None:
        if self._outbox.playing:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._wake.set)
        else:
            self._wake.set()

    async def _sync(self, mode: Mode, patience: float | None = None) -> SyncAnswer:
        self._wake = asyncio.Event()  # a new one, so that earlier timers wake nothing
        request = SyncRequest(
            cron_id=self.cron_id,
            only=self.only,
            mode=mode,
            capacity=self.capacity,
            holding=list(self._outbox.held),
            ready=list(self._engagements),
            declined=self._declined,
            permits={id_: n for id_, e in self._engagements.items() if (n := e.permits.wanted)},
            updates=self._outbox.batch(),
        )
        body = request.model_dump_json(exclude_defaults=True).encode()
        sent = time.monotonic()
        try:
            data = await self.api.call(
                "POST", "/api/builtin/sync", body, patience=patience or self._patience
            )
        except ApiError as error:
            # A 409 here: the server lacks turns that it had accepted, as after a restore.
            if error.status in (400, 409, 413) and self._outbox.refuse(request.updates):
                return await self._sync(mode, patience)
            raise
        try:
            answer = SyncAnswer.model_validate(data)
        except ValidationError:
            raise self.api.foreign() from None
        self._outbox.accept(request.updates)
        await self._follow(answer, sent)
        return answer

    async def _follow(self, answer: SyncAnswer, sent: float) -> None:
        self._lease = answer.lease_seconds
        self._renew_fence(sent + self._lease)
        for refusal in answer.refused:
            self._outbox.drop(refusal.session_id)
        began = time.monotonic() - answer.took
        if began - sent < _STALE_ANSWER_SECONDS:
            for eval_id, delays in answer.permits.items():
                self._engagements[eval_id].permits.grant(began + delay for delay in delays)
        for assignment in answer.sessions:
            held = self._outbox.held[assignment.session_id] = Held(assignment.eval_id)
            held.playing = asyncio.create_task(self._play(assignment, held, sent))
        for eval_id in answer.ended:
            await self._forget(eval_id)
            self._draining |= eval_id == self.only

    def _renew_fence(self, expiry: float) -> None:
        """Once the lease is over the server replaces these sessions, so they must not go on."""
        if self._fence:
            self._fence.cancel()
        loop = asyncio.get_running_loop()
        self._fence = loop.call_later(expiry - time.monotonic(), self._abandon_all)

    def _abandon_all(self) -> None:
        for held in self._outbox.held.values():
            held.abandon()

    async def _play(self, assignment: Assignment, held: Held, asked_at: float) -> None:
        engagement = self._engagements.get(assignment.eval_id)
        within = assignment.start_within
        if engagement is None or (within is not None and time.monotonic() - asked_at >= within):
            held.abandoned = True
        else:
            held.result = await engagement.play(assignment, held.turns.append)
        self._sync_soon()

    async def _take_up(self, task: HeldTask) -> None:
        if task.eval_id not in self._engagements and task.eval_id not in self._declined:
            await self._prepare(task.eval_id)
        engagement = self._engagements.get(task.eval_id)
        if engagement and task.kind == "analysis" and task.eval_id not in self._analyses:
            analysis = engagement.analyse(
                self.api, cron_id=self.cron_id, may_spend=not task.budget_spent
            )
            self._analyses[task.eval_id] = asyncio.create_task(analysis)
            self._analyses[task.eval_id].add_done_callback(lambda _: self._wake.set())

    def _reap_analyses(self) -> None:
        for eval_id in [eval_id for eval_id, task in self._analyses.items() if task.done()]:
            self._analyses.pop(eval_id).result()

    async def _prepare(self, eval_id: UUID) -> None:
        try:
            self._engagements[eval_id] = await Engagement.prepare(
                self.api,
                eval_id,
                cron_id=self.cron_id,
                environment=self.environment,
                ask=self._sync_soon,
                patience=self._patience,
            )
        except (InvalidInput, ApiError) as error:
            if isinstance(error, ApiError) and error.status not in (404, 409):
                raise
            if error.code not in ("not_held", "not_found"):  # else the task has just ended
                logger.warning("Cannot run evaluation %s: %s", eval_id, error)
                self._declined[eval_id] = shortened(str(error), 2000)
        self._wake.set()

    async def _forget(self, eval_id: UUID) -> None:
        self._declined.pop(eval_id, None)
        if analysis := self._analyses.pop(eval_id, None):
            analysis.cancel()
        if engagement := self._engagements.pop(eval_id, None):
            await engagement.close()

    async def _leave(self) -> None:
        """Hand in what there is, so that other workers need not wait for the lease to end."""
        # `run` stops its worker and then cancels. Those sessions end as cancelled, not as lost.
        cancelling = bool(self.only and self._outbox.playing)
        for held in self._outbox.held.values():
            held.stop(abandon=not cancelling)
        if self.connected.is_set():
            with suppress(ApiError):
                while self._outbox.batch():
                    await self._sync("rest", patience=5)
                if not cancelling:
                    await self._sync("leave", patience=5)
        for eval_id in list(self._engagements):
            await self._forget(eval_id)
