from typing import Any

from django.db import models
from django.dispatch import receiver

from evals.models import Evaluation, Session
from evals.signals import evaluation_ended


class Relay(models.Model):
    """What the platform keeps between the turns that it passes on for an agent worker."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    # The connector's state, encrypted: it holds the target's cookies.
    sealed_state = models.TextField(blank=True, editable=False)
    # Set while a turn is with the target. If it passes, the process that sent the turn has died.
    sending_until = models.DateTimeField(null=True, editable=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.session_id)


@receiver(evaluation_ended)
def _forget_relays(evaluation: Evaluation, **_: Any) -> None:
    """A verdict deletes its own. Lost and cancelled sessions would keep their cookies for ever."""
    Relay.objects.filter(session__evaluation=evaluation).delete()
