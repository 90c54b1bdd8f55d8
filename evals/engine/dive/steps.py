"""Which sessions a dive runs next."""

from collections.abc import Sequence

from evals.engine.dive.shapes import Origin, Step, Trial

REPLAYS = 5


def next_steps(origin: Origin, trials: Sequence[Trial], *, budget: int) -> list[Step]:
    """The next round, whose steps may run at once. Empty: the dive is over."""
    whole = Step(purpose="reproduce", keep=list(range(len(origin.turns))))
    return [whole] * (min(REPLAYS, budget) - len(trials))
