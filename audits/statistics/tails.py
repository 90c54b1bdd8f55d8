"""Tail probabilities of a sum of independent hypergeometric counts.

Convolving the strata would take minutes at a million sessions. Their characteristic functions
multiply instead, and the product dies away so fast that a few dozen frequencies give the
distribution to rounding error, whatever its size. Such a sum is distributed as a sum of coin
tosses, which is what both bounds in `_grid` need.
"""

from cmath import rect
from collections.abc import Mapping
from functools import lru_cache
from math import ceil, cos, log, sqrt, tau
from typing import NamedTuple

SMALLEST = 1e-10  # rounding leaves nothing to tell apart below this


class Stratum(NamedTuple):
    """`drawn` of `sessions` sessions are in the group under test, and `failures` failed in all."""

    sessions: int
    failures: int
    drawn: int

    @property
    def mean(self) -> float:
        return self.drawn * self.failures / self.sessions

    @property
    def variance(self) -> float:
        total, failures, drawn = self
        spread = drawn * (total - drawn) * failures * (total - failures)
        return spread / (total * total * (total - 1)) if spread else 0.0


def tails(strata: Mapping[Stratum, int], observed: int) -> tuple[float, float]:
    """The chances of at most, and of at least, `observed` failures in the group.

    `strata` says how many strata there are of each shape.
    """
    variance = sum(stratum.variance * count for stratum, count in strata.items())
    if not variance:
        return 1.0, 1.0
    centre = round(sum(stratum.mean * count for stratum, count in strata.items()))
    reach, frequencies = _grid(ceil(log(max(sqrt(variance), 1), 1.25)))
    if abs(observed - centre) >= reach:
        return (1.0, SMALLEST) if observed > centre else (SMALLEST, 1.0)

    period = 2 * reach + 1
    spectrum = [1 + 0j] * frequencies
    shift = 0
    for stratum, count in strata.items():
        least, values = _spectrum(stratum, period, frequencies)
        shift += least * count
        spectrum = [old * new**count for old, new in zip(spectrum, values, strict=True)]
    return (
        _mass(spectrum, period, centre - reach - shift, observed - shift),
        _mass(spectrum, period, observed - shift, centre + reach - shift),
    )


@lru_cache
def _grid(level: int) -> tuple[int, int]:
    """How far from its mean the sum reaches, and how many frequencies count, to within e^-36.

    The standard deviation is at most 1.25^level. Levels let like sums share their spectra.
    """
    deviation = 1.25**level
    reach = ceil(9 * deviation) + 26  # Bernstein's inequality
    least_variance = (deviation / 1.25) ** 2
    for frequency in range(1, reach):
        if least_variance * (1 - cos(tau * frequency / (2 * reach + 1))) > 36:
            return reach, frequency
    return reach, reach


@lru_cache(maxsize=4096)
def _spectrum(stratum: Stratum, period: int, frequencies: int) -> tuple[int, list[complex]]:
    """The stratum's least likely-enough count, and the characteristic function of the excess."""
    least, chances = _distribution(stratum)
    values = []
    for frequency in range(1, frequencies + 1):
        turn, value = rect(1, tau * frequency / period), 0j
        for chance in reversed(chances):
            value = value * turn + chance
        values.append(value)
    return least, values


def _distribution(stratum: Stratum) -> tuple[int, list[float]]:
    """The chance of each count from the one returned, built outwards from the likeliest."""
    total, failures, drawn = stratum
    slack = total - failures - drawn
    mode = (drawn + 1) * (failures + 1) // (total + 2)
    above, below = [1.0], [1.0]
    while above[-1] > 1e-20:
        count = mode + len(above)
        ratio = (failures - count + 1) * (drawn - count + 1) / (count * (slack + count))
        above.append(above[-1] * ratio)
    while below[-1] > 1e-20:
        count = mode - len(below) + 1
        ratio = count * (slack + count) / ((failures - count + 1) * (drawn - count + 1))
        below.append(below[-1] * ratio)
    weights = below[-2:0:-1] + above[:-1]
    whole = sum(weights)
    return mode - len(below) + 2, [weight / whole for weight in weights]


def _mass(spectrum: list[complex], period: int, first: int, last: int) -> float:
    """The chance of `first` to `last`: the inverse transform, summed as a geometric series."""

    def root(power: int) -> complex:
        return rect(1, -tau * (power % period) / period)

    waves = sum(
        (value * (root(step * first) - root(step * (last + 1))) / (1 - root(step))).real
        for step, value in enumerate(spectrum, 1)
    )
    return min(max((last - first + 1 + 2 * waves) / period, SMALLEST), 1.0)
