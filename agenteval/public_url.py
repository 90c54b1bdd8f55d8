"""Reading AGENTEVAL_PUBLIC_URL."""

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from evals.engine.errors import InvalidInput

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class PublicUrl:
    """Spelled as a browser spells it in `Host` and `Origin`."""

    scheme: str
    host: str
    authority: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"


def public_url(text: str) -> PublicUrl | None:
    if not text:
        return None
    with suppress(ValueError):
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna").decode()
        bare = not (url.path.strip("/") or url.query or url.fragment or "@" in url.netloc)
        if url.scheme in _DEFAULT_PORTS and bare and re.fullmatch(r"[a-z0-9:][a-z0-9.:-]*", host):
            host = f"[{host}]" if ":" in host else host
            port = "" if url.port in (None, _DEFAULT_PORTS[url.scheme]) else f":{url.port}"
            return PublicUrl(url.scheme, host, host + port)
    raise InvalidInput(
        "AGENTEVAL_PUBLIC_URL must look like https://evals.example.com: a scheme, a host and "
        "perhaps a port, with no path."
    )
