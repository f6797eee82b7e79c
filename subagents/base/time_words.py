"""Parsing of weekdays and times of day, as people type them in English."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# This pattern finds a time of day in what `plain_words` returns.
CLOCK = r"(?<![\w:.])\d{1,2}(?::\d\d)?(?:[ap]m)?(?![\w:.])"

_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: number for number, word in enumerate(_NUMBERS.split(), 1)} | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
}
# These replacements are applied in order, and leave one spelling for the parsers to read.
_SPELLINGS = {
    r"[–—]": "-",
    r"['’]s\b": "s",
    r" ?o['’]?clock\b": "",
    r"(?<=\d) ?([ap])(?:\.? ?m\b\.?|\b(?! ))": r"\1m",
    r"(?<=\d)([ap])\b": r"\1m",
    r"(?<=[a-z])\.": "",
    r"\b(?:12(?::00)?(?:pm)? )?(?:noon|midday)\b": "12pm",
    r"\b12(?::00)?(?:am)? midnight\b": "midnight",
    r"\b(\d{1,2})[.h](\d\d)(?=[ap]m|\b)": r"\1:\2",
    r"\b(\d{1,2})(\d\d)(?=[ap]m\b)": r"\1:\2",
    r"\bat (\d{1,2})h\b": r"at \1",
    r"\bhalf past (\d{1,2})(?![\d:])": r"\1:30",
    r"\b(?:a )?quarter (?:past|after) (\d{1,2})(?![\d:])": r"\1:15",
}
_QUARTER_TO = re.compile(r"\b(?:a )?quarter to (\d{1,2})([ap]m)?(?![\w:])")


@dataclass(frozen=True)
class TypedTime:
    """A time of day as it was typed, which may leave open which half of the day is meant."""

    # The times that it can mean, the earlier one first.
    readings: tuple[time, ...]
    is_24_hour: bool = False


def plain_words(text: str) -> str:
    """Return the text in lower case, with numbers in digits and times spelled as in `4:30pm`."""
    words = " ".join(text.lower().split())
    words = re.sub(r"[a-z]+", lambda word: str(_SPELLED.get(word[0], word[0])), words)
    for pattern, spelling in _SPELLINGS.items():
        words = re.sub(pattern, spelling, words)
    return _QUARTER_TO.sub(_rewrite_quarter_to, words)


def _rewrite_quarter_to(match: re.Match[str]) -> str:
    """Rewrite a match such as `quarter to 5pm` as `4:45pm`."""
    hour = int(match[1])
    am_or_pm = match[2] or ""
    if hour == 12 and am_or_pm:
        return "11:45am" if am_or_pm == "pm" else "11:45pm"
    hour_before = 12 if hour == 1 else hour - 1
    return f"{hour_before}:45{am_or_pm}"


def read_clock(typed: str) -> TypedTime | None:
    """Parse a time that `CLOCK` matched, such as `4:30pm`. Return None if it is out of range."""
    am_or_pm = typed[-2:] if typed.endswith("m") else ""
    hours, _, minutes = typed.removesuffix(am_or_pm).partition(":")
    hour = int(hours)
    minute = int(minutes or 0)
    last_hour = 12 if am_or_pm else 23
    if minute > 59 or hour > last_hour:
        return None
    is_24_hour = not am_or_pm and (hours.startswith("0") or not 1 <= hour <= 12)
    if is_24_hour:
        return TypedTime((time(hour, minute),), is_24_hour=True)
    morning = time(hour % 12, minute)
    evening = time(hour % 12 + 12, minute)
    if am_or_pm == "am":
        return TypedTime((morning,))
    if am_or_pm == "pm":
        return TypedTime((evening,))
    return TypedTime((morning, evening))


def likely_times(clocks: Sequence[TypedTime]) -> list[tuple[time, ...]]:
    """Return what each time of a list can mean beside the others: one reading, or two.

    A list goes forward through the day, so `11, 1 and 3pm` starts in the morning.
    """
    if any(clock.is_24_hour for clock in clocks):
        return [_on_24_hour_clock(clock) for clock in clocks]
    times = [clock.readings for clock in clocks]
    _settle_by_next_time(times)
    _settle_by_previous_time(times)
    _settle_by_working_hours(times)
    return times


def _settle_by_next_time(times: list[tuple[time, ...]]) -> None:
    """Narrow each ambiguous time to its last reading before the next time, if that is certain."""
    for index in reversed(range(len(times) - 1)):
        following = times[index + 1]
        if len(times[index]) > 1 and len(following) == 1:
            earlier = [reading for reading in times[index] if reading < following[0]]
            if earlier:
                times[index] = (earlier[-1],)


def _settle_by_previous_time(times: list[tuple[time, ...]]) -> None:
    """Narrow each ambiguous time to its first reading after the previous, if that is certain."""
    for index in range(1, len(times)):
        previous = times[index - 1]
        if len(times[index]) > 1 and len(previous) == 1:
            later = [reading for reading in times[index] if reading > previous[0]]
            if later:
                times[index] = (later[0],)


def _settle_by_working_hours(times: list[tuple[time, ...]]) -> None:
    """Narrow each ambiguous time from 8 to 12 to the daytime, if the list stays in order.

    Nobody at work means the night by 9:30 or by 12, but 5 can be either.
    """
    for index, readings in enumerate(times):
        daytime = [reading for reading in readings if 8 <= reading.hour <= 12]
        if len(readings) == 1 or not daytime:
            continue
        if index == 0 or daytime[0] > times[index - 1][0]:
            times[index] = (daytime[0],)


def _on_24_hour_clock(clock: TypedTime) -> tuple[time, ...]:
    """Read a time on the 24-hour clock: beside 18:00, 6:00 is morning and 12:00 is noon."""
    may_be_midnight = clock.readings[0].hour == 0
    return clock.readings[-1:] if may_be_midnight else clock.readings[:1]


def weekday_called(word: str) -> int | None:
    """Return the number of the weekday that `word` names or abbreviates, with Monday as 0."""
    for number, day in enumerate(DAYS):
        is_plural = word in (f"{day}s", f"{day[:3]}s")
        if is_plural or (len(word) > 1 and day.startswith(word)):
            return number
    return None
