"""The client's address behind a reverse proxy."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]


def client_address(*, peer: str, forwarded_for: str, proxies: int) -> str:
    """Each proxy appends whom it heard from. Whatever stands before that, the client wrote."""
    hops = forwarded_for.split(",")
    with suppress(ValueError):
        if 0 < proxies <= len(hops) and not ip_address(peer).is_global:
            # Some load balancers add the port, which is new with each connection.
            hop = re.sub(r"^(?:\[(.+)\]|([0-9.]+))(?::[0-9]+)?$", r"\1\2", hops[-proxies].strip())
            return str(ip_address(hop))
    return peer


def forwarded_client(get_response: Handler) -> Handler:
    """Middleware that puts the client in `REMOTE_ADDR`, which the limit on logins counts by."""

    def handle(request: HttpRequest) -> HttpResponseBase:
        if forwarded_for := request.META.get("HTTP_X_FORWARDED_FOR"):
            request.META["REMOTE_ADDR"] = client_address(
                peer=request.META.get("REMOTE_ADDR", ""),
                forwarded_for=forwarded_for,
                proxies=settings.AGENTEVAL_PROXIES,
            )
        return get_response(request)

    return handle
