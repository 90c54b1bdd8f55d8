import pytest

from evals.engine.spec.loading import parse_spec
from tests.evals.engine.spec.specs import SCENARIO, problem, spec

TWO = [SCENARIO, {**SCENARIO, "name": "two"}]


def slots(plan):
    loaded = spec(plan=plan, scenarios=TWO)
    assert parse_spec(loaded.dump()) == loaded
    return [(slot.start, slot.end, slot.sessions) for slot in loaded.slots]


def listed(*spans):
    return {"time_distribution": [{"slot": span, "sessions": 1} for span in spans]}


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (None, [(0, None, 2)]),
        ({"sessions": 500}, [(0, None, 500)]),
        ({"window": "1h"}, [(0, 3600, 2)]),
        ({"window": 2, "slots": 2}, [(0, 60, 2), (60, 120, 2)]),
        ({"window": "3s", "slots": 3, "sessions": 8}, [(0, 1, 3), (1, 2, 3), (2, 3, 2)]),
        (
            {"window": "1s", "slots": 3, "sessions": 3},
            [(0, 0.333, 1), (0.333, 0.667, 1), (0.667, 1, 1)],
        ),
        (listed("5-6", "0-1", "1-2"), [(0, 60, 1), (60, 120, 1), (300, 360, 1)]),
    ],
)
def test_every_form_of_plan_becomes_slots_in_time_order(plan, expected):
    assert slots(plan) == expected


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *[("90s", 90), ("20m", 1200), ("1h30m", 5400), ("1H 30 Min", 5400), ("2d", 172_800)],
        *[
            (20, 1200),
            ("２０．０", 1200),
            (0.5, 30),
            ("1.5h", 5400),
            ("250ms", 0.25),
            ("20分钟", 1200),
        ],
        ("365d23h59m59.999s", 31_622_399.999),
    ],
)
def test_offsets(written, seconds):
    plan = {"time_distribution": [{"start": 0, "end": written, "sessions": 1}]}
    assert slots(plan) == [(0, seconds, 1)]


@pytest.mark.parametrize(
    ("span", "start", "end"),
    [("40-60min", 2400, 3600), ("10 – 20s", 10, 20), ("30m-1h", 1800, 3600), ("1-2h", 3600, 7200)],
)
def test_a_bare_start_takes_the_unit_of_the_end(span, start, end):
    assert slots(listed(span)) == [(start, end, 1)]


@pytest.mark.parametrize(
    "window", ["1:30", "soon", "1h30", "5 weeks", "-5m", -1, "367d", 1e308, "inf", "nan", True, [1]]
)
def test_a_bad_offset_is_refused(window):
    assert problem(plan={"window": window}).startswith("plan.window: ")


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (listed("0-20", "19-30"), "plan.time_distribution[1]: overlaps the slot from 0s to 20m"),
        (listed("5-5"), "plan.time_distribution[0].slot: the slot must end after its start, 5m"),
        (listed("morning"), "plan.time_distribution[0].slot: must be a start and an end"),
        (listed(), "plan.time_distribution: needs at least one slot"),
        (listed(*["0-1"] * 1001), "plan.time_distribution: has 1,001 slots, above the limit"),
        ({**listed("0-1"), "window": 5}, "plan.window: cannot be given together"),
        ({"time_distribution": [{"start": 0, "sessions": 1}]}, "plan.time_distribution[0].end: is"),
        (
            {"time_distribution": [{"slot": "0-1", "end": 2, "sessions": 1}]},
            "plan.time_distribution[0].end: cannot be given together",
        ),
        (
            {"time_distribution": [{"slot": s, "sessions": 600_000} for s in ("0-1", "1-2")]},
            "plan: has 1,200,000 sessions, above the limit of 1,000,000",
        ),
        ({"slots": 3}, "plan.slots: needs a “window”"),
        ({"window": 0}, "plan.window: is too short"),
        ({"window": 5, "slots": 3, "sessions": 2}, "plan.sessions: must be at least 3"),
        ({"sessions": 0}, "plan.sessions: must be at least 1"),
        ({"sessions": 2.5}, "plan.sessions: must be a whole number"),
        ({"sessions": True}, "plan.sessions: must be a whole number"),
        ({"sessions": 1_000_001}, "plan.sessions: is above the limit of 1,000,000"),
        ({"concurrency": 2**31}, "plan.concurrency: is above the limit"),
        ({"pace": "even"}, "plan.pace: “even” needs slots that end"),
        ({"deep_dive": 5}, "plan.deep_dive: must be true, false, or a mapping"),
        ({"deep_dive": {"sesions": 5}}, "plan.deep_dive.sesions: unknown key; did you mean “sess"),
    ],
)
def test_a_plan_that_cannot_be_kept_is_refused(plan, expected):
    assert problem(plan=plan).startswith(expected)


def test_deep_dives_are_on_by_default_and_can_be_sized_or_turned_off():
    assert (spec().plan.dive.sessions, spec().plan.dive.findings) == (30, 5)
    sized = spec(plan={"deep_dive": {"sessions": 9}})
    assert parse_spec(sized.dump()).plan.dive.sessions == 9
    assert spec(plan={"deep_dive": False}).plan.dive is None
    assert spec(plan={"deep_dive": "off"}).plan.dive is None
