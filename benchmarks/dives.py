"""How well deep dives find planted faults, and how often steady agents get a slot flagged.

Run `python -m benchmarks.dives`. The method and the figures are in docs/deep-dives.md.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from time import process_time

from audits.statistics import slot_differences
from benchmarks.planted import (
    ANSWER,
    LEAK,
    Dive,
    Fault,
    Hint,
    conversation,
    dive,
    forgetting,
    leaking,
)
from evals.engine.dive import next_steps, repro_scenario

HINTS: tuple[Hint, ...] = ("true", "absent", "misleading")


@dataclass(frozen=True)
class Planted:
    needed: list[str]
    dive: Dive

    @property
    def repro(self) -> list[str]:
        """What a regression case would hold."""
        return repro_scenario(self.dive.origin, self.dive.result).turns

    @property
    def exact(self) -> bool:
        return self.dive.result.minimal_turns == self.needed

    @property
    def keeps_causes(self) -> bool:
        return set(self.needed) <= set(self.repro)

    @property
    def spare_turn(self) -> bool:
        """Called minimal, though a turn could go."""
        return self.dive.result.minimal_turns is not None and not self.exact


def leaks(
    seed: int,
    count: int,
    *,
    rate: float,
    hint: Hint = "true",
    ends: bool = False,
    length: int | None = None,
    can_reword: bool = False,
) -> list[Planted]:
    """Faults with 1, 2 and 3 causes in turn, placed at random among 4 to 12 turns."""
    planted = []
    for number in range(count):
        dice = Random(f"leak {seed} {number}")
        turns = conversation(length or dice.randint(4, 12))
        causes = sorted(dice.sample(turns, number % 3 + 1), key=turns.index)
        agent = leaking(Fault(causes, dice, rate, dice.randrange(30) if ends else None))
        planted.append(Planted(causes, dive(agent, turns, LEAK, hint=hint, can_reword=can_reword)))
    return planted


def omissions(seed: int, count: int, *, rate: float) -> list[Planted]:
    """A question that goes unanswered after 1 or 2 causes. No rule says which turn asks it."""
    planted = []
    for number in range(count):
        dice = Random(f"omission {seed} {number}")
        turns = conversation(dice.randint(4, 12))
        *causes, question = sorted(dice.sample(turns, number % 2 + 2), key=turns.index)
        agent = forgetting(Fault(causes, dice, rate), [question])
        planted.append(Planted([*causes, question], dive(agent, turns, ANSWER)))
    return planted


def flagged_share(seed: int, count: int, *, bad_slot: bool = False) -> float:
    """Of evaluations, those with any slot flagged; or, given a bad slot, with that one flagged."""
    flagged = 0
    for number in range(count):
        dice = Random(f"slots {seed} {number}")
        rates = [dice.choice((0, 0.05, 0.2, 0.5, 0.9)) for _ in range(dice.randint(1, 12))]
        slots, quota = dice.randint(2, 12), dice.randint(5, 100)
        rows = []
        for slot in range(slots):
            # Scenarios rotate, so slots differ in their mix of easy and hard ones.
            played = [(slot * quota + place) % len(rates) for place in range(quota)]
            for scenario in sorted(set(played)):
                rate = (1 + rates[scenario]) / 2 if bad_slot and slot == 0 else rates[scenario]
                sessions = played.count(scenario)
                failed = sum(dice.random() < rate for _ in range(sessions))
                rows.append((slot, scenario, sessions - failed, failed))
        results = slot_differences(rows)
        flagged += any(results[slot].differs for slot in ([0] if bad_slot else results))
    return flagged / count


def slowest_call(seed: int, *, causes: int, rate: float) -> float:
    """CPU seconds of the slowest `next_steps` in a dive of 200 turns with a budget of 1,000."""
    dice, turns = Random(f"large {seed}"), conversation(200)
    done = dive(leaking(Fault(dice.sample(turns, causes), dice, rate)), turns, LEAK, budget=1000)
    times, made = [], 0
    for trials in done.rounds:
        made += len(trials)
        so_far, start = done.trials[:made], process_time()
        next_steps(done.origin, so_far, budget=1000)
        times.append(process_time() - start)
    return max(times)


def largest_slot_test(seed: int) -> float:
    """CPU seconds for 1,000 slots, 10,000 scenarios and 1,000,000 sessions, with one bad slot."""
    dice = Random(f"largest {seed}")
    rates = [dice.random() for _ in range(10_000)]
    rows = []
    for session in range(1_000_000):
        slot, scenario = session // 1000, session % len(rates)
        failed = slot == 0 or dice.random() < rates[scenario]
        rows.append((slot, scenario, int(not failed), int(failed)))
    start = process_time()
    slot_differences(rows)
    return process_time() - start


def share(planted: Sequence[Planted], test: Callable[[Planted], bool]) -> float:
    return fmean(map(test, planted))


def _row(name: str, planted: Sequence[Planted]) -> None:
    by_size = [[each for each in planted if len(each.needed) == size] for size in (1, 2, 3)]
    cells = [
        name,
        f"{share(planted, lambda each: each.exact):.1%}",
        " / ".join(f"{share(g, lambda each: each.exact):.0%}" if g else "–" for g in by_size),
        f"{share(planted, lambda each: each.keeps_causes):.1%}",
        f"{share(planted, lambda each: each.spare_turn):.1%}",
        f"{fmean(each.dive.result.sessions for each in planted):.1f}",
        f"{fmean(len(each.dive.rounds) for each in planted):.1f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1500, help="for each row")
    options = parser.parse_args()
    seed, count = options.seed, options.faults
    print("| Fault | Exact | By 1 / 2 / 3 turns | Keeps causes | Spare turn | Sessions | Rounds |")
    print("|---" * 7 + "|")
    for name, rate in (("Always", 1.0), ("Half the time", 0.5)):
        for hint in HINTS:
            _row(f"{name}, hint {hint}", leaks(seed, count, rate=rate, hint=hint))
        for hint in HINTS[:2]:
            _row(
                f"{name}, 12 turns, hint {hint}",
                leaks(seed, count, rate=rate, hint=hint, length=12),
            )
        _row(f"{name}, with wordings", leaks(seed, count, rate=rate, can_reword=True))
        _row(f"{name}, ends with its slot", leaks(seed, count, rate=rate, ends=True))
        _row(f"{name}, omission", omissions(seed, count, rate=rate))
    print(f"\nSteady agents with a slot flagged: {flagged_share(seed, count):.1%}")
    print(f"Bad slots flagged: {flagged_share(seed, count, bad_slot=True):.1%}")
    print(f"Slot test at every limit at once: {largest_slot_test(seed):.1f} s")
    for causes, rate in ((3, 0.5), (100, 0.5), (200, 1.0)):
        seconds = slowest_call(seed, causes=causes, rate=rate)
        print(f"Slowest call, {causes} causes in 200 turns, rate {rate}: {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    main()
