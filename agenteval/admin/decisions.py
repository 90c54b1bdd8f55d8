"""The decision log of all evaluations."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from agenteval.admin import base
from agenteval.admin.cells import shorten
from agenteval.admin.filters import EvaluationFilter, WorkerFilter
from agenteval.admin.story import why
from tasks.models import DecisionLog


class AgreementFilter(admin.SimpleListFilter):
    title = _("agreement with the server")
    parameter_name = "agreement"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("disagreed", _("Disagreed")), ("agreed", _("Agreed"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(agrees=self.value() == "agreed") if self.value() else queryset


@admin.register(DecisionLog)
class DecisionLogAdmin(base.BigRecordAdmin):
    page_template = "admin/workers/decision.html"
    list_display = [
        "created_at",
        "who",
        base.badge_column("decision_type"),
        "reason_given",
        "server",
        base.link_column("evaluation"),
    ]
    list_select_related = ["evaluation"]
    list_filter = [AgreementFilter, "decision_type", EvaluationFilter, WorkerFilter]
    search_fields = ["reason", "cron_id", "evaluation__name"]

    @admin.display(description=_("worker"))
    def who(self, log: DecisionLog) -> str | None:
        return shorten(log.cron_id, 30) or None

    @admin.display(description=_("reason"))
    def reason_given(self, log: DecisionLog) -> str:
        return shorten(why(log), 90)

    @admin.display(description=_("server's decision"))
    def server(self, log: DecisionLog) -> object:
        return (
            _("The same")
            if log.agrees
            else base.badge("warn", log.get_server_decision_type_display())
        )

    def page_context(self, request: HttpRequest, record: DecisionLog) -> dict[str, Any]:
        return {"why": why(record)}
