"""Reads the times of day of a schedule: a list of them, or an interval."""

from collections.abc import Iterable, Sequence
from datetime import time

from subagents.base.errors import UsageError
from subagents.base.text import count
from subagents.base.time_words import TypedTime, likely_times, read_clock
from subagents.schedules.parsing.readings import CronReading, Unreadable

LEAST_MINUTES = 15
# The hours that each part of the day can mean, and those offered when no time is given.
PARTS_OF_DAY: dict[str, tuple[Sequence[int], Sequence[int]]] = {
    "morning": (range(12), [9]),
    "afternoon": (range(12, 20), [13, 15, 17]),
    "evening": (range(16, 24), [18, 20]),
    "night": ((*range(18, 24), *range(6)), [22, 23]),
}
_DEFAULT_TIME = time(9)
# Of the ways to read a span such as `9 to 5`, the one nearest to these hours is taken.
_START_HOUR = 10
_END_HOUR = 16
# These hours are offered for "twice a day" and "3 times a day".
_HOURS_OFFERED: dict[int, list[list[int]]] = {2: [[9, 17], [8, 20]], 3: [[9, 13, 17], [8, 14, 20]]}


def read_times(
    typed: Sequence[str], part_of_day: str | None, times_a_day: int | None
) -> list[CronReading]:
    """Return the times of day that were `typed`, or several readings to choose from.

    `part_of_day` is a word such as "evening". `times_a_day` is the count in "twice a day".
    """
    if not typed and times_a_day in _HOURS_OFFERED and not part_of_day:
        return [_reading_at(map(time, hours)) for hours in _HOURS_OFFERED[times_a_day]]
    # The count must match the times that were typed. With none typed, one time is assumed.
    if times_a_day and times_a_day != max(len(typed), 1):
        raise Unreadable
    clocks = _read_clocks(typed)
    if part_of_day:
        hours, offered_hours = PARTS_OF_DAY[part_of_day]
        if not clocks:
            return [_reading_at([time(hour)]) for hour in offered_hours]
        times = [
            tuple(moment for moment in clock.readings if moment.hour in hours) for clock in clocks
        ]
        if not all(times):
            raise Unreadable
    else:
        times = likely_times(clocks) or [(_DEFAULT_TIME,)]
    # A time such as `8` can be am or pm. Offer all at their earliest, and all at their latest.
    earlier = _reading_at(readings[0] for readings in times)
    later = _reading_at(readings[-1] for readings in times)
    return [earlier] if earlier == later else [later, earlier]


def read_interval(minutes: int, window: Sequence[str], minute_past: int | None) -> CronReading:
    """Return the times of day for a run every so many `minutes`.

    `window` is empty, or the first and last time as typed. `minute_past` is the minute within each
    hour, if one was given.
    """
    if minutes < LEAST_MINUTES:
        raise too_often_error()
    hours, extra_minutes = divmod(minutes, 60)
    divides_hour = minutes in (15, 20, 30)
    fits_day = not extra_minutes and (bool(window) or 24 % hours == 0)
    if not (divides_hour or fits_day):
        raise UsageError(
            "That interval does not divide the day evenly. "
            "Use 15, 20 or 30 minutes, or 1, 2, 3, 4, 6, 8 or 12 hours."
        )
    if minute_past is not None and (not hours or window or minute_past > 59):
        raise Unreadable
    if not hours:
        return _read_short_interval(minutes, window)
    every = "every hour" if hours == 1 else f"every {count(hours, 'hour')}"
    if not window:
        hour_field = {1: "*", 24: "0"}.get(hours, f"*/{hours}")
        words = f"{every} at :{minute_past:02}" if minute_past else every
        return CronReading(f"{minute_past or 0} {hour_field}", words)
    start, end = _read_window(window)
    times = [start.replace(hour=hour) for hour in range(start.hour, end.hour + 1, hours)]
    times = [moment for moment in times if moment <= end]
    if len(times) < 2:
        raise Unreadable
    return CronReading(
        _reading_at(times).fields, f"{every} from {start:%H:%M} to {times[-1]:%H:%M}"
    )


def too_often_error() -> UsageError:
    """Return the error for a schedule whose runs are too close together."""
    return UsageError(f"That is too often. Leave at least {LEAST_MINUTES} minutes between runs.")


def _read_short_interval(minutes: int, window: Sequence[str]) -> CronReading:
    """Return the times of day for an interval of less than an hour, within `window` if given."""
    every = f"every {minutes} minutes"
    if not window:
        return CronReading(f"*/{minutes} *", every)
    start, end = _read_window(window)
    last_minute = 60 - minutes
    ends_mid_hour = 0 < end.minute < last_minute
    if start.minute or ends_mid_hour:
        raise UsageError(f"To run {every}, start and end on the hour, as in from 9am to 5pm.")
    # Cron has the same minutes in each hour, so a window that ends at 17:00 stops just before.
    last = time(end.hour if end.minute else end.hour - 1, last_minute)
    hours = ",".join(map(str, range(start.hour, last.hour + 1)))
    return CronReading(f"*/{minutes} {hours}", f"{every} from {start:%H:%M} to {last:%H:%M}")


def _read_window(typed: Sequence[str]) -> tuple[time, time]:
    """Return the start and end of a span such as `9 to 5`, read as nearest to a working day."""
    first, last = _read_clocks(typed)
    spans = [(start, end) for start in first.readings for end in last.readings if start < end]
    if not spans:
        raise UsageError("Give hours that start and end on the same day, as in from 9am to 5pm.")
    return min(
        spans, key=lambda span: abs(span[0].hour - _START_HOUR) + abs(span[1].hour - _END_HOUR)
    )


def _read_clocks(typed: Sequence[str]) -> list[TypedTime]:
    """Return the possible meanings of each typed time. Raises Unreadable if one has none."""
    clocks = [clock for clock in map(read_clock, typed) if clock]
    if len(clocks) < len(typed):
        raise Unreadable
    return clocks


def _reading_at(times: Iterable[time]) -> CronReading:
    """Return the reading for these times of day, which must share their minutes."""
    ordered = sorted(set(times))
    if len({moment.minute for moment in ordered}) > 1:
        raise UsageError("One schedule's times must share their minutes. Add one for each time.")
    hours = ",".join(str(moment.hour) for moment in ordered)
    return CronReading(
        f"{ordered[0].minute} {hours}", ", ".join(f"{moment:%H:%M}" for moment in ordered)
    )
