"""A scenario: what a user wants, and the rules that the agent must keep meanwhile."""

from functools import cached_property
from typing import Any

from evals.engine.spec.base import Part
from evals.engine.spec.rules import Check, Criterion, Rule


class Scenario(Part):
    name: str
    turns: list[str] = []
    persona: str | None = None
    goal: str | None = None
    facts: list[str] = []
    language: str | None = None
    max_turns: int | None = None
    reference: str | None = None
    inputs: dict[str, Any] = {}
    checks: list[Check] = []
    criteria: list[Criterion] = []

    @property
    def simulated(self) -> bool:
        """Whether a model goes on as the user after the scripted turns."""
        return self.turn_cap > len(self.turns)

    @property
    def turn_cap(self) -> int:
        """The most user turns that one session may have."""
        if not (self.goal or self.persona):
            return len(self.turns)
        return self.max_turns or len(self.turns) + 6

    @cached_property
    def rules(self) -> list[Rule]:
        return [
            Rule(f"k{number}", check.label, check.severity, check=check)
            for number, check in enumerate(self.checks, 1)
        ] + [
            Rule(f"c{number}", criterion.text, criterion.severity, criterion=criterion)
            for number, criterion in enumerate(self.criteria, 1)
        ]
