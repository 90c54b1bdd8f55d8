"""Finding a model's answer among its reasoning, prose and code fences."""

import json
import re
from typing import Any

_TAGS = "think|thinking|thought|reasoning"
_OPENS = rf"<(?:{_TAGS})>|\[THINK\]|<\|channel\|>analysis"
_CLOSES = rf"</(?:{_TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>"
_MARKS = rf"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})"
_REASONING_MARK = re.compile(_MARKS, re.IGNORECASE)
_MARK_OR_OBJECT = re.compile(rf'{_MARKS}|\{{\s*"', re.IGNORECASE)
# Strings are matched whole, so that a comma inside one is never taken for a trailing comma.
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])', re.DOTALL)
# Each false start costs a pass over the text.
_MOST_FALSE_STARTS = 20
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings


def without_reasoning(text: str) -> str | None:
    """What a model said outside its reasoning. None if it never came out of it."""
    kept: list[str] = []
    position, inside = 0, False
    for mark in _REASONING_MARK.finditer(text):
        if mark["opens"] and not inside:
            kept.append(text[position : mark.start()])
        elif mark["closes"] and not inside:
            # Some chat templates write the opening tag themselves, so only the closing one shows.
            kept.clear()
        position, inside = mark.end(), bool(mark["opens"])
    if inside:
        return "".join(kept).strip() or None
    return "".join([*kept, text[position:]]).strip()


def whole_object(text: str) -> dict[str, Any] | None:
    """The text as one JSON object, if it is that and nothing else."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def objects_in(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects that follow any reasoning. A tag inside an object is data."""
    found: list[dict[str, Any]] = []
    position, inside, false_starts = 0, False, 0
    while mark := _MARK_OR_OBJECT.search(text, position):
        position = mark.end()
        if mark["opens"]:
            inside = True
        elif mark["closes"]:
            found.clear()
            inside, false_starts = False, 0
        elif not inside and false_starts < _MOST_FALSE_STARTS:
            if decoded := _object_at(text, mark.start()):
                found.append(decoded[0])
                position = decoded[1]
            else:
                false_starts += 1
    return found


def as_data(value: object) -> str:
    """JSON for a prompt. No text inside can end it, nor pass for a chat template's own token."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.replace("<|", "\\u003c|").replace("<｜", "\\u003c｜")


def object_schema(**properties: object) -> dict[str, Any]:
    """The JSON Schema of an object, in the form that strict structured output demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _object_at(text: str, start: int) -> tuple[dict[str, Any], int] | None:
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        mended = _STRING_OR_TRAILING_COMMA.sub(lambda found: found[1] or " ", text[start:])
    try:
        value, length = _DECODER.raw_decode(mended)
    except (ValueError, RecursionError):
        return None
    return value, start + length
