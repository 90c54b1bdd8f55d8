"""Handing one evaluation's due sessions, and permits for its rate limit, to a worker."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from evals.engine.decision import decide_on_dive, decide_on_slot
from evals.engine.sharing import Shares
from evals.engine.state import State
from evals.models import Evaluation, Session
from evals.services.dives import scenario_of, step_of
from evals.services.locking import locked
from evals.services.permits import grant_permits
from evals.services.sessions import begin_sessions, shares_due
from evals.services.states import load_state
from tasks.services.builtin.reports import Clock, patience_for
from tasks.services.decisions import log_decision
from tasks.worker.protocol import Assignment

MOST_AT_ONCE = 500
_PERMIT_LEAD = timedelta(seconds=0.05)  # for the answer to reach the worker
_PERMIT_HORIZON = timedelta(seconds=1)


def permits_for(
    evaluation: Evaluation, wanted: int, *, at: datetime, before: datetime | None = None
) -> list[datetime]:
    latest = at + _PERMIT_HORIZON
    return grant_permits(
        evaluation=evaluation,
        wanted=wanted,
        earliest=at + _PERMIT_LEAD,
        latest=min(latest, before - 2 * _PERMIT_LEAD) if before else latest,
    )


def hand_out(
    *, evaluation_id: UUID, cron_id: str, limit: int, partners: Collection[str], clock: Clock
) -> tuple[list[Session], list[datetime]]:
    """Begin up to `limit` sessions and log why. Under a rate limit, each needs its first permit.

    `partners` are the other workers that hold tasks of this evaluation.
    """
    with locked(evaluation_id) as evaluation:
        state = load_state(evaluation, at=clock())
        limit = min(limit, MOST_AT_ONCE, _fair_limit(evaluation, state, cron_id, partners))
        shares = shares_due(evaluation, state, limit=limit)
        permits: list[datetime] = []
        if evaluation.spec.target.request_interval and (due := _count(shares)):
            ends_at = state.slot.ends_at if state.slot and shares.planned else None
            permits = permits_for(evaluation, due, at=clock(), before=ends_at)
            shares = shares_due(evaluation, state, limit=len(permits))
        sessions = begin_sessions(
            evaluation=evaluation,
            state=state,
            shares=shares,
            cron_id=cron_id,
            patience=patience_for(evaluation),
        )
        for finding_id, begun in Counter(session.finding_id for session in sessions).items():
            decision = (
                decide_on_dive(state, str(finding_id)) if finding_id else decide_on_slot(state)
            )
            decision.context["sessions_begun"] = begun
            log_decision(
                evaluation_id=evaluation_id, cron_id=cron_id, decision=decision, at=state.at
            )
    return sessions, permits


def _count(shares: Shares) -> int:
    return shares.planned + sum(shares.dives.values())


def _fair_limit(
    evaluation: Evaluation, state: State, cron_id: str, partners: Collection[str]
) -> int:
    """Leave one place for a partner that has fewer sessions, or it would never find one free."""
    room = state.concurrency - state.running
    if not partners:
        return room
    running = Counter(
        evaluation.sessions.filter(status=Session.Status.RUNNING).values_list("cron_id", flat=True)
    )
    fewest = min(running[partner] for partner in partners)
    return room - 1 if running[cron_id] + room > fewest + 1 else room


def assignment_of(session: Session, *, at: datetime) -> Assignment:
    assignment = Assignment(
        session_id=session.pk, eval_id=session.evaluation_id, scenario_index=session.scenario_index
    )
    if step := step_of(session):
        assignment.scenario = scenario_of(session.evaluation, session).dump()
        assignment.reword = step.wording
    elif session.slot and session.slot.ends_at:
        assignment.start_within = (session.slot.ends_at - at).total_seconds()
    return assignment
