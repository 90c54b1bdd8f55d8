from datetime import UTC, datetime

import pytest

from audits.services.monitors.schedules import next_runs
from evals.engine.errors import InvalidInput


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ("30 2 * * *", "2030-03-30T12:00", ["03-31 01:00", "04-01 00:30"]),
        ("30 2 * * *", "2030-10-26T12:00", ["10-27 00:30", "10-28 01:30"]),
        ("30 2 * * *", "2030-10-27T01:10", ["10-28 01:30", "10-29 01:30"]),
        ("30 * * * *", "2030-10-27T00:00", ["10-27 00:30", "10-27 01:30", "10-27 02:30"]),
        ("0 9 * * MON-FRI", "2030-03-29T08:00", ["04-01 07:00", "04-02 07:00"]),
    ],
)
def test_a_change_of_the_clocks_neither_doubles_nor_drops_a_run(schedule, after, expected):
    moment = datetime.fromisoformat(after).replace(tzinfo=UTC)
    for written in expected:
        [moment] = next_runs(schedule, "Europe/Berlin", after=moment)
        assert f"{moment:%m-%d %H:%M}" == written


@pytest.mark.parametrize(
    "schedule", ["", "* * * * * *", "61 * * * *", "0 0 31 2 *", "R * * * *", "@often", "a b c d e"]
)
def test_a_wrong_schedule_is_refused(schedule):
    with pytest.raises(InvalidInput) as refusal:
        next_runs(schedule, "UTC", after=datetime(2030, 1, 1, tzinfo=UTC))
    assert refusal.value.code == "invalid_schedule"
