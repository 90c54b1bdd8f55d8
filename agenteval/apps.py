from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class AgentEvalConfig(AppConfig):
    name = "agenteval"
    verbose_name = _("Platform")

    def ready(self) -> None:
        post_migrate.connect(_sync_roles, sender=self)


def _sync_roles(**signal: Any) -> None:
    from agenteval.services.roles import sync_roles

    sync_roles(**signal)
