"""Percentiles, interpolated linearly between the two nearest values."""

from collections.abc import Iterable, Sequence


def percentile_of_sorted(values: Sequence[float], percent: float) -> float | None:
    """Reads at most two of the values, which must be ascending. None when there are none."""
    if not 0 <= percent <= 100:
        raise ValueError(f"A percentile is from 0 to 100, not {percent}")
    count = len(values)
    if not count:
        return None
    index, fraction = divmod((count - 1) * percent / 100, 1)
    below = values[int(index)]
    return below + (values[int(index) + 1] - below) * fraction if fraction else below


def percentiles(
    values: Iterable[float], percents: Iterable[float] = (50, 95, 99)
) -> dict[float, float | None]:
    ordered = sorted(values)
    return {percent: percentile_of_sorted(ordered, percent) for percent in percents}
