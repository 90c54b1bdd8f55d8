"""The format of log lines, for the server and the worker alike."""

import logging

from evals.engine.text import printable


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that text in a message cannot pass for a record.
        return printable(super().format(record)).replace("\n", "\n    ")


def formatter() -> logging.Formatter:
    return PlainFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
