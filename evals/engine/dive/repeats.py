"""How often a regression case must run to catch its fault."""

from evals.engine.dive.shapes import Tally
from evals.engine.transcript import Record

CATCH = 0.95
MOST_REPEATS = 20


class Repeats(Record):
    repeats: int
    chance: float  # that some run fails, were the fault as rare as the rate's lower bound
    capped: bool  # the cap kept `chance` under 95%


def case_repeats(rate: Tally, *, cap: int = MOST_REPEATS) -> Repeats:
    """The fewest runs that catch the fault 95% of the time at the rate's lower bound."""
    for repeats in range(1, cap + 1):
        if (chance := 1 - (1 - rate.low) ** repeats) >= CATCH:
            return Repeats(repeats=repeats, chance=chance, capped=False)
    return Repeats(repeats=cap, chance=1 - (1 - rate.low) ** cap, capped=True)
