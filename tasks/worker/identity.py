"""What a worker says of itself. Apart, so that whoever starts one need not load all of it."""

import re
import secrets
import socket

CAPACITY = 256


def new_cron_id(prefix: str = "worker") -> str:
    """Unique to one process, so that a restarted worker is never taken for the one that died."""
    host = re.sub(r"[^A-Za-z0-9.-]", "", socket.gethostname())[:40]
    return f"{prefix}-{host}-{secrets.token_hex(3)}"
