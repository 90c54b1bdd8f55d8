"""Completing an evaluation with its analysis."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from audits.models import Report
from evals.engine.decision import decide
from evals.engine.errors import Conflict
from evals.engine.transcript import Usage
from evals.models import Evaluation
from evals.services.budgets import spend
from evals.services.evaluations import end_evaluation
from evals.services.locking import locked
from evals.services.states import load_state


def submit_analysis(
    *,
    evaluation_id: UUID,
    summary: str,
    recommendations: Sequence[str],
    cron_id: str,
    usage: Usage,
    at: datetime,
) -> Evaluation:
    """Complete the evaluation, if its analysis is due. `usage` is what writing it cost."""
    with locked(evaluation_id) as evaluation:
        decision = decide(load_state(evaluation, at=at))
        if decision.decision_type != "start_analysis":
            raise Conflict(f"The analysis is not due. {decision.reason}", code="analysis_not_due")
        end_evaluation(evaluation=evaluation, status=Evaluation.Status.COMPLETED, at=at)
        spend(evaluation=evaluation, used=[("judge", usage)], at=at)
        Report.objects.filter(evaluation=evaluation).update(
            summary=summary, recommendations=list(recommendations), cron_id=cron_id
        )
        return evaluation


def open_report(*, evaluation: Evaluation, **_: Any) -> None:
    """Every evaluation that ends has a report. Its numbers are computed when first read."""
    Report.objects.get_or_create(evaluation=evaluation)
