"""Filtered lists, in pages: `{"<name>": [...], "next": url or null}`."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db import DataError
from django_filters import IsoDateTimeFilter
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response

from evals.api.base import ApiView
from evals.engine.errors import InvalidInput


class Pages(CursorPagination):
    page_size = 500
    max_page_size = 1000
    page_size_query_param = "limit"
    name: ClassVar[str]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({self.name: data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "required": [self.name, "next"],
            "properties": {self.name: schema, "next": {"type": ["string", "null"]}},
        }


def pages(name: str, *, newest_first: bool = False) -> type[Pages]:
    ordering = ("-created_at", "-id") if newest_first else ("created_at", "id")
    return type("Pages", (Pages,), {"name": name, "ordering": ordering})


class MomentFilter(IsoDateTimeFilter):  # type: ignore[misc]
    def filter(self, rows: Any, moment: datetime | None) -> Any:
        """In UTC, since PostgreSQL refuses an offset of 16 hours or more."""
        try:
            return super().filter(rows, moment and moment.astimezone(UTC))
        except OverflowError:
            raise InvalidInput("A time must be within the years 1 to 9999, in UTC.") from None


class ListView(ApiView):
    def list(self, request: Request) -> Response:
        rows = self.filter_queryset(self.get_queryset())
        try:
            page = self.paginate_queryset(rows)
        except (NotFound, ValidationError, DataError):
            raise InvalidInput("The cursor is not one that this list gave out.") from None
        except OverflowError:
            raise InvalidInput("A filter or the cursor is out of range.") from None
        return self.get_paginated_response(self.get_serializer(page, many=True).data)
