"""Showing times in the viewer's zone, which the admin's script leaves in a cookie."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

COOKIE = "agenteval_zone"


def viewer_zone(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[..., object]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith("/admin/"):
            return get_response(request)
        with timezone.override(_zone(request.COOKIES.get(COOKIE, "UTC"))):
            return get_response(request)

    return middleware


def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
