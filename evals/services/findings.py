"""Gathering violations into findings."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Max

from evals.engine.severity import at_least, rank
from evals.models import Evaluation, Finding, RuleResult
from evals.services.dives import open_dive


def attach_findings(
    *, evaluation: Evaluation, violations: Sequence[RuleResult], at: datetime
) -> None:
    """Set `finding` on violations of planned sessions, which the caller then saves.

    A new high finding gets its deep dive. The caller holds the evaluation's lock.
    """
    if not violations:
        return
    scenarios = {violation.session.scenario_index for violation in violations}
    known = {
        (finding.scenario_index, finding.rule_id): finding
        for finding in evaluation.findings.filter(scenario_index__in=scenarios)
    }
    number = evaluation.findings.aggregate(last=Max("number"))["last"] or 0
    # Worst first, since only so many findings get a dive.
    for violation in sorted(violations, key=lambda each: -rank(each.severity)):
        key = (violation.session.scenario_index, violation.rule_id)
        if key not in known:
            number += 1
            known[key] = _create(evaluation, violation, number, at)
        violation.finding = known[key]


def _create(evaluation: Evaluation, violation: RuleResult, number: int, at: datetime) -> Finding:
    finding = Finding.objects.create(
        evaluation=evaluation,
        number=number,
        scenario_index=violation.session.scenario_index,
        scenario=violation.session.scenario,
        rule_id=violation.rule_id,
        rule=violation.rule,
        severity=violation.severity,
        first_session=violation.session,
        turn=violation.turn,
        quote=violation.quote,
        quote_verified=violation.quote_verified,
        created_at=at,
    )
    if at_least(finding.severity, "high"):
        open_dive(evaluation=evaluation, finding=finding)
    return finding
