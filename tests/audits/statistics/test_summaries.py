from random import Random

import pytest
from scipy.stats import hypergeom, scoreatpercentile

from audits.statistics import pass_hat_k, percentile_of_sorted, percentiles


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_percentiles_agree_with_scipy(count):
    dice = Random(count)
    values = [dice.expovariate(1) for _ in range(count)]
    expected = {percent: scoreatpercentile(values, percent) for percent in (0, 50, 95, 99.9, 100)}
    assert percentiles(values, expected) == pytest.approx(expected)


def test_no_values_have_no_percentiles():
    assert percentiles([]) == {50: None, 95: None, 99: None}


def test_sorted_values_are_only_indexed():
    assert percentile_of_sorted(range(10**12 + 1), 95) == 95 * 10**10


@pytest.mark.parametrize("k", [1, 2, 5])
def test_pass_hat_k_is_the_chance_of_drawing_only_passes(k):
    counts = [(5, 0), (3, 4), (0, 6), (900, 100)]
    chances = [hypergeom.pmf(k, passed + failed, passed, k) for passed, failed in counts]
    assert pass_hat_k(counts, k).value == pytest.approx(sum(chances) / 4)


def test_scenarios_with_too_few_sessions_are_left_out():
    assert pass_hat_k([(3, 0), (0, 2)], 3).model_dump() == {"k": 3, "value": 1, "scenarios": 1}
    assert pass_hat_k([(2, 0)], 3) is None


def test_senseless_arguments_are_refused():
    with pytest.raises(ValueError, match="from 0 to 100"):
        percentile_of_sorted([1], 101)
    with pytest.raises(ValueError, match="at least 1"):
        pass_hat_k([(1, 0)], 0)
