"""The benchmark's targets, on a small sample."""

import pytest

from benchmarks.dives import flagged_share, leaks, omissions, share

SEED = 2


@pytest.mark.parametrize("hint", ["true", "absent"])
def test_faults_that_always_fire_shrink_exactly(hint):
    assert share(leaks(SEED, 45, rate=1, hint=hint), lambda fault: fault.exact) >= 0.95


def test_flaky_faults_keep_their_causes_and_mostly_shrink_exactly():
    faults = leaks(SEED, 90, rate=0.5)
    assert share(faults, lambda fault: fault.keeps_causes) >= 0.95
    assert share(faults, lambda fault: fault.exact) >= 0.6


def test_a_fault_that_ends_with_its_slot_gets_no_wrong_repro():
    faults = leaks(SEED, 60, rate=1, ends=True)
    assert all(fault.keeps_causes and not fault.spare_turn for fault in faults)
    assert {"shrunk", "went_away"} <= {fault.dive.result.conclusion for fault in faults}


def test_omissions_keep_their_question():
    assert all(fault.keeps_causes for fault in omissions(SEED, 30, rate=0.5))


def test_steady_agents_are_rarely_flagged_and_bad_slots_mostly_are():
    assert flagged_share(SEED, 100) <= 0.05
    assert flagged_share(SEED, 40, bad_slot=True) >= 0.6
