"""Getting a report's text out whole: into a file, a stream or XML."""

import os
from pathlib import Path
from typing import TextIO

from evals.engine.errors import InvalidInput
from evals.engine.text import printable


def write_file(path: Path, text: str) -> None:
    """In place, since the path may be a device or a pipe."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be written: {error.strerror}") from error


def write_utf8(stream: TextIO, text: str) -> None:
    """YAML is UTF-8 whatever the locale says, and a reader that has left changes no result."""
    try:
        if hasattr(stream, "reconfigure") and not stream.isatty():
            stream.reconfigure(encoding="utf-8")
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "replace").decode(encoding))
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def xml_text(text: str) -> str:
    """XML 1.0 has no way to write control characters, or these two."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
