"""The format of log lines, for the server and the worker alike."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime

from evals.engine.errors import InvalidInput
from evals.engine.text import printable

_SECRET_VARIABLES = ("AGENTEVAL_API_KEY", "AGENTEVAL_SECRET_KEY")
_SHORTEST_SECRET = 8  # hiding a shorter one would garble ordinary words
# One of our API keys, or the password in a URL.
_SECRET = re.compile(r"ae_[\w-]{43}|(://[^\s/:@]*:)[^\s/]+(?=@)")
_HIDDEN = "[hidden]"


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that text in a message cannot pass for a record.
        return printable(_without_secrets(super().format(record))).replace("\n", "\n    ")


class JsonFormatter(logging.Formatter):
    """One object a line, in ASCII. A record's extras are left out: Django's hold the request."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "role": os.environ.get("_AGENTEVAL_ROLE", "main"),
            "pid": record.process,
            "message": _without_secrets(record.getMessage()),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = _without_secrets(self.formatException(record.exc_info))
        return json.dumps(line)


def log_format() -> str:
    name = os.environ.get("AGENTEVAL_LOG_FORMAT", "").strip().lower() or "plain"
    if name not in ("plain", "json"):
        raise InvalidInput(f"AGENTEVAL_LOG_FORMAT must be plain or json, not {name!r}.")
    return name


def formatter(name: str | None = None) -> logging.Formatter:
    if (name or log_format()) == "json":
        return JsonFormatter()
    return PlainFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s")


def log_to_stderr() -> None:
    """Set a process's log up without Django. Warnings and a crash become records too."""
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    sys.excepthook = lambda *raised: logging.critical("The process crashed.", exc_info=raised)


def _without_secrets(text: str) -> str:
    """A last net. The keys of targets and models are hidden where they are used."""
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    return _SECRET.sub(lambda found: (found[1] or "") + _HIDDEN, text)
