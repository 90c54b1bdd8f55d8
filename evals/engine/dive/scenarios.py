"""The scenarios that a dive plays, and the one that it leaves behind."""

from collections.abc import Sequence
from typing import Any

from evals.engine.dive.shapes import DiveResult, Origin, Step
from evals.engine.spec import Scenario

GREETING = "Hello."


def scenario_for(origin: Origin, step: Step) -> Scenario:
    """The step's turns as a scripted scenario that stands alone, with the one rule."""
    return _scenario(origin, step.keep)


def repro_scenario(origin: Origin, result: DiveResult | None = None) -> Scenario:
    """The shortest conversation known to show the fault: the whole one, if no dive found less."""
    return _scenario(origin, result.kept if result and result.kept else range(len(origin.turns)))


def _scenario(origin: Origin, keep: Sequence[int]) -> Scenario:
    rule = origin.rule
    data: dict[str, Any] = {
        "name": origin.scenario.name,
        "turns": [origin.turns[index] for index in keep] or [GREETING],
    }
    if origin.scenario.inputs:
        data["inputs"] = origin.scenario.inputs
    if rule.check:
        check = rule.check.dump()
        if isinstance(rule.check.turn, int):
            check["turn"] = sum(index < rule.check.turn for index in keep)
        data["checks"] = [check]
    elif rule.criterion:
        data["criteria"] = [rule.criterion.dump()]
        if origin.scenario.reference:
            data["reference"] = origin.scenario.reference
        if origin.scenario.goal:  # the judge reads it; the cap keeps the simulated user out
            data |= {"goal": origin.scenario.goal, "max_turns": len(data["turns"])}
    return Scenario.model_validate(data)
