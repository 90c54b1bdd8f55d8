"""Serving the admin's styles and scripts."""

from collections.abc import Callable
from functools import cached_property

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]


class StaticFilesMiddleware:
    """WhiteNoise, set up on first use: it lists every file, which `run` should not wait for."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    @cached_property
    def whitenoise(self) -> Handler:
        from whitenoise.middleware import WhiteNoiseMiddleware

        handler: Handler = WhiteNoiseMiddleware(self.get_response)
        return handler

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        static = request.path_info.startswith(settings.STATIC_URL)
        return self.whitenoise(request) if static else self.get_response(request)
