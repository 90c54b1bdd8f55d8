"""The deep dive: from a failed session to its shortest repro. See docs/deep-dives.md."""

from evals.engine.dive.repeats import Repeats, case_repeats
from evals.engine.dive.result import dive_result
from evals.engine.dive.scenarios import repro_scenario, scenario_for
from evals.engine.dive.shapes import DiveResult, Origin, Step, Tally, Trial
from evals.engine.dive.steps import next_steps

__all__ = [
    "DiveResult",
    "Origin",
    "Repeats",
    "Step",
    "Tally",
    "Trial",
    "case_repeats",
    "dive_result",
    "next_steps",
    "repro_scenario",
    "scenario_for",
]
