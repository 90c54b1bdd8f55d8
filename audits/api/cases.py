"""The regression cases of an evaluation's findings."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from audits.services.cases import cases_of
from evals.api.base import ApiView


class EvaluationCases(ApiView):
    scopes = {"GET": ("ci",)}

    @extend_schema(operation_id="list_cases", responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, **_: Any) -> Response:
        """A case for each finding that counts, worst first, and why each other finding has none."""
        return Response(cases_of(self.evaluation()))
