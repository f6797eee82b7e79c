"""Reads the days of a schedule, from what is left of its words without the times.

Weekdays are numbered as in Python, from Monday as 0, until they are written as cron.
"""

import re

from subagents.base.errors import UsageError
from subagents.base.time_words import DAYS, weekday_called
from subagents.schedules.parsing.readings import CronReading, Unreadable

# An ordinal's number is its index here, so "last" is 0.
_ORDINALS = ("last", "first", "second", "third", "fourth")
_ORDINAL = rf"(?:{'|'.join(_ORDINALS)}|\d\d?(?:st|nd|rd|th))"
_DATES = re.compile(rf"({_ORDINAL}(?: {_ORDINAL})*)(?: (\w+))?")
_WORKING_DAYS = {0, 1, 2, 3, 4}
# These days are offered for "once a week" and the like. Each count has several choices, because a
# single choice would pass for the only reading.
_MOST_DAYS_IN_MONTH = 31
_DAYS_OFFERED = {1: [{0}, {1}, {2}, {3}, {4}], 2: [{0, 3}, {1, 4}], 3: [{0, 2, 4}, {1, 3, 5}]}


def read_days(words: str, *, times_a_week: int | None) -> list[CronReading]:
    """Return the days that `words` name, or several readings to choose from.

    No words mean working days. `times_a_week` is the count in "twice a week", if one was given.
    """
    # `mon-sun` is how `phrases` writes "daily" and "every day".
    other_words = words.replace("mon-sun", "", 1).split()
    if "quarterly" in other_words:
        if other_words != ["quarterly"]:
            raise Unreadable
        return [CronReading("1 1,4,7,10 *", "quarterly")]
    if "month" in other_words or re.search(rf"\b{_ORDINAL}\b", words):
        if times_a_week:
            raise Unreadable
        return _read_monthly(words)
    if times_a_week and not words:
        return [_weekly_reading(days) for days in _DAYS_OFFERED[times_a_week]]
    days = _read_days_of_week(words)
    if not days or (times_a_week and times_a_week != len(days)):
        raise Unreadable
    return [_weekly_reading(days)]


def _read_days_of_week(words: str) -> set[int]:
    """Return the weekdays in words such as `mon-fri except wed`. The default is working days."""
    wanted, has_exception, unwanted = words.partition("except")
    # In `daily on weekdays`, the days that are named narrow the week.
    days = _read_weekdays(wanted.replace("mon-sun", ""))
    if not days:
        days = _read_weekdays(wanted) or _WORKING_DAYS
    if not has_exception:
        return days
    left_out = _read_weekdays(unwanted)
    if not left_out:
        raise Unreadable
    # `except sunday` alone starts from the whole week, since working days have no Sunday.
    if not wanted and not left_out <= _WORKING_DAYS:
        days = set(range(7))
    return days - left_out


def _read_weekdays(words: str) -> set[int]:
    """Return the weekdays in a list of names and ranges, such as `mon wed-fri` or `sat-mon`."""
    days: set[int] = set()
    for part in re.sub(" ?- ?", "-", words).split():
        start, dash, end = part.partition("-")
        first = weekday_called(start)
        last = weekday_called(end) if dash else first
        if first is None or last is None:
            raise Unreadable
        # A range may wrap around the end of the week.
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return days


def _weekly_reading(days: set[int]) -> CronReading:
    numbers = ",".join(str(_cron_day(day)) for day in sorted(days))
    return CronReading(f"* * {numbers}", ", ".join(DAYS[day][:3].title() for day in sorted(days)))


def _read_monthly(words: str) -> list[CronReading]:
    """Return the days of the month in words such as `1st 15th` or `last friday`.

    A weekday with no ordinal gives two readings: the month's first, and its last.
    """
    words = " ".join(word for word in words.split() if word != "month") or "first"
    day = weekday_called(words)
    if day is not None:
        return [_weekday_of_month_reading([1], day), _weekday_of_month_reading([0], day)]
    match = _DATES.fullmatch(words)
    if not match:
        if re.fullmatch(rf"{_ORDINAL} mon-fri", words):
            raise UsageError(
                "A schedule cannot count a month's working days. "
                "Name a date or a weekday, as in last Friday of the month."
            )
        raise Unreadable
    ordinals, unit = match.groups()
    # "last" is 0, and is sorted to the end.
    numbers = sorted(
        {_ordinal_number(word) for word in ordinals.split()}, key=lambda number: number or 99
    )
    if unit in (None, "day", "days"):
        # In cron, `l` is the month's last day.
        fields = ",".join(str(number) if number else "l" for number in numbers)
        return [CronReading(f"{fields} * *", f"the {_ordinals_in_words(numbers)} day of the month")]
    day = weekday_called(unit)
    if day is None or max(numbers) >= len(_ORDINALS):
        raise Unreadable
    return [_weekday_of_month_reading(numbers, day)]


def _weekday_of_month_reading(numbers: list[int], day: int) -> CronReading:
    """Return the reading for a month's first, second… weekday `day`. Number 0 is its last."""
    cron_day = _cron_day(day)
    # In cron, `5#2` is the month's second Friday, and `l5` its last.
    field = ",".join(f"{cron_day}#{number}" if number else f"l{cron_day}" for number in numbers)
    words = f"the {_ordinals_in_words(numbers)} {DAYS[day].title()} of the month"
    return CronReading(f"* * {field}", words)


def _ordinal_number(ordinal: str) -> int:
    """Return 2 for `second` or `2nd`, and 0 for `last`."""
    if ordinal in _ORDINALS:
        return _ORDINALS.index(ordinal)
    number = int(ordinal[:-2])
    if not 1 <= number <= _MOST_DAYS_IN_MONTH:
        raise Unreadable
    return number


def _ordinals_in_words(numbers: list[int]) -> str:
    """Return ordinals for a sentence, such as `first and 15th`. Number 0 is `last`."""
    endings = {21: "st", 22: "nd", 23: "rd", 31: "st"}
    return " and ".join(
        _ORDINALS[number] if number < len(_ORDINALS) else f"{number}{endings.get(number, 'th')}"
        for number in numbers
    )


def _cron_day(day: int) -> int:
    """Return cron's number for a weekday. Cron counts from Sunday, and Python from Monday."""
    return (day + 1) % 7
