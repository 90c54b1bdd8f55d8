"""Which certificate authorities are trusted: the system's, and those that variables name."""

import os
import ssl
from functools import lru_cache

from evals.engine.network.errors import CallError

CA_VARIABLES = ("AGENTEVAL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def tls_context() -> ssl.SSLContext:
    return _trusting(tuple((name, path) for name in CA_VARIABLES if (path := os.getenv(name))))


@lru_cache(maxsize=8)  # loading the system's certificates takes tens of milliseconds
def _trusting(bundles: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    for name, path in bundles:
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            raise CallError(
                f"{name} names {path}, which cannot be used: {cause or error.strerror}"
            ) from None
    return context
