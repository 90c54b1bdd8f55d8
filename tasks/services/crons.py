"""Workers and their heartbeats."""

from datetime import datetime, timedelta

from django.db.models import QuerySet

from evals.engine.errors import Conflict
from tasks.models import Cron
from tasks.services.leases import lease_of
from tasks.services.queue import release_tasks


def available_crons(at: datetime) -> QuerySet[Cron]:
    """The live workers that take new work from the queue."""
    return Cron.objects.filter(lease_expires_at__gt=at, draining=False, shared=True)


def renew_cron(*, cron_id: str, kind: Cron.Kind, at: datetime, shared: bool = True) -> Cron:
    """Register a worker, or renew its lease and with it those of its tasks and sessions."""
    lease = lease_of(kind)
    cron, _ = Cron.objects.get_or_create(
        pk=cron_id,
        defaults={
            "kind": kind,
            "shared": shared,
            "first_seen_at": at,
            "last_seen_at": at,
            "lease_expires_at": at + lease,
        },
    )
    if cron.kind != kind:
        raise Conflict(f"{cron_id} is the id of another kind of worker.", code="cron_id_taken")
    if cron.lease_expires_at < at + lease:
        # A built-in worker calls several times a second. Renewing a little ahead saves most writes.
        ahead = lease / 10 if kind == Cron.Kind.BUILTIN else timedelta()
        cron.last_seen_at, cron.lease_expires_at = at, at + lease + ahead
        Cron.objects.filter(pk=cron_id, last_seen_at__lte=at).update(
            last_seen_at=at, lease_expires_at=cron.lease_expires_at
        )
    return cron


def record_heartbeat(*, cron_id: str, status: str, eval_id: str, at: datetime) -> Cron:
    """An agent worker's heartbeat. `idle` gives its tasks back; no status changes nothing."""
    cron = renew_cron(cron_id=cron_id, kind=Cron.Kind.AGENT, at=at)
    if status and (status, eval_id) != (cron.reported_status, cron.reported_eval_id):
        cron.reported_status, cron.reported_eval_id = status, eval_id
        # Not `save`, which raises if the cron has just been pruned.
        Cron.objects.filter(pk=cron_id).update(reported_status=status, reported_eval_id=eval_id)
    if status == "idle":
        release_tasks(cron_id=cron_id, at=at)
    return cron
