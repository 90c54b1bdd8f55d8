"""Which conversations a search should try next: Bayesian group testing."""

from collections import Counter
from math import prod

from evals.engine.dive.search import CITED_IS_SPARE, Search, Turns, chance_of_misses

Odds = dict[int, float]  # for each turn, that it is needed

CAUSES = 1.5  # how many turns a fault is expected to need, beside the one at which it shows
# What is left of the odds of a turn that some hit did without. It is not 0, since a fault may have
# two separate causes and a judge may name the wrong turn.
CLEARED = 0.01
# A trial drops as much as leaves it this chance of keeping every cause.
KEEP_ALL = 0.42
SETTLED = 50.0  # odds at which a turn is not worth another trial of the round
SWEEPS = 3


def next_conversations(search: Search, *, width: int, sure: float) -> list[Turns]:
    """Up to `width` conversations to try at once, all shorter than the best so far."""
    odds = _beliefs(search)
    if min(odds.values()) > 1:
        return _verify(search, width, sure)
    chosen: list[Turns] = []
    kept, rate = search.best, search.rate
    while len(chosen) < width and odds and len(kept) > 1 and min(odds.values()) < SETTLED:
        drop, intact = _likely_spare(odds, most=len(kept) - 1)
        chosen.append(kept - drop)
        # The rest of the round is laid out as if this trial had its likelier outcome.
        if intact * rate > 0.8:
            kept -= drop
            odds = {turn: value for turn, value in odds.items() if turn not in drop}
        else:
            _learn_from_miss(odds, dict.fromkeys(drop, 1.0), max(1 - rate, CLEARED))
    return chosen


def _verify(search: Search, width: int, sure: float) -> list[Turns]:
    """Leave out single turns: each once, then those in most doubt, until misses would settle it."""
    turns = [turn for turn in search.free if turn not in search.blocked]
    planned = Counter([turn for turn in search.untried if turn not in search.blocked][:width])

    def doubt(turn: int) -> float:
        return sum(
            weight * search.doubt(turn, rate, planned[turn])
            for rate, weight in search.rates.items()
        )

    doubts = {turn: doubt(turn) for turn in turns}
    while not planned or (planned.total() < width and sum(doubts.values()) > 1 - sure):
        turn = max(doubts, key=doubts.__getitem__)
        planned[turn] += 1
        doubts[turn] = doubt(turn)
    return [search.best - {turn} for turn in planned.elements()]


def _likely_spare(odds: Odds, *, most: int) -> tuple[Turns, float]:
    """The turns to drop together, and the chance that no cause is among them."""
    drop: list[int] = []
    intact = 1.0
    for turn in sorted(odds, key=odds.__getitem__)[:most]:
        after = intact / (1 + odds[turn])
        if drop and intact * after < KEEP_ALL**2:
            break
        drop.append(turn)
        intact = after
    return frozenset(drop), intact


def _beliefs(search: Search) -> Odds:
    """Each turn's odds of being needed, by belief propagation over the misses."""
    odds = _priors(search)
    factors = [
        (lacked, max(chance_of_misses(search.rates, count), CLEARED**count, 1e-6))
        for lacked, count in search.misses.items()
        if lacked
    ]
    # Errors prove nothing, but the search must not ask for the same one for ever.
    factors += [(search.best - turns, CLEARED) for turns in search.erring]
    if not search.pinned:
        factors.append((search.best, CLEARED))  # no turns, no outcome
    messages = [
        (dict.fromkeys(sorted(lacked), 1.0), miss)
        for lacked, miss in factors
        if lacked <= odds.keys()
    ]
    for _ in range(SWEEPS):
        for message, miss in messages:
            _learn_from_miss(odds, message, miss)
    return odds


def _priors(search: Search) -> Odds:
    # A fault that has shown to need many turns is likely to need more.
    implicated = sum(len(lacked) ** -2 for lacked in search.misses if lacked)
    share = min(max(CAUSES, implicated) / max(search.suspects, 1), 0.4)
    odds = {}
    for turn in search.free:
        if turn not in search.blocked:
            prior = 1 / CITED_IS_SPARE if turn == search.cited else share / (1 - share)
            cleared = turn > search.horizon or turn in search.cleared
            odds[turn] = prior * CLEARED if cleared else prior
    return odds


def _learn_from_miss(odds: Odds, message: Odds, miss: float) -> None:
    """A trial without the turns of `message` missed: one is needed, or it was luck (`miss`).

    `message` holds the factor by which this trial has already raised each turn's odds, so that
    going over it again refines its share instead of counting it twice.
    """
    before = {turn: odds[turn] / factor for turn, factor in message.items()}
    none_needed = prod(1 / (1 + value) for value in before.values())
    for turn, value in before.items():
        message[turn] = 1 / (1 - (1 - miss) * none_needed * (1 + value))
        odds[turn] = min(value * message[turn], 1e12)
