"""What a dive has shown so far."""

from collections.abc import Sequence

from evals.engine.dive.shapes import DiveResult, Origin, Tally, Trial


def dive_result(origin: Origin, trials: Sequence[Trial], *, budget: int) -> DiveResult:
    """Valid at any moment, also for a dive that was cut short."""
    tally = Tally.of([trial.status == "violated" for trial in trials if trial.status != "unclear"])
    return DiveResult(
        conclusion="unfinished" if tally.failed or not tally.tried else "not_reproduced",
        note=f"Failed in {tally.failed} of {tally.tried} replays.",
        reproduced=tally,
        repro_rate=tally,
        sessions=len(trials),
        errored=len(trials) - tally.tried,
    )
