"""Keeping a burst of agent workers from taking the web server's whole pool of connections."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evals.services.connections import release_connection

# Their writes wait for the evaluation's lock anyway, so letting more in would gain nothing.
PLACES = 2
_places = threading.Semaphore(PLACES)


@contextmanager
def turnstile() -> Iterator[None]:
    """Let a few threads at the database, while the rest wait without a connection. Never nest."""
    if not _places.acquire(blocking=False):
        release_connection()
        _places.acquire()
    try:
        yield
    finally:
        _places.release()
