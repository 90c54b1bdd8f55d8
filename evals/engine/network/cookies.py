"""One conversation's cookies, as plain JSON that can be stored between turns.

They are kept by origin. A conversation talks to one endpoint, so paths and domains add nothing.
"""

import re
from collections.abc import Iterable
from datetime import datetime

from evals.engine.network.dates import seconds_until

Cookies = dict[str, dict[str, str]]

_MOST_COOKIES = 50


def keep_cookies(jar: Cookies, origin: str, headers: Iterable[str], *, at: datetime) -> None:
    """Apply a response's `Set-Cookie` headers. Values go back exactly as they came."""
    kept = jar.setdefault(origin, {})
    for header in headers:
        pair, *attributes = header.split(";")
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and pair.isprintable()):
            continue
        kept.pop(name, None)
        if not _is_expired(attributes, at):
            kept[name] = value
    for name in list(kept)[:-_MOST_COOKIES]:
        del kept[name]
    if not kept:
        del jar[origin]


def cookie_header(jar: Cookies, origin: str, *, given: str = "") -> str:
    """The `Cookie` header. What the server has set replaces a cookie `given` in the spec."""
    kept = jar.get(origin, {})
    pairs = [pair.strip() for pair in given.split(";") if pair.strip()]
    unchanged = [pair for pair in pairs if pair.partition("=")[0] not in kept]
    return "; ".join(unchanged + [f"{name}={value}" for name, value in kept.items()])


def _is_expired(attributes: list[str], at: datetime) -> bool:
    parts = (attribute.partition("=") for attribute in attributes)
    values = {name.strip().lower(): value.strip() for name, _, value in parts}
    if "max-age" in values:
        return re.fullmatch(r"0+|-\d+", values["max-age"]) is not None
    return seconds_until(values.get("expires", ""), at=at) == 0
