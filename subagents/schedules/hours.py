"""Reading the times of day of a schedule: a list of them, or an interval."""

from collections.abc import Iterable, Sequence
from datetime import time

from subagents.base.errors import UsageError
from subagents.base.text import count
from subagents.base.time_words import TypedTime, likely_times, read_clock
from subagents.schedules.readings import CronReading, Unreadable

LEAST_MINUTES = 15
# The hours that each part of the day can mean, and those offered when no time is given.
PARTS_OF_DAY: dict[str, tuple[Sequence[int], Sequence[int]]] = {
    "morning": (range(12), [9]),
    "afternoon": (range(12, 20), [13, 15, 17]),
    "evening": (range(16, 24), [18, 20]),
    "night": ((*range(18, 24), *range(6)), [22, 23]),
}
_DEFAULT = time(9)
_SPREAD: dict[int, list[list[int]]] = {2: [[9, 17], [8, 20]], 3: [[9, 13, 17], [8, 14, 20]]}


def read_times(
    typed: Sequence[str], part_of_day: str | None, a_day: int | None
) -> list[CronReading]:
    """Return one reading, or several to choose from. `a_day` is how many times were announced."""
    if not typed and a_day in _SPREAD and not part_of_day:
        return [_at(map(time, hours)) for hours in _SPREAD[a_day]]
    if a_day and a_day != max(len(typed), 1):
        raise Unreadable
    clocks = _clocks(typed)
    if part_of_day:
        hours, usual = PARTS_OF_DAY[part_of_day]
        if not clocks:
            return [_at([time(hour)]) for hour in usual]
        times = [tuple(one for one in clock.readings if one.hour in hours) for clock in clocks]
        if not all(times):
            raise Unreadable
    else:
        times = likely_times(clocks) or [(_DEFAULT,)]
    earlier = _at(readings[0] for readings in times)
    later = _at(readings[-1] for readings in times)
    return [earlier] if earlier == later else [later, earlier]


def read_interval(minutes: int, window: Sequence[str], past: int | None) -> CronReading:
    """`window` is empty, or the first and last time. `past` is the minute within each hour."""
    if minutes < LEAST_MINUTES:
        raise too_often()
    hours, odd_minutes = divmod(minutes, 60)
    is_even = minutes in (15, 20, 30) or (not odd_minutes and (window or 24 % hours == 0))
    if not is_even:
        raise UsageError(
            "That interval does not divide the day evenly. "
            "Use 15, 20 or 30 minutes, or 1, 2, 3, 4, 6, 8 or 12 hours."
        )
    if past is not None and (not hours or window or past > 59):
        raise Unreadable
    if not hours:
        return _within_hours(minutes, window)
    every = f"every {count(hours, 'hour').removeprefix('1 ')}"
    if not window:
        field = {1: "*", 24: "0"}.get(hours, f"*/{hours}")
        return CronReading(f"{past or 0} {field}", f"{every} at :{past:02}" if past else every)
    start, end = _window(window)
    times = [start.replace(hour=hour) for hour in range(start.hour, end.hour + 1, hours)]
    times = [one for one in times if one <= end]
    if len(times) < 2:
        raise Unreadable
    return CronReading(_at(times).fields, f"{every} from {start:%H:%M} to {times[-1]:%H:%M}")


def too_often() -> UsageError:
    return UsageError(f"That is too often. Leave at least {LEAST_MINUTES} minutes between runs.")


def _within_hours(minutes: int, window: Sequence[str]) -> CronReading:
    every = f"every {minutes} minutes"
    if not window:
        return CronReading(f"*/{minutes} *", every)
    start, end = _window(window)
    last_minute = 60 - minutes
    if start.minute or 0 < end.minute < last_minute:
        raise UsageError(f"To run {every}, start and end on the hour, as in from 9am to 5pm.")
    # Cron has the same minutes in each hour, so a window that ends at 17:00 stops just before.
    last = time(end.hour if end.minute else end.hour - 1, last_minute)
    hours = ",".join(map(str, range(start.hour, last.hour + 1)))
    return CronReading(f"*/{minutes} {hours}", f"{every} from {start:%H:%M} to {last:%H:%M}")


def _window(typed: Sequence[str]) -> tuple[time, time]:
    """Of the ways to read `9 to 5`, return the one nearest to a working day."""
    first, last = _clocks(typed)
    spans = [(start, end) for start in first.readings for end in last.readings if start < end]
    if not spans:
        raise UsageError("Give hours that start and end on the same day, as in from 9am to 5pm.")
    return min(spans, key=lambda span: abs(span[0].hour - 10) + abs(span[1].hour - 16))


def _clocks(typed: Sequence[str]) -> list[TypedTime]:
    clocks = [clock for clock in map(read_clock, typed) if clock]
    if len(clocks) < len(typed):
        raise Unreadable
    return clocks


def _at(times: Iterable[time]) -> CronReading:
    ordered = sorted(set(times))
    if len({one.minute for one in ordered}) > 1:
        raise UsageError("One schedule's times must share their minutes. Add one for each time.")
    hours = ",".join(str(one.hour) for one in ordered)
    return CronReading(f"{ordered[0].minute} {hours}", ", ".join(f"{one:%H:%M}" for one in ordered))
