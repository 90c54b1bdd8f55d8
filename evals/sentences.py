"""Our own English sentences, in the active language.

The engine and the gate know no language, and what they say is stored as they said it. So a
finished sentence is matched against the patterns of the `sentences` catalogue, such as
`Turn {0} has no complete reply.` A translation says what each of its gaps holds:

    {0}            other people's text, which is kept as it is
    {0:number}     a number
    {0:own}        another of our sentences, or the pattern does not apply
    {0:any}        perhaps another of our sentences
    {0:reasoning}  a rule's reasoning, which may be the judge's own
    {0:rule}       a rule's label, which may be a user's criterion
    {0:time}       a time in UTC, to be shown in the viewer's zone

What matches no pattern stays as it is. The result is plain text, to be escaped like any other.
"""

import gettext
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import product

from django.conf import settings
from django.utils.formats import localize
from django.utils.timezone import localtime
from django.utils.translation import get_language, to_locale

DOMAIN = "sentences"
GAP = re.compile(r"\{(\d+)(?::(number|own|any|reasoning|rule|time))?\}")

_LONGEST = 8000
_MOST_LINES = 24
_MOST_LOOKUPS = 16  # for one line, since a gap that fails sends the search on to other patterns
_MOST_SKIPS = 8
_NUMBER = re.compile(r"[\d,.]+")


@dataclass(frozen=True)
class _Pattern:
    pieces: list[str]  # the words before, between and after the gaps
    translation: str
    context: str

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """First a remark in brackets, which may follow any sentence. Then the most definite."""
        opens = bool(self.pieces[0])
        return (not opens and self.pieces[-1].endswith(")"), opens, sum(map(len, self.pieces)))

    def gaps_in(self, text: str) -> list[str] | None:
        """One pass from left to right, so that no text can make it slow."""
        if len(self.pieces) == 1:
            return [] if text == self.pieces[0] else None
        if not (text.startswith(self.pieces[0]) and text.endswith(self.pieces[-1])):
            return None
        start, end, gaps = len(self.pieces[0]), len(text) - len(self.pieces[-1]), []
        for piece in self.pieces[1:-1]:
            if (found := _find_unquoted(piece, text, start, end)) < 0:
                return None
            gaps.append(text[start:found])
            start = found + len(piece)
        return [*gaps, text[start:end]] if start <= end else None


def translated(sentence: object) -> str:
    """Give it only what AgentEval wrote, never a user's, an agent's or a judge's own text."""
    return _translated(str(sentence or ""), "")


def translated_reasoning(reasoning: str) -> str:
    """Only the sentences of checks and of a failed judging. A judge's own words are kept."""
    return _translated(reasoning, "reasoning")


def translated_rule(label: str) -> str:
    """Only the label of a check, such as `contains: 30 days`. A criterion is kept."""
    return _translated(label, "rule")


def _translated(text: str, context: str) -> str:
    patterns = _patterns(get_language() or settings.LANGUAGE_CODE)
    if not patterns or len(text) > _LONGEST:
        return text
    lines = text.split("\n", _MOST_LINES)
    said = [_Search(patterns).say(line, context) or line for line in lines]
    if said == lines and len(lines) > 1:  # the line break may be inside a gap
        return _Search(patterns).say(text, context) or text
    return "\n".join(said)


class _Search:
    def __init__(self, patterns: list[_Pattern]) -> None:
        self._patterns = patterns
        self._lookups = 0

    def say(self, text: str, context: str = "") -> str | None:
        self._lookups += 1
        for pattern in self._patterns if text and self._lookups <= _MOST_LOOKUPS else ():
            gaps = pattern.gaps_in(text) if context in ("", pattern.context) else None
            if gaps is not None and (said := self._filled(pattern.translation, gaps)):
                return said
        return None

    def _filled(self, translation: str, gaps: list[str]) -> str | None:
        values = {}
        for gap in GAP.finditer(translation):
            if (value := self._value(gaps[int(gap[1])], gap[2])) is None:
                return None
            values[gap[0]] = value
        return GAP.sub(lambda gap: values[gap[0]], translation)

    def _value(self, text: str, kind: str | None) -> str | None:
        if kind is None or not text:
            return text
        if kind == "number":
            return text if _NUMBER.fullmatch(text) else None
        if kind == "time":
            return _local_time(text)
        said = self.say(text, "" if kind in ("own", "any") else kind)
        return said if kind == "own" else said or text


def _local_time(text: str) -> str | None:
    try:
        return str(localize(localtime(datetime.fromisoformat(text).replace(tzinfo=UTC))))
    except (ValueError, OverflowError):
        return None


def _find_unquoted(piece: str, text: str, start: int, end: int) -> int:
    """What a sentence quotes is someone else's, even where it reads like our words."""
    found = text.find(piece, start, end)
    for _ in range(_MOST_SKIPS):
        before = text[start:found] if found >= 0 else ""
        if before.count("`") % 2 == 0 and before.count("“") <= before.count("”"):
            return found
        found = text.find(piece, found + 1, end)
    return -1


@cache
def _patterns(language: str) -> list[_Pattern]:
    folder = settings.LOCALE_PATHS[0]
    catalogue = gettext.translation(DOMAIN, folder, [to_locale(language)], fallback=True)
    patterns = []
    for key, translation in getattr(catalogue, "_catalog", {}).items():  # gettext cannot list them
        context, _, english = key.rpartition("\x04")
        if english and english != translation:
            for form in _forms(english):
                patterns.append(_Pattern(GAP.split(form)[::3], translation, context))
    return sorted(patterns, key=lambda pattern: pattern.rank, reverse=True)


def _forms(english: str) -> Iterator[str]:
    """`turn(s)` is `turn` and `turns`."""
    first, *rest = english.split("(s)")
    for endings in product(("", "s"), repeat=len(rest)):
        yield first + "".join(map(str.__add__, endings, rest))
