"""A target's rate limit, kept in the database so that it holds over all workers."""

from datetime import datetime, timedelta

from evals.models import Evaluation, Target
from evals.services.locking import bounded_transaction


@bounded_transaction()
def grant_permits(
    *, evaluation: Evaluation, wanted: int, earliest: datetime, latest: datetime
) -> list[datetime]:
    """Book up to `wanted` moments between the two times at which one request each may be sent."""
    interval = timedelta(seconds=evaluation.spec.target.request_interval)
    target = Target.objects.filter(pk=evaluation.target_id)
    booked = target.select_for_update(no_key=True).values_list("next_permit_at", flat=True).get()
    moment = max(booked or earliest, earliest)
    permits: list[datetime] = []
    while len(permits) < wanted and moment <= latest:
        permits.append(moment)
        moment += interval
    if permits:
        target.update(next_permit_at=moment)
    return permits
