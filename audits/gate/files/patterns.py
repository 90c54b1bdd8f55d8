"""One thing to look for in a file: literal text, or a regular expression."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from evals.engine.errors import InvalidInput
from evals.engine.limits import MB, REGEX_SECONDS

_METACHARACTER = re.compile(r"[\\.^$*+?()\[\]{}|]")


@dataclass(frozen=True)
class Pattern:
    """`source` is a regex, unless `plain`. A match stays within a line, unless it names `\\n`."""

    source: str
    plain: bool

    @classmethod
    def literal(cls, text: str, *, ignore_case: bool = False, word: bool = False) -> "Pattern":
        if not ignore_case and not word:
            return cls(text, plain=True)
        before, after = (r"\b" * bool(word and re.match(r"(?a)\w", e)) for e in (text[0], text[-1]))
        return cls.regex(before + _escaped(text) + after, ignore_case=ignore_case)

    @classmethod
    def regex(cls, source: str, *, ignore_case: bool = False, word: bool = False) -> "Pattern":
        """Raises InvalidInput for a regex that does not compile."""
        source = rf"\b(?:{source})\b" if word else source
        pattern = cls(f"(?mi){source}" if ignore_case else f"(?m){source}", plain=False)
        if _linear(pattern.source) is None:
            _backtracking(pattern.source)
        return pattern

    @property
    def for_set(self) -> str | None:
        """The pattern in RE2's syntax. None for lookaround and backreferences, which RE2 lacks."""
        if self.plain:
            return _escaped(self.source)
        return self.source if _linear(self.source) else None

    def find(self, content: bytes, start: int = 0) -> int:
        """An offset in the first line that matches, from the line at `start` on, or -1."""
        if self.plain:
            return content.find(self.source.encode(), start)
        if linear := _linear(self.source):
            found = linear.search(content, start)
            offset = int(found.start()) if found else -1
        else:
            offset = self._find_by_backtracking(content, start)
        # What follows the last line end is not a line.
        return -1 if offset == len(content) and content[-1:] in (b"", b"\n") else offset

    def _find_by_backtracking(self, content: bytes, start: int) -> int:
        from time import process_time

        compiled = _backtracking(self.source)
        allowed = REGEX_SECONDS * (1 + len(content) / MB)
        deadline = process_time() + allowed
        rest = content[start:]
        try:
            for piece in [rest] if _spans_lines(self.source) else rest.split(b"\n"):
                text = piece.decode()
                if found := compiled.search(text, timeout=max(deadline - process_time(), 1e-6)):
                    return start + len(text[: found.start()].encode())
                start += len(piece) + 1
        except TimeoutError as error:
            message = f"the regex took more than {allowed:.0f} s on one file"
            raise InvalidInput(message, code="regex_timeout") from error
        return -1


def regex_reading(text: str, *, ignore_case: bool = False, word: bool = False) -> Pattern | None:
    """The text as a regex, if that is a different and sensible way to read it.

    `eval(` does not compile, and `a || b` would match every line: both can only be meant literally.
    """
    if not _METACHARACTER.search(text):
        return None
    try:
        pattern = Pattern.regex(text, ignore_case=ignore_case, word=word)
    except InvalidInput:
        return None
    return None if pattern.find(b"\n") == 0 and pattern.find(b"\x01") == 0 else pattern


def re2_options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return options


def _escaped(text: str) -> str:
    return _METACHARACTER.sub(r"\\\g<0>", text)


def _spans_lines(source: str) -> bool:
    return "\n" in source or "(?s" in source or r"\n" in source


@cache
def _linear(source: str) -> Any:
    import re2

    options = re2_options()
    options.never_nl = not _spans_lines(source)
    try:
        return re2.compile(source.encode(), options)
    except re2.error:
        return None


@cache
def _backtracking(source: str) -> Any:
    import regex

    try:
        return regex.compile(source)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise InvalidInput(f"is not a valid regex: {getattr(error, 'msg', error)}") from error
