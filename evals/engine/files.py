"""Reading text files as people really save them."""

import codecs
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
    if len(data) > limit:
        raise LimitExceeded(f"{path}: is larger than the limit of {limit / MB:g} MB")
    return decode_text(data).replace("\r\n", "\n").replace("\r", "\n")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32, GBK or Windows-1252, or UTF-8 with lines pasted from those."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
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
