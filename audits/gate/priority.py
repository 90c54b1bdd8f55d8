"""The words that cases and learnings use for a severity."""

import re

from evals.engine.severity import SEVERITIES, Severity
from evals.engine.text import folded

PRIORITIES: dict[str, Severity] = {
    **{name: name for name in SEVERITIES},
    "p3": "low",
    "p2": "medium",
    "p1": "high",
    "p0": "critical",
    "低": "low",
    "中": "medium",
    "高": "high",
    "严重": "critical",
    "紧急": "critical",
}


def priority_in(text: str) -> Severity | None:
    """The severity that a free-form field such as `High (blocks releases)` begins with."""
    word = re.search(r"[a-z0-9]+|严重|紧急|[低中高]", folded(text))
    return PRIORITIES.get(word[0]) if word else None
