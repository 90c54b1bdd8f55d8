"""Reading text files as people really save them, and writing new ones."""

import codecs
import os
from pathlib import Path

from evals.engine.errors import InvalidInput, LimitExceeded
from evals.engine.limits import MB

# UTF-32 first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` for every kind of line end."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InvalidInput(f"{str(path)!r}: cannot be the name of a file") from error
    if len(data) > limit:
        raise LimitExceeded(f"{path}: is larger than the limit of {limit / MB:g} MB")
    return decode_text(data).replace("\r\n", "\n").replace("\r", "\n")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32, GBK or Windows-1252, or UTF-8 with lines pasted from those."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    if unmarked := _unmarked_utf16(data):
        return data.decode(unmarked, "replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    if (text := _decoded(data, "utf-8")) is not None:
        return text
    lines = data.splitlines(keepends=True)
    as_utf8 = [_decoded(line, "utf-8") for line in lines]
    foreign = [line for line, text in zip(lines, as_utf8, strict=True) if text is None]
    legacy = "gb18030" if _is_chinese(b"".join(foreign)) else "cp1252"
    # A short GBK line can be valid UTF-8 by chance, so the majority decides what the file is.
    if len(foreign) > sum(1 for text in as_utf8 if text and not text.isascii()):
        return data.decode(legacy, "replace")
    return "".join(
        line.decode(legacy, "replace") if text is None else text
        for line, text in zip(lines, as_utf8, strict=True)
    )


def _unmarked_utf16(data: bytes) -> str | None:
    """Such a file gives itself away when it begins with ASCII: every other byte is zero."""
    even, odd = data[0:8:2], data[1:8:2]
    if len(data) >= 8 and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if len(data) >= 8 and all(odd) and not any(even) else None


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None


def _is_chinese(data: bytes) -> bool:
    """Accented Latin text often decodes as GBK too, but into rare characters."""
    wide = [char for char in data.decode("gb18030", "replace") if not char.isascii()]
    common = sum(1 for char in wide if char.encode("gb2312", "ignore"))
    return common * 2 > len(wide)


def write_new_file(path: Path, text: str) -> None:
    """Write UTF-8 text to a file that does not exist yet. Nothing is ever overwritten."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if os.path.lexists(path):
            raise InvalidInput(f"{path}: already exists; give another name") from error
        raise InvalidInput(f"{path}: cannot be written: {error.strerror}") from error
