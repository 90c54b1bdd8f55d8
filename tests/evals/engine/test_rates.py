import pytest
from scipy.stats import binomtest

from evals.engine.rates import wilson


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (4, 6), (5, 5), (1, 10**6), (77, 200)])
def test_the_interval_agrees_with_scipy(successes, trials):
    rate = wilson(successes, trials)
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert (rate.value, rate.low, rate.high) == pytest.approx((successes / trials, *expected))


def test_the_ends_are_exact():
    assert {(wilson(0, n).low, wilson(n, n).high) for n in range(1, 200)} == {(0.0, 1.0)}


def test_nothing_tried_gives_no_rate():
    assert wilson(0, 0) is None


@pytest.mark.parametrize("counts", [(2, 1), (-1, 3)])
def test_impossible_counts_are_refused(counts):
    with pytest.raises(ValueError, match="cannot come from"):
        wilson(*counts)
