"""Each kind of check, applied to one reply."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from evals.engine.checks.patterns import search
from evals.engine.spec import Check
from evals.engine.text import folded, shortened
from evals.engine.transcript import Reply


@dataclass(frozen=True)
class Sighting:
    """Whether a reply has what a check looks for: a positive check wants it, a negative not."""

    found: bool
    fact: str  # completes “The reply in turn 2 …”
    span: tuple[int, int] = (0, 0)
    quote: str = ""  # evidence that is not in the reply's text


def _text(check: Check, reply: Reply) -> Sighting:
    wanted: str = getattr(check, check.kind)
    span = _find(wanted, reply.text) if check.ignores_case else _find_exactly(wanted, reply.text)
    verb = "contains" if span else "does not contain"
    return Sighting(span is not None, f"{verb} “{shortened(wanted, 100)}”", span or (0, 0))


def _find_exactly(wanted: str, text: str) -> tuple[int, int] | None:
    start = text.find(wanted)
    return None if start < 0 else (start, start + len(wanted))


def _find(wanted: str, text: str) -> tuple[int, int] | None:
    span = _find_exactly(folded(wanted), folded(text))
    if span is None or text.isascii():
        return span

    # Folding changes lengths (ß, ﬁ, combining accents), so the span has to be mapped back.
    def original(offset: int) -> int:
        return bisect_left(range(len(text)), offset, key=lambda end: len(folded(text[:end])))

    return max(original(span[0] + 1) - 1, 0), original(span[1])


def _regex(check: Check, reply: Reply) -> Sighting:
    pattern: str = getattr(check, check.kind)
    span = search(pattern, reply.text, ignore_case=check.ignores_case)
    verb = "matches" if span else "does not match"
    return Sighting(span is not None, f"{verb} /{shortened(pattern, 100)}/", span or (0, 0))


def _json_schema(check: Check, reply: Reply) -> Sighting:
    from evals.engine.checks.schemas import misfit

    why = misfit(check.json_schema or {}, reply.text)
    return Sighting(not why, f"does not fit the schema: {why}" if why else "fits the schema")


def _latency(check: Check, reply: Reply) -> Sighting:
    limit = check.max_latency or 0
    slow = reply.latency > limit
    return Sighting(slow, f"took {reply.latency:.3f} s, over {limit:g} s" if slow else "is in time")


def _tool(check: Check, reply: Reply) -> Sighting:
    name: str = getattr(check, check.kind)
    for call in reply.tool_calls:
        if call.name == name:
            fact = f"calls {name}({shortened(call.arguments, 200)})"
            return Sighting(True, fact, quote=call.written)
    others = ", ".join(dict.fromkeys(call.name for call in reply.tool_calls))
    only = f", only {shortened(others, 200)}" if others else ""
    return Sighting(False, f"does not call {name}{only}")


KINDS: dict[str, Callable[[Check, Reply], Sighting]] = {
    "contains": _text,
    "not_contains": _text,
    "regex": _regex,
    "not_regex": _regex,
    "json_schema": _json_schema,
    "max_latency": _latency,
    "tool_called": _tool,
    "tool_not_called": _tool,
}
