from itertools import product

import pytest
from scipy.stats import binom, fisher_exact

from audits.statistics import only_in_slots, slot_differences


def one_scenario(*counts):
    return slot_differences((slot, "refund", *each) for slot, each in enumerate(counts))


def flags(results):
    return {slot: result.differs for slot, result in results.items() if result.differs}


def test_the_p_value_is_fishers_doubled_and_corrected_for_the_slots():
    results = one_scenario((9, 1), (2, 8), (8, 2))
    tail = fisher_exact([[8, 2], [3, 17]], alternative="greater").pvalue
    assert results[1].p_value == pytest.approx(tail * 2 * 3)
    assert (results[1].failed, results[1].expected) == (8, pytest.approx(11 / 3))


def test_one_bad_slot_does_not_make_the_others_stand_out():
    assert flags(one_scenario((50, 0), (0, 50), (50, 0))) == {1: "worse"}


def test_a_good_slot_among_bad_ones_is_the_one_that_differs():
    assert flags(one_scenario((5, 45), (4, 46), (50, 0), (6, 44))) == {2: "better"}


def test_of_two_slots_the_worse_is_flagged():
    assert flags(one_scenario((10, 0), (3, 7))) == {1: "worse"}


def test_a_lesser_fault_is_found_beside_a_glaring_one():
    results = one_scenario((0, 100), (80, 20), *[(100, 0)] * 4)
    assert flags(results) == {0: "worse", 1: "worse"}


def test_a_slot_is_not_blamed_for_getting_the_hard_scenario():
    rows = [(0, "easy", 90, 0), (0, "hard", 1, 9), (1, "easy", 10, 0), (1, "hard", 9, 81)]
    assert flags(slot_differences(rows)) == {}
    assert flags(one_scenario((91, 9), (19, 81))) == {1: "worse"}


@pytest.mark.parametrize("counts", [[(3, 4)], [(5, 0), (5, 0)], [(0, 5), (0, 5)]])
def test_where_nothing_can_differ_nothing_does(counts):
    assert {(each.p_value, each.differs) for each in one_scenario(*counts).values()} == {(1, None)}


def test_slots_with_nothing_judged_are_left_out():
    assert list(one_scenario((1, 1), (0, 0), (2, 0))) == [0, 2]
    assert slot_differences([]) == {}


def test_over_every_outcome_a_steady_agent_is_flagged_at_most_5_times_in_100():
    flagged = [
        failures
        for failures in product(range(9), repeat=3)
        if flags(one_scenario(*[(8 - failed, failed) for failed in failures]))
    ]
    for rate in (0.1, 0.3, 0.5):
        assert 0 < binom.pmf(flagged, 8, rate).prod(axis=1).sum() <= 0.05


def test_a_thousand_slots():
    assert flags(one_scenario(*[(900, 100)] * 999, (850, 150))) == {999: "worse"}


def test_negative_counts_are_refused():
    with pytest.raises(ValueError, match="negative"):
        one_scenario((3, -1), (2, 2))


@pytest.mark.parametrize(
    ("by_slot", "expected"),
    [
        ({0: (4, 0), 2: (1, 3), 1: (0, 4)}, [1, 2]),
        ({0: (3, 1), 1: (0, 4)}, []),
        ({0: (0, 0), 1: (0, 4)}, []),
    ],
)
def test_a_fault_is_confined_only_if_another_slot_was_judged_without_it(by_slot, expected):
    assert only_in_slots(by_slot) == expected
