"""Waits and dates in HTTP headers."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def seconds_until(date: str, *, at: datetime) -> float | None:
    """0 for a date that has passed, None for text that is no date."""
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - at).total_seconds(), 0.0)


def asked_wait(headers: Mapping[str, str], *, at: datetime) -> float | None:
    """The seconds that a server wants to be left alone, if it says so."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return seconds_until(headers.get("retry-after", ""), at=at)
