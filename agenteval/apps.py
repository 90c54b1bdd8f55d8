from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class AgentEvalConfig(AppConfig):
    name = "agenteval"
    verbose_name = _("Platform")
