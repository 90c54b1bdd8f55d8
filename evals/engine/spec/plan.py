"""The time plan."""

from dataclasses import dataclass
from typing import Literal

from evals.engine.spec.base import Part


@dataclass(frozen=True)
class PlannedSlot:
    """`[start, end)` in seconds from the evaluation's start. No end: open until it is filled."""

    start: float
    end: float | None
    sessions: int


class DeepDive(Part):
    sessions: int = 30
    findings: int = 5


class Plan(Part):
    sessions: int | None = None
    concurrency: int = 8
    pace: Literal["asap", "even"] = "asap"
    deep_dive: DeepDive | bool = True

    @property
    def dive(self) -> DeepDive | None:
        """The deep-dive budget, or None when dives are off."""
        if isinstance(self.deep_dive, DeepDive):
            return self.deep_dive
        return DeepDive() if self.deep_dive else None
