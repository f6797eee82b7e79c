"""Weekdays and times of day, as people type them in English."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Finds a time of day in what `plain_words` returns.
CLOCK = r"(?<![\w:.])\d{1,2}(?::\d\d)?(?:[ap]m)?(?![\w:.])"

_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: number for number, word in enumerate(_NUMBERS.split(), 1)} | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
}
# In this order, each is replaced by the one spelling that the readers know.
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

    # The earlier comes first.
    readings: tuple[time, ...]
    is_24_hour: bool = False


def plain_words(text: str) -> str:
    """Return the text in lower case, with numbers in digits and times spelled as in `4:30pm`."""
    words = " ".join(text.lower().split())
    words = re.sub(r"[a-z]+", lambda word: str(_SPELLED.get(word[0], word[0])), words)
    for pattern, spelling in _SPELLINGS.items():
        words = re.sub(pattern, spelling, words)
    return _QUARTER_TO.sub(_quarter_to, words)


def _quarter_to(found: re.Match[str]) -> str:
    hour = int(found[1])
    half = found[2] or ""
    if hour == 12 and half:
        return "11:45am" if half == "pm" else "11:45pm"
    return f"{hour - 1 or 12}:45{half}"


def read_clock(typed: str) -> TypedTime | None:
    """Read what `CLOCK` found. Return None if no clock shows that time."""
    half = typed[-2:] if typed.endswith("m") else ""
    hours, _, minutes = typed.removesuffix(half).partition(":")
    hour = int(hours)
    minute = int(minutes or 0)
    if minute > 59 or hour > (12 if half else 23):
        return None
    if not half and (hours.startswith("0") or not 1 <= hour <= 12):
        return TypedTime((time(hour, minute),), is_24_hour=True)
    morning = time(hour % 12, minute)
    evening = time(hour % 12 + 12, minute)
    return TypedTime({"am": (morning,), "pm": (evening,), "": (morning, evening)}[half])


def likely_times(clocks: Sequence[TypedTime]) -> list[tuple[time, ...]]:
    """Return for each time of a list what it can mean beside the others: one reading, or two.

    A list goes forward through the day, so `11, 1 and 3pm` starts in the morning.
    """
    if any(clock.is_24_hour for clock in clocks):
        return [_on_24_hour_clock(clock) for clock in clocks]
    times = [clock.readings for clock in clocks]
    for at in reversed(range(len(times) - 1)):
        if len(times[at]) > 1 and len(times[at + 1]) == 1:
            earlier = [one for one in times[at] if one < times[at + 1][0]]
            times[at] = tuple(earlier[-1:]) or times[at]
    for at in range(1, len(times)):
        if len(times[at]) > 1 and len(times[at - 1]) == 1:
            later = [one for one in times[at] if one > times[at - 1][0]]
            times[at] = tuple(later[:1]) or times[at]
    for at, readings in enumerate(times):
        # Nobody at work means the night by 9:30 or by 12, but 5 can be either.
        usual = [one for one in readings if 8 <= one.hour <= 12]
        if len(readings) > 1 and usual and not (at and usual[0] <= times[at - 1][0]):
            times[at] = (usual[0],)
    return times


def _on_24_hour_clock(clock: TypedTime) -> tuple[time, ...]:
    """Beside 18:00, 6:00 is in the morning and 12:00 is noon."""
    return clock.readings[-1:] if clock.readings[0].hour == 0 else clock.readings[:1]


def weekday_called(word: str) -> int | None:
    """Monday is 0."""
    for number, day in enumerate(DAYS):
        if word in (f"{day}s", f"{day[:3]}s") or (len(word) > 1 and day.startswith(word)):
            return number
    return None
