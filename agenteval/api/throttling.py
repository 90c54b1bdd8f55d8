"""The rate limit on each API key. It is counted in memory, so by each web server for itself."""

import threading
import time
from collections.abc import Hashable
from typing import Any

from django.conf import settings
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from agenteval.models import ApiKey


class Buckets:
    """Token buckets that hold a whole minute's calls, since crons all wake on the minute."""

    def __init__(self) -> None:
        self._levels: dict[Hashable, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def take(self, name: Hashable, *, per_minute: int, now: float) -> float:
        """0 if the call may go ahead, else the seconds until one may. A refusal costs nothing."""
        with self._lock:
            left, then = self._levels.get(name, (per_minute, now))
            now = max(now, then)  # threads read the clock before they get the lock
            left = min(per_minute, left + (now - then) * per_minute / 60)
            if left < 1:
                return (1 - left) * 60 / per_minute
            self._levels[name] = (left - 1, now)
            return 0


_BUCKETS = Buckets()


class KeyThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        limit = settings.AGENTEVAL_RATE_LIMIT
        key = request.auth if isinstance(request.auth, ApiKey) else None
        # The only key that is not stored is the one of a supervisor's own worker.
        if not limit or (key and key._state.adding):
            return True
        if wait := _BUCKETS.take(key.pk if key else None, per_minute=limit, now=time.monotonic()):
            message = f"A key may make {limit} calls a minute (AGENTEVAL_RATE_LIMIT)."
            raise Throttled(wait, message, code="rate_limited")
        return True
