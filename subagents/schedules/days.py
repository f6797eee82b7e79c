"""Reading the days of a schedule, from what is left of its words without the times."""

import re

from subagents.base.errors import UsageError
from subagents.base.time_words import DAYS, weekday_called
from subagents.schedules.readings import CronReading, Unreadable

_ORDINALS = ("last", "first", "second", "third", "fourth")
_ORDINAL = rf"(?:{'|'.join(_ORDINALS)}|\d\d?(?:st|nd|rd|th))"
_DATES = re.compile(rf"({_ORDINAL}(?: {_ORDINAL})*)(?: (\w+))?")
_WORKING_DAYS = {0, 1, 2, 3, 4}


def read_days(words: str, *, times_a_week: int | None) -> list[CronReading]:
    """Return one reading, or several to choose from. No words mean working days."""
    named = words.replace("mon-sun", "", 1).split()
    if "quarterly" in named:
        if named != ["quarterly"]:
            raise Unreadable
        return [CronReading("1 1,4,7,10 *", "quarterly")]
    if "month" in named or re.search(rf"\b{_ORDINAL}\b", words):
        if times_a_week:
            raise Unreadable
        return _monthly(words)
    if times_a_week and not words:
        choices = {1: [{day} for day in range(5)], 2: [{0, 3}, {1, 4}], 3: [{0, 2, 4}]}
        # A single choice would pass for the only reading.
        offered = choices[times_a_week] + ([{1, 3, 5}] if times_a_week == 3 else [])
        return [_weekly(days) for days in offered]
    wanted, has_exception, unwanted = words.partition("except")
    # In `daily on weekdays`, the days that are named narrow the week.
    days = _weekdays(wanted.replace("mon-sun", "")) or _weekdays(wanted) or _WORKING_DAYS
    left_out = _weekdays(unwanted)
    if has_exception and not wanted and not left_out <= _WORKING_DAYS:
        days = set(range(7))
    days = days - left_out
    if not days or (has_exception and not left_out) or (times_a_week or 0) not in (0, len(days)):
        raise Unreadable
    return [_weekly(days)]


def _weekdays(words: str) -> set[int]:
    days: set[int] = set()
    for part in re.sub(" ?- ?", "-", words).split():
        start, dash, end = part.partition("-")
        first = weekday_called(start)
        last = weekday_called(end) if dash else first
        if first is None or last is None:
            raise Unreadable
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return days


def _weekly(days: set[int]) -> CronReading:
    numbers = ",".join(str(_cron_day(day)) for day in sorted(days))
    return CronReading(f"* * {numbers}", ", ".join(DAYS[day][:3].title() for day in sorted(days)))


def _monthly(words: str) -> list[CronReading]:
    words = " ".join(word for word in words.split() if word != "month") or "first"
    day = weekday_called(words)
    if day is not None:
        return [_weekdays_of_month([1], day), _weekdays_of_month([0], day)]
    found = _DATES.fullmatch(words)
    if not found:
        if re.fullmatch(rf"{_ORDINAL} mon-fri", words):
            raise UsageError(
                "A schedule cannot count a month's working days. "
                "Name a date or a weekday, as in last Friday of the month."
            )
        raise Unreadable
    # The last is 0, and is sorted to the end.
    numbers = sorted({_number(word) for word in found[1].split()}, key=lambda one: one or 99)
    if found[2] in (None, "day", "days"):
        fields = ",".join(str(number or "l") for number in numbers)
        return [CronReading(f"{fields} * *", f"the {_in_words(numbers)} day of the month")]
    day = weekday_called(found[2])
    if day is None or max(numbers) >= len(_ORDINALS):
        raise Unreadable
    return [_weekdays_of_month(numbers, day)]


def _weekdays_of_month(numbers: list[int], day: int) -> CronReading:
    field = ",".join(f"{_cron_day(day)}#{it}" if it else f"l{_cron_day(day)}" for it in numbers)
    return CronReading(f"* * {field}", f"the {_in_words(numbers)} {DAYS[day].title()} of the month")


def _number(ordinal: str) -> int:
    if ordinal in _ORDINALS:
        return _ORDINALS.index(ordinal)
    number = int(ordinal[:-2])
    if not 1 <= number <= 31:
        raise Unreadable
    return number


def _in_words(numbers: list[int]) -> str:
    endings = {21: "st", 22: "nd", 23: "rd", 31: "st"}
    return " and ".join(
        _ORDINALS[number] if number < len(_ORDINALS) else f"{number}{endings.get(number, 'th')}"
        for number in numbers
    )


def _cron_day(day: int) -> int:
    return (day + 1) % 7
