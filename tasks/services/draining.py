"""What staff can do to a worker. None of it touches a running session."""

from datetime import datetime

from django.db.models import QuerySet

from evals.engine.errors import NotFound
from evals.engine.text import storable
from tasks.models import Cron
from tasks.services.queue import release_tasks


def drain_cron(*, cron_id: str, at: datetime) -> None:
    """It may begin no more sessions, so its tasks go back to the queue for others."""
    _known(cron_id).update(draining=True)
    release_tasks(cron_id=cron_id, at=at)


def undrain_cron(*, cron_id: str) -> None:
    _known(cron_id).update(draining=False)


def release_cron(*, cron_id: str, at: datetime) -> int:
    """Put its tasks back in the queue, where it may claim them again. Returns how many."""
    _known(cron_id)
    return release_tasks(cron_id=cron_id, at=at)


def _known(cron_id: str) -> QuerySet[Cron]:
    cron = Cron.objects.filter(pk=storable(cron_id))
    if not cron.exists():
        raise NotFound(f"There is no worker with the id {cron_id!r}.")
    return cron
