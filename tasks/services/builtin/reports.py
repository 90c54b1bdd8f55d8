"""Taking in the turns and results that a worker reports."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from evals.engine.patience import turn_seconds
from evals.models import Evaluation, Session
from evals.services.locking import locked_together
from evals.services.transcripts import NewTurns, record_turns
from evals.services.verdicts import finish_sessions, lose_sessions
from tasks.models import Cron
from tasks.services.leases import lease_of
from tasks.worker.protocol import SessionUpdate

Clock = Callable[[], datetime]


def patience_for(evaluation: Evaluation) -> timedelta:
    return lease_of(Cron.Kind.BUILTIN) + timedelta(seconds=turn_seconds(evaluation.spec))


def running_sessions(cron_id: str) -> dict[UUID, UUID]:
    """The evaluation of each session that the worker has running."""
    running = Session.objects.filter(status=Session.Status.RUNNING, cron_id=cron_id)
    return dict(running.values_list("pk", "evaluation_id"))


def accept_updates(
    *, cron_id: str, updates: Sequence[SessionUpdate], running: dict[UUID, UUID], clock: Clock
) -> set[UUID]:
    """Store the updates of sessions that still run. Returns the sessions that this ended."""
    given = {update.session_id: update for update in updates if update.session_id in running}
    with locked_together({running[session_id] for session_id in given}) as evaluations:
        # Read again under the locks: any of them may just have been lost or cancelled.
        sessions = Session.objects.filter(
            pk__in=given, status=Session.Status.RUNNING, cron_id=cron_id
        ).order_by("created_at", "place")
        pairs = defaultdict(list)
        for session in sessions:
            pairs[session.evaluation_id].append((session, given[session.pk]))
        for evaluation in evaluations:
            _accept(evaluation, pairs[evaluation.pk], clock())
    return {each.pk for each in sessions if given[each.pk].result or given[each.pk].abandoned}


def _accept(
    evaluation: Evaluation, pairs: Sequence[tuple[Session, SessionUpdate]], at: datetime
) -> None:
    batch = [NewTurns(s, update.first_turn, update.turns) for s, update in pairs if update.turns]
    record_turns(evaluation=evaluation, batch=batch, patience=patience_for(evaluation), at=at)
    endings = [(session, update.result) for session, update in pairs if update.result]
    finish_sessions(evaluation=evaluation, endings=endings, at=at)
    abandoned = [session for session, update in pairs if update.abandoned and not update.result]
    lose_sessions(evaluation=evaluation, sessions=abandoned, reason="abandoned", at=at)
