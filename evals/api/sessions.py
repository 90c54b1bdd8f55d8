"""Reading sessions."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from evals.api.lists import ListView, pages
from evals.api.serializers import SessionSerializer
from evals.engine.limits import SLOTS
from evals.models import Session


class SessionFilter(filters.FilterSet):  # type: ignore[misc]
    slot = filters.NumberFilter("slot__index", min_value=0, max_value=SLOTS, decimal_places=0)
    finding_id = filters.UUIDFilter()

    class Meta:
        model = Session
        fields = ["kind", "status", "outcome", "severity", "scenario", "cron_id"]


class SessionList(ListView):
    """`tasks` adds POST to this route."""

    scopes = {"GET": ("worker",)}
    queryset = Session.objects.select_related("slot", "verdict")
    serializer_class = SessionSerializer
    filterset_class = SessionFilter
    pagination_class = pages("sessions")

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return super().filter_queryset(queryset.filter(evaluation=self.evaluation()))

    @extend_schema(operation_id="list_sessions", responses=SessionSerializer(many=True))
    def get(self, request: Request, **_: Any) -> Response:
        """An evaluation's sessions, oldest first."""
        return self.list(request)
