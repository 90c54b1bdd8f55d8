"""Whether a report can be had at once, and computing reports before anyone asks for them."""

from datetime import datetime
from functools import partial

from audits.models import Report
from audits.services.reports import SHAPE, report_of
from evals.models import Evaluation, Message, RuleResult
from evals.services.guarding import guarded

# A report reads every message and rule result. Up to so many of each, a page can wait for it.
QUICK_ROWS = 10_000
REPORTS_A_STEP = 20


def report_is_ready(evaluation: Evaluation) -> bool:
    """Whether `report_of` answers at once."""
    cached = Report.objects.filter(evaluation=evaluation, numbers__shape=SHAPE)
    return cached.exists() or _small(evaluation)


def comparison_is_ready(a: Evaluation, b: Evaluation) -> bool:
    """Whether `compare` answers at once. Where the rules differ, it counts the sessions anew."""
    old, new = ((spec.scenarios, spec.checks, spec.criteria) for spec in (a.spec, b.spec))
    return all(map(report_is_ready if old == new else _small, (a, b)))


def compute_reports_ahead(*, at: datetime) -> None:
    """Of the evaluations that have ended, or been reviewed since, the latest first."""
    waiting = Report.objects.filter(numbers__isnull=True)
    latest = Evaluation.objects.filter(pk__in=waiting.values("evaluation")).order_by("-ended_at")
    for evaluation in latest[:REPORTS_A_STEP]:
        if not guarded(partial(report_of, evaluation, at=at), f"compute report {evaluation.pk}"):
            # It would fail at every step. Empty numbers are left for a reader to try again.
            waiting.filter(evaluation=evaluation).update(numbers={})


def _small(evaluation: Evaluation) -> bool:
    return not any(
        table.objects.filter(session__evaluation=evaluation).order_by()[QUICK_ROWS:].exists()
        for table in (Message, RuleResult)
    )
