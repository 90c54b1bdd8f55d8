"""How every format words a rate, a slot, a time or a sum."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from evals.engine.spec.durations import duration_text
from evals.engine.text import printable, shortened

Data = Mapping[str, Any]

NOTHING = "–"
SOURCES = {"target": "target", "judge": "judge", "user": "simulated user", "worker": "worker"}


def line(text: str, limit: int = 200) -> str:
    """Other people's text, on one short line."""
    # Word by word, since wrapping can make any word the first of a line.
    return shortened(" ".join(map(printable, text.split())), limit)


def percent(share: float) -> str:
    """Never rounded to 0% or 100%: one failure in a thousand is not "100% passed"."""
    for digits in range(5):
        shown = round(share * 100, digits)
        if share in (0, 1) or 0 < shown < 100:
            break
    return f"{shown:.{digits}f}%"


def interval(rate: Data) -> str:
    return f"{percent(rate['low'])[:-1]}–{percent(rate['high'])}"


def rate_text(rate: Data | None) -> str:
    return f"{percent(rate['value'])} ({interval(rate)})" if rate else NOTHING


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 0.9995 else f"{value:.1f} s"


def money(amount: float | None) -> str:
    """In the unit of the spec's prices, which it does not name."""
    if amount is None:
        return NOTHING
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.6f}".rstrip("0").ljust(4, "0")


def clock(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%d %H:%M} UTC" if moment else ""


def offset(minutes: float) -> str:
    return duration_text(minutes * 60) if minutes else "0"


def span(slot: Data) -> str:
    """When a slot is open, counted from the evaluation's start."""
    if slot["end"] is None:
        return "until filled"
    return f"{offset(slot['start'])}–{offset(slot['end'])}"


def slot_name(slot: Data) -> str:
    return f"slot {slot['index'] + 1} ({span(slot)})"


def slot_list(indices: Sequence[int]) -> str:
    """`slot 2`, or `slots 1–3 and 7`, from ascending indices."""
    parts = []
    for _, run in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        numbers = [str(index + 1) for _, index in run]
        parts += [f"{numbers[0]}–{numbers[-1]}"] if len(numbers) > 2 else numbers
    return f"slot{'' if len(indices) == 1 else 's'} {listed(parts, most=8)}"


def listed(items: Sequence[str], *, most: int = 5) -> str:
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def tally(counts: Data) -> str:
    """Errors are always there, also when there are none."""
    shown = [f"{counts[name]:,} {name}" for name in ("passed", "failed", "errored")]
    rest = [name for name in ("missed", "running", "not_run") if counts.get(name)]
    return ", ".join(shown + [f"{counts[name]:,} {name.replace('_', ' ')}" for name in rest])


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
