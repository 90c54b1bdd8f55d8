"""When a cron expression is due, in a time zone whose clocks may change."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from django.utils.translation import gettext as _

from evals.engine.errors import InvalidInput
from evals.engine.text import folded

# croniter reads `R` as a new random value each time that it is asked.
_RANDOM = re.compile(r"\br\b")


def read_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        message = _("This is not a time zone. Write one such as Asia/Shanghai or UTC.")
        raise InvalidInput(message, code="invalid_time_zone") from None


def next_runs(schedule: str, time_zone: str, *, after: datetime, count: int = 1) -> list[datetime]:
    """The next times later than `after`, in UTC. Raises InvalidInput for a wrong schedule."""
    from croniter import CroniterBadDateError, CroniterError

    zone, fields = read_zone(time_zone), folded(schedule).split()
    wrong = _(
        "Write five fields (minute, hour, day, month, weekday), such as 0 9 * * mon-fri, "
        "or @hourly, @daily or @weekly."
    )
    named = len(fields) == 1 and fields[0].startswith("@")
    if not (named or len(fields) == 5) or _RANDOM.search(" ".join(fields)):
        raise InvalidInput(wrong, code="invalid_schedule")
    try:
        return list(islice(_times(" ".join(fields), zone, after), count))
    except CroniterBadDateError:
        raise InvalidInput(_("This schedule is never due."), code="invalid_schedule") from None
    except (CroniterError, ValueError):
        raise InvalidInput(wrong, code="invalid_schedule") from None


def _times(expression: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    from croniter import croniter

    times = croniter(expression, after.astimezone(zone))
    hours = times.expanded[1]
    hourly = hours == ["*"] or len(hours) == 24
    while True:
        moment = times.get_next(datetime).astimezone(UTC)
        # When clocks go back, an hour comes twice. A named time of day counts only the first.
        if moment > after and (hourly or not moment.astimezone(zone).fold):
            yield moment
