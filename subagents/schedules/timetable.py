"""When a schedule is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from croniter import croniter


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str
    # The same for a reader, such as `Mon, Thu at 09:30`.
    words: str

    def after(self, moment: datetime) -> Iterator[datetime]:
        """An hour that the clocks skip is due when they have changed."""
        return self._once_each(self._from(moment).all_next(datetime))

    def upcoming(self, moment: datetime) -> list[datetime]:
        return list(islice(self.after(moment), 3))

    def before(self, moment: datetime) -> datetime:
        return next(self._once_each(self._from(moment).all_prev(datetime)))

    def _from(self, moment: datetime) -> croniter:
        return croniter(self.cron, moment.astimezone(ZoneInfo(self.timezone)))

    def _once_each(self, times: Iterator[datetime]) -> Iterator[datetime]:
        """When the clocks go back, croniter, and so DBOS, gives the repeated hour twice."""
        is_hourly = self.cron.split()[1] == "*"
        for time in times:
            # In UTC, since times in one zone compare by the clock even across a change of it.
            moment = time.astimezone(UTC)
            if is_hourly or not moment.astimezone(ZoneInfo(self.timezone)).fold:
                yield moment
