from django.db import models

from evals.models import Session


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
