"""A case that states no severity takes the priority of the learning that it came from."""

import re
from collections.abc import Sequence
from pathlib import Path

from audits.gate.cases.case import Case
from audits.gate.learnings.entries import LEARNINGS, load_entries
from evals.engine.severity import worst


def inherit_severities(root: Path, *, cases: Sequence[Case], warnings: list[str]) -> None:
    entries = [
        entry
        for entry in load_entries(root / LEARNINGS, warnings)
        # These only repeat the severity that a case had when it failed.
        if not entry.case
    ]
    for case in cases:
        cited = set(re.findall(r"[\w-]+", " ".join(case.sources).upper()))
        by_id = [entry for entry in entries if entry.id.upper() in cited]
        by_key = [e for e in entries if case.pattern_key and e.pattern_key == case.pattern_key]
        # One id may stand on different entries; then the pattern key says which is meant.
        for found in ([entry for entry in by_id if entry in by_key], by_id, by_key):
            case.severity = case.severity or worst(e.priority for e in found if e.priority)
