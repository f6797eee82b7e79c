"""Works out when a schedule is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from croniter import croniter


@dataclass(frozen=True)
class Timetable:
    """The times at which a schedule is due: a cron expression in a time zone."""

    cron: str
    timezone: str
    # The same times for a person to read, such as `Mon, Thu at 09:30`.
    words: str

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the due times after `moment`, in UTC.

        A time that the clocks skip in spring is due as soon as they have changed.
        """
        return self._without_repeated_hour(self._cron_from(moment).all_next(datetime))

    def upcoming(self, moment: datetime) -> list[datetime]:
        """Return the next three due times after `moment`."""
        return list(islice(self.after(moment), 3))

    def before(self, moment: datetime) -> datetime:
        """Return the last due time before `moment`, in UTC."""
        return next(self._without_repeated_hour(self._cron_from(moment).all_prev(datetime)))

    def _cron_from(self, moment: datetime) -> croniter:
        return croniter(self.cron, moment.astimezone(ZoneInfo(self.timezone)))

    def _without_repeated_hour(self, times: Iterator[datetime]) -> Iterator[datetime]:
        """Yield `times` in UTC, each clock time once, unless the schedule runs every hour.

        When the clocks go back, croniter gives the repeated hour twice.
        """
        is_hourly = self.cron.split()[1] == "*"
        for time in times:
            # UTC is used because times in one zone compare by the clock, even across a change.
            moment = time.astimezone(UTC)
            # `fold` is 1 in the second pass through a repeated hour.
            if is_hourly or not moment.astimezone(ZoneInfo(self.timezone)).fold:
                yield moment
