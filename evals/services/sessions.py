"""Beginning sessions. This is the only place that creates one, and it keeps the slots hard."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.db.models import Max, QuerySet

from evals.engine.sharing import Shares, share_out
from evals.engine.state import State
from evals.models import Evaluation, Finding, Session, Slot


def shares_due(evaluation: Evaluation, state: State, *, limit: int) -> Shares:
    dive_went_last = False
    if state.concurrency == 1 and state.dives and state.slot_owed:
        last_kind = evaluation.sessions.order_by("created_at").values_list("kind", flat=True).last()
        dive_went_last = last_kind == Session.Kind.DEEP_DIVE
    return share_out(state, limit=limit, dive_went_last=dive_went_last)


def begin_sessions(
    *, evaluation: Evaluation, state: State, shares: Shares, cron_id: str, patience: timedelta
) -> list[Session]:
    """Begin as much of `shares` as the slot, the dives and the concurrency allow.

    The caller holds the evaluation's lock and has read `state` under it. A session that has no new
    turn for `patience` is lost.
    """
    common: dict[str, Any] = {
        "evaluation": evaluation,
        "cron_id": cron_id,
        "created_at": state.at,
        "stalls_at": state.at + patience,
    }
    sessions = []
    for dive in state.dives:
        if count := min(shares.dives.get(dive.finding_id, 0), dive.owed):
            finding = Finding.objects.get(pk=dive.finding_id)
            sessions += _dive_sessions(finding, dive.made, count, common)
    if state.slot and (count := min(shares.planned, state.slot_owed)):
        slot = Slot.objects.get(pk=state.slot.id)
        sessions += _planned_sessions(evaluation, slot, state.slot.made, count, common)
    del sessions[max(state.concurrency - state.running, 0) :]
    if sessions:
        Session.objects.bulk_create(sessions)
        evaluation.active_at = state.at
        evaluation.save(update_fields=["active_at"])
    return sessions


def _planned_sessions(
    evaluation: Evaluation, slot: Slot, made: int, count: int, common: dict[str, Any]
) -> list[Session]:
    scenarios = evaluation.spec.scenarios
    sessions = []
    for place, attempt in _free_places(evaluation, slot.sessions.all(), made, count):
        index = (slot.places_before + place) % len(scenarios)
        sessions.append(
            Session(
                kind=Session.Kind.PLANNED,
                slot=slot,
                place=place,
                attempt=attempt,
                scenario_index=index,
                scenario=scenarios[index].name,
                **common,
            )
        )
    return sessions


def _dive_sessions(
    finding: Finding, made: int, count: int, common: dict[str, Any]
) -> list[Session]:
    return [
        Session(
            kind=Session.Kind.DEEP_DIVE,
            finding=finding,
            place=place,
            attempt=attempt,
            scenario_index=finding.scenario_index,
            scenario=finding.scenario,
            **common,
        )
        for place, attempt in _free_places(
            common["evaluation"], finding.dive_sessions.all(), made, count
        )
    ]


def _free_places(
    evaluation: Evaluation, sessions: QuerySet[Session], made: int, count: int
) -> list[tuple[int, int]]:
    """`count` places, each with its attempt. Those that lost sessions freed come first."""
    lost = sessions.filter(evaluation=evaluation, status=Session.Status.LOST)  # by its index
    losses = Counter(lost.values_list("place", flat=True))
    if not losses:
        return [(place, 1) for place in range(made, made + count)]
    filled = sessions.filter(counted=True)
    refilled = set(filled.filter(attempt__gt=1).values_list("place", flat=True))
    freed = sorted(losses.keys() - refilled)
    fresh = sessions.aggregate(last=Max("place"))["last"] + 1
    places = [*freed, *range(fresh, fresh + count)][:count]
    return [(place, losses[place] + 1) for place in places]
