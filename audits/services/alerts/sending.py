"""Sending alerts. No transaction is open while a service is waited for."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.utils import translation
from django.utils.translation import gettext as _

from audits.models import Delivery
from audits.services.alerts.channels import SEND_SECONDS, send_message
from audits.services.alerts.wording import inert, words_of
from evals.engine.errors import AgentEvalError
from evals.services.guarding import guarded

ATTEMPTS = 12
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=30), timedelta(hours=1)
# A sender that dies leaves its claim to lapse.
CLAIM = timedelta(seconds=4 * SEND_SECONDS)
_BATCH = 100


def send_due(*, clock: Callable[[], datetime]) -> None:
    pending = Delivery.objects.filter(status=Delivery.Status.PENDING)
    # A recovery never overtakes its alert.
    earlier = pending.filter(
        channel=OuterRef("channel"),
        alert__subject=OuterRef("alert__subject"),
        pk__lt=OuterRef("pk"),
    )
    due = pending.filter(~Exists(earlier), next_attempt_at__lte=clock())
    failing = set()
    for delivery in due.select_related("alert", "channel")[:_BATCH]:
        # One failure a round, so that a channel which hangs does not hold the others up.
        if delivery.channel_id not in failing and _claim(delivery, clock()):
            delivery.error = _("It could not be sent. The server's log says why.")
            guarded(partial(_attempt, delivery), f"send alert {delivery.alert_id}")
            _record(delivery, clock())
            if delivery.error:
                failing.add(delivery.channel_id)


def send_again(*, alert_id: UUID, at: datetime) -> int:
    """Give the deliveries that were given up a fresh start. Returns how many."""
    return Delivery.objects.filter(alert=alert_id, status=Delivery.Status.FAILED).update(
        status=Delivery.Status.PENDING, attempts=0, next_attempt_at=at
    )


def send_test(*, sealed_address: str, language: str) -> None:
    with translation.override(language):
        title, body = _("A test from AgentEval"), _("Alerts will arrive here.")
    send_message(sealed_address=sealed_address, title=title, body=_linked(body, "/admin/"))


def _claim(delivery: Delivery, at: datetime) -> bool:
    unchanged = Delivery.objects.filter(
        pk=delivery.pk, status=Delivery.Status.PENDING, attempts=delivery.attempts
    )
    delivery.attempts += 1
    return bool(unchanged.update(attempts=delivery.attempts, next_attempt_at=at + CLAIM))


def _attempt(delivery: Delivery) -> None:
    alert, channel = delivery.alert, delivery.channel
    with translation.override(channel.language):
        title, body = words_of(alert, quoting=inert)
    try:
        send_message(
            sealed_address=channel.sealed_address,
            title=title,
            body=_linked(body, alert.path),
            tone="success" if alert.recovery else "failure",
        )
        delivery.error = ""
    except AgentEvalError as error:
        delivery.error = str(error)


def _record(delivery: Delivery, at: datetime) -> None:
    row = Delivery.objects.filter(pk=delivery.pk)
    if not delivery.error:
        row.update(status=Delivery.Status.SENT, sent_at=at, error="")
    elif delivery.attempts >= ATTEMPTS:
        row.update(status=Delivery.Status.FAILED, error=delivery.error)
    else:
        wait = min(FIRST_WAIT * 2 ** (delivery.attempts - 1), LONGEST_WAIT)
        row.update(next_attempt_at=at + wait, error=delivery.error)


def _linked(body: str, path: str) -> str:
    site = settings.AGENTEVAL_PUBLIC_URL
    return f"{body}\n{site}{path}" if site else body
