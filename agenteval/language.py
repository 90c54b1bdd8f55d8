"""Pages speak the viewer's language. The API speaks English, whatever its caller accepts."""

from django.conf import settings
from django.http import HttpRequest
from django.middleware.locale import LocaleMiddleware
from django.utils import translation


class LanguageMiddleware(LocaleMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        if request.path_info.startswith("/api"):
            translation.activate(settings.LANGUAGE_CODE)
        else:
            super().process_request(request)
