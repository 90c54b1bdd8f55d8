"""Ids of the form PREFIX-YYYYMMDD-NNN."""

import re
from datetime import date


def next_id(prefix: str, day: date, taken: set[str]) -> str:
    """The id after the highest of that day. It is added to `taken`."""
    stem = f"{prefix}-{day:%Y%m%d}-"
    numbered = (re.fullmatch(rf"{stem}(\d{{1,9}})", name, re.IGNORECASE) for name in taken)
    new = f"{stem}{max((int(found[1]) for found in numbered if found), default=0) + 1:03}"
    taken.add(new)
    return new
