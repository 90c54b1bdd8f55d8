from django.db import connection


def release_connection() -> None:
    """Before a long wait: the web server has many more threads than its pool has connections."""
    if not connection.in_atomic_block:
        connection.close()
