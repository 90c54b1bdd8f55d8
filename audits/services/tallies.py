"""What the database counts for a report. Only planned sessions that hold a place are counted."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet

from audits.statistics import percentiles
from evals.engine.text import shortened
from evals.models import Evaluation, Message, RuleResult, Session, Verdict

COMMONEST_MESSAGES = 3
MESSAGE_CHARACTERS = 500


class SessionCell(NamedTuple):
    slot_id: int
    scenario: int
    passed: int
    failed: int
    errored: int


class RuleCell(NamedTuple):
    slot_id: int
    scenario: int
    rule_id: str
    met: int
    violated: int
    unclear: int


def session_cells(evaluation: Evaluation) -> list[SessionCell]:
    sessions = evaluation.sessions.filter(kind=Session.Kind.PLANNED, counted=True)
    rows = sessions.values_list("slot_id", "scenario_index")
    return [SessionCell(*row) for row in _counted(rows, "outcome", ("pass", "fail", "error"))]


def rule_cells(evaluation: Evaluation) -> list[RuleCell]:
    rows = RuleResult.objects.filter(_planned(evaluation)).values_list(
        "session__slot_id", "session__scenario_index", "rule_id"
    )
    return [RuleCell(*row) for row in _counted(rows, "status", ("met", "violated", "unclear"))]


def side_counts(evaluation: Evaluation) -> dict[str, int]:
    """The sessions that a report shows beside the plan."""
    return evaluation.sessions.aggregate(
        deep_dive=Count("pk", filter=Q(kind=Session.Kind.DEEP_DIVE, counted=True)),
        lost=Count("pk", filter=Q(status=Session.Status.LOST)),
        overruled=Count("pk", filter=Q(kind=Session.Kind.PLANNED, overruled=True)),
    )


def latencies(evaluation: Evaluation) -> dict[int | None, dict[str, Any]]:
    """Percentiles of the complete replies, by slot id, and under None for all of them."""
    whole: dict[int | None, list[float]] = defaultdict(list)
    first: dict[int | None, list[float]] = defaultdict(list)
    replies = Message.objects.filter(_planned(evaluation), latency__isnull=False, complete=True)
    rows = replies.order_by().values_list("session__slot_id", "latency", "first_token")
    for slot_id, latency, first_token in rows.iterator(chunk_size=20_000):
        whole[slot_id].append(latency or 0.0)
        if first_token is not None:
            first[slot_id].append(first_token)
    for by_slot in (whole, first):
        if by_slot:
            by_slot[None] = [value for values in by_slot.values() for value in values]
    return {
        slot_id: _spread(values) | {"first_token": _spread(first[slot_id]) or None}
        for slot_id, values in whole.items()
    }


def errors_by_source(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Also the errors of sessions that count as failed, since a rule broke first."""
    verdicts = Verdict.objects.filter(_planned(evaluation)).exclude(error_source="")
    sources = verdicts.values_list("error_source").annotate(
        sessions=Count("*"), errored=Count("pk", filter=Q(session__outcome="error"))
    )
    return [
        {
            "source": source,
            "sessions": sessions,
            "errored": errored,
            "messages": _commonest(verdicts.filter(error_source=source)),
        }
        for source, sessions, errored in sources.order_by("-sessions", "error_source")
    ]


def _commonest(verdicts: QuerySet[Verdict]) -> list[dict[str, Any]]:
    rows = verdicts.values_list("error_message").annotate(sessions=Count("*"))
    return [
        {"message": shortened(message, MESSAGE_CHARACTERS), "sessions": sessions}
        for message, sessions in rows.order_by("-sessions", "error_message")[:COMMONEST_MESSAGES]
    ]


def _planned(evaluation: Evaluation) -> Q:
    return Q(
        session__evaluation=evaluation, session__kind=Session.Kind.PLANNED, session__counted=True
    )


def _counted(rows: QuerySet[Any, Any], field: str, values: tuple[str, ...]) -> QuerySet[Any, Any]:
    counts = {f"n_{value}": Count(field, filter=Q(**{field: value})) for value in values}
    counted: QuerySet[Any, Any] = rows.annotate(**counts).order_by()
    return counted


def _spread(values: list[float]) -> dict[str, Any]:
    if not values:
        return {}
    points = {f"p{percent}": round(at or 0.0, 4) for percent, at in percentiles(values).items()}
    return {"replies": len(values)} | points
