"""The WSGI application."""

import io
import os
from collections.abc import Iterable
from typing import Any

from django.core.wsgi import get_wsgi_application

from evals.engine.limits import REQUEST_BYTES

os.environ["DJANGO_SETTINGS_MODULE"] = "agenteval.settings"
_django = get_wsgi_application()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    # Django reads a chunked body as an empty one.
    if environ.get("wsgi.input_terminated") and "HTTP_TRANSFER_ENCODING" in environ:
        body = environ["wsgi.input"].read(REQUEST_BYTES + 1)
        environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    return _django(environ, start_response)
