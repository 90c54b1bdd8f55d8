"""Passing an agent worker's message on to the target, and recording both sides."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.conf import settings

from evals.engine.checks import run_checks
from evals.engine.errors import AgentEvalError, Conflict
from evals.engine.keys import Environment, MissingKey, resolve_keys
from evals.engine.spec import Scenario
from evals.engine.transcript import SessionError, SessionResult, Turn
from evals.models import Evaluation, Session
from evals.services.dives import scenario_of, step_of
from evals.services.evaluations import fail_evaluation
from evals.services.locking import get_evaluation, locked
from evals.services.sealing import seal, stored_keys, unseal
from evals.services.transcripts import NewTurns, read_turns, record_turns
from evals.services.verdicts import finish_sessions, lose_sessions
from tasks.models import Cron, Relay
from tasks.services.agent_sessions import running_session, turn_in_flight
from tasks.services.crons import renew_cron
from tasks.services.leases import grace, lease_of
from tasks.services.scripts import next_message, same_words

Clock = Callable[[], datetime]


class TargetFailed(AgentEvalError):
    """The target gave no usable reply, which has ended the session."""

    code = "target_error"


@dataclass(frozen=True)
class Relayed:
    number: int  # from 1
    turn: Turn
    turns_left: int


def relay_message(
    *, evaluation_id: UUID, session_id: UUID, content: str | None, number: int | None, clock: Clock
) -> Relayed:
    """Deliver the session's next turn. A `number` that is recorded gets its stored reply."""
    evaluation = get_evaluation(evaluation_id)
    session = running_session(evaluation, session_id)
    renew_cron(cron_id=session.cron_id, kind=Cron.Kind.AGENT, at=clock())
    scenario, step = scenario_of(evaluation, session), step_of(session)
    turns = read_turns(session_id)
    if number is not None and number != len(turns) + 1:
        return Relayed(number, _recorded(turns, number, content), scenario.turn_cap - len(turns))
    text = next_message(scenario, turns, content, reword=bool(step and step.wording))
    key = _target_key(evaluation, clock())
    turn = _exchange(evaluation, session, scenario, turns, text, key, clock)
    return Relayed(len(turns) + 1, turn, scenario.turn_cap - len(turns) - 1)


def _recorded(turns: list[Turn], number: int, content: str | None) -> Turn:
    if number > len(turns):
        raise Conflict(f"Turn {number} cannot follow turn {len(turns)}.", code="turn_missing")
    if content is not None and not same_words(content, turns[number - 1].said):
        raise Conflict(f"Turn {number} was already sent, in other words.", code="turn_taken")
    return turns[number - 1]


def _target_key(evaluation: Evaluation, at: datetime) -> str | None:
    environment = Environment.allowing(settings.AGENTEVAL_ALLOW_ENV)
    try:
        keys = resolve_keys(
            {"target": evaluation.spec.target}, environment, stored_keys(evaluation)
        )
    except (MissingKey, Conflict) as error:
        fail_evaluation(evaluation_id=evaluation.pk, reason=str(error), at=at)
        raise Conflict(f"The evaluation has failed. {error}", code="evaluation_failed") from None
    return keys.get("target")


def _exchange(
    evaluation: Evaluation,
    session: Session,
    scenario: Scenario,
    turns: list[Turn],
    text: str,
    key: str | None,
    clock: Clock,
) -> Turn:
    # Imported late: they bring aiohttp, which most commands never need.
    from evals.engine.connectors import Conversation
    from tasks.services.delivery import deliver

    url = evaluation.spec.target.url
    sealed = _reserve(session, len(turns) + 1, clock())
    state = json.loads(unseal(sealed, url=url)) if sealed else {}
    conversation = Conversation(str(session.pk), scenario.inputs, turns, state)
    turn, error = deliver(
        evaluation=evaluation,
        key=key,
        conversation=conversation,
        text=text,
        keep_alive=lambda: _keep_alive(session, clock()),
        every=lease_of(Cron.Kind.AGENT) / 4,
    )
    sealed = seal(json.dumps(conversation.state), url=url) if conversation.state else ""
    _record(session, scenario, [*turns, turn], error, sealed, clock())
    if error:
        outcome = Session.objects.get(pk=session.pk).outcome
        raise TargetFailed(
            f"The target failed, so the session is over. {error.message}",
            details={"outcome": outcome},
        )
    return turn


def _reserve(session: Session, number: int, at: datetime) -> str:
    """Take the session's one turn in flight. Returns the connector's sealed state."""
    with locked(session.evaluation_id) as evaluation:
        running_session(evaluation, session.pk)
        relay, _ = Relay.objects.get_or_create(session=session)
        if relay.sending_until is None:
            if session.messages.filter(turn=number).exists():
                raise Conflict(f"Another call has just sent turn {number}.", code="turn_taken")
            relay.sending_until = at + lease_of(Cron.Kind.AGENT)
            relay.save()
            Session.objects.filter(pk=session.pk).update(stalls_at=at + grace())
            return relay.sealed_state
        if relay.sending_until > at:
            raise turn_in_flight()
        # The target may have heard a turn that the transcript lacks, so it cannot go on.
        lose_sessions(evaluation=evaluation, sessions=[session], reason="stalled", at=at)
        relay.delete()
    raise Conflict("The session is lost: its last turn was interrupted.", code="session_ended")


def _keep_alive(session: Session, at: datetime) -> None:
    """A worker that waits for us can send no heartbeat, and its session has not stalled."""
    renew_cron(cron_id=session.cron_id, kind=Cron.Kind.AGENT, at=at)
    with locked(session.evaluation_id):
        Relay.objects.filter(session=session).update(sending_until=at + lease_of(Cron.Kind.AGENT))
        Session.objects.filter(pk=session.pk).update(stalls_at=at + grace())


def _record(
    session: Session,
    scenario: Scenario,
    turns: list[Turn],
    error: SessionError | None,
    sealed_state: str,
    at: datetime,
) -> None:
    checked = run_checks(scenario.rules, turns, finished=False) if error else []
    renew_cron(cron_id=session.cron_id, kind=Cron.Kind.AGENT, at=at)
    with locked(session.evaluation_id) as evaluation:
        session = running_session(evaluation, session.pk)
        batch = [NewTurns(session, len(turns), turns[-1:])]
        record_turns(evaluation=evaluation, batch=batch, patience=grace(), at=at)
        relay = Relay.objects.filter(session=session)
        if error:
            ending = SessionResult(results=checked, ended="error", error=error)
            finish_sessions(evaluation=evaluation, endings=[(session, ending)], at=at)
            relay.delete()
        else:
            relay.update(sealed_state=sealed_state, sending_until=None)
