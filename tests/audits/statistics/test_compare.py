import pytest
from scipy.stats import fisher_exact

from audits.statistics import changed_strata, compare_rates


def doubled_fisher(before, after):
    sides = (fisher_exact([before, after], alternative=side).pvalue for side in ("less", "greater"))
    return min(2 * min(sides), 1)


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [((20, 0), (12, 8), "worse"), ((12, 8), (20, 0), "better"), ((9, 1), (7, 3), None)],
)
def test_one_scenario_is_fishers_test(before, after, differs):
    result = compare_rates({"a": before}, {"a": after})
    assert result.p_value == pytest.approx(doubled_fisher(before, after))
    assert result.differs == differs


def test_small_changes_in_many_scenarios_add_up():
    before, after = dict.fromkeys(range(8), (1, 0)), dict.fromkeys(range(8), (0, 1))
    result = compare_rates(before, after)
    assert (result.differs, result.p_value) == ("worse", pytest.approx(2 / 2**8))
    assert not any(each.differs for each in changed_strata(before, after).values())


def test_a_change_in_the_mix_of_scenarios_is_no_regression():
    before = {"easy": (90, 0), "hard": (1, 9), "dropped": (50, 0), "errored": (0, 0)}
    after = {"easy": (10, 0), "hard": (9, 81), "new": (0, 50), "errored": (0, 9)}
    result = compare_rates(before, after)
    assert (result.differs, result.failed) == (None, 81)
    assert list(changed_strata(before, after)) == ["easy", "hard"]


def test_evaluations_with_nothing_in_common_do_not_differ():
    assert compare_rates({"a": (9, 0)}, {"b": (0, 9)}).p_value == 1


def test_each_scenario_is_corrected_by_holms_method():
    before = {"broke": (10, 0), "mended": (3, 7), "same": (5, 5), "flawless": (10, 0)}
    after = {"broke": (0, 10), "mended": (10, 0), "same": (5, 5), "flawless": (10, 0)}
    results = changed_strata(before, after)
    assert [each.differs for each in results.values()] == ["worse", "better", None, None]
    assert results["broke"].p_value == pytest.approx(3 * doubled_fisher((10, 0), (0, 10)))
    assert results["mended"].p_value == pytest.approx(2 * doubled_fisher((3, 7), (10, 0)))
