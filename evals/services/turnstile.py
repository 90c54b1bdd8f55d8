"""Keeping a burst of one kind of request from taking the whole web server."""

import threading

from evals.services.connections import release_connection


class Turnstile:
    """Lets a few threads at the database, while the rest wait without a connection. Never nest."""

    def __init__(self, places: int) -> None:
        self._places = threading.Semaphore(places)

    def __enter__(self) -> None:
        if not self._places.acquire(blocking=False):
            release_connection()
            self._places.acquire()

    def __exit__(self, *raised: object) -> None:
        self._places.release()


# Their writes wait for the evaluation's lock anyway, so letting more in would gain nothing.
agent_writes = Turnstile(2)
# A clock that is read inside begins when the server has time for its first slot.
starts = Turnstile(1)
