"""Reads when a stand-up's period starts, from the words that people type."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.base.time_words import CLOCK, likely_times, plain_words, read_clock, weekday_called
from subagents.base.zones import find_zone

MAX_DAYS = 366
# No longer text is read as a start, or quoted whole in an error.
_LONGEST_INPUT = 60
# `m` is left out, since it could be minutes or months.
_HOURS_IN_UNIT = {
    "min mins minute minutes": 1 / 60,
    "h hr hrs hour hours": 1,
    "d day days": 24,
    "w wk wks week weeks": 168,
    "month months": 31 * 24,
}
_SPAN = re.compile(r"(?:(\d{1,4}(?:\.\d+)?) ?|an? )?([a-z ]+)")
# A bare number is a time only after `at`, since it could be a day of the month.
_TIME = re.compile(rf"\bat ({CLOCK})|(?=\d+(?::|[ap]m))({CLOCK})")
_DATE_FORMS = ("%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def parse_time_zone(name: str) -> ZoneInfo:
    """Return the time zone with this name, or raise UsageError."""
    zone = find_zone(name)
    if zone:
        return zone
    raise UsageError(
        f"“{shorten(name, _LONGEST_INPUT)}” is not a time zone. Give one such as Europe/Berlin."
    )


def parse_since(text: str | None, now: datetime) -> datetime:
    """Return the start that `text` names. The default is this time on the last working day.

    `now` is in the team's time zone. Raises UsageError.
    """
    words = " ".join((text or "").lower().split()).strip("\"'`“”")
    if not words:
        return _working_days_before(now, 1)
    since = _read_moment(words, now) if len(words) <= _LONGEST_INPUT else None
    if since is None:
        raise UsageError(
            f"I can't read “{shorten(words, _LONGEST_INPUT)}” as a start. "
            "Try yesterday, monday 9am, 3d, 12h, or a date as YYYY-MM-DD."
        )
    if not timedelta(0) <= now - since <= timedelta(days=MAX_DAYS):
        raise UsageError(f"Give a start in the past {MAX_DAYS} days.")
    return since


def _read_moment(typed: str, now: datetime) -> datetime | None:
    """Return the moment that an ISO date, a span (`3d`) or a day and time names, if any."""
    typed = typed.removeprefix("since ")
    with suppress(ValueError):
        moment = datetime.fromisoformat(typed.upper())
        return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    words = re.sub(r"^(?:the )?(?:(?:last|past) )?| ago$", "", typed)
    number, space, unit = words.partition(" ")
    # Only a number that is spelled out is rewritten: to `plain_words`, `1.25 days` is a time.
    span = _SPAN.fullmatch(f"{plain_words(number) if number.isalpha() else number}{space}{unit}")
    if span:
        start = _span_before(now, float(span[1] or 1), span[2])
        if start:
            return start
    return _read_day_and_time(plain_words(words), typed, now)


def _read_day_and_time(words: str, typed: str, now: datetime) -> datetime | None:
    """Return the moment in words such as `monday 9am`, or None if they name none.

    Raises UsageError, which quotes `typed`, if the time can be read in two ways.
    """
    timed = _TIME.search(words)
    if not timed:
        return _read_day(words, now)
    day_words = " ".join(words.replace(timed[0], " ").split())
    day = _read_day(day_words or "today", now)
    clock = read_clock(timed[1] or timed[2])
    if day is None or clock is None:
        return None
    [readings] = likely_times([clock])
    if len(readings) > 1:
        choices = " or ".join(f"{reading:%H:%M}" for reading in readings)
        raise UsageError(
            f"“{shorten(typed, _LONGEST_INPUT)}” can be read in two ways. Give {choices}."
        )
    moment = datetime.combine(day, readings[0], now.tzinfo)
    # A time with no day means yesterday's if today's is still to come.
    return moment - timedelta(days=1) if moment > now and not day_words else moment


def _span_before(now: datetime, number: float, unit: str) -> datetime | None:
    """Return the moment `number` of `unit` before `now`, or None for an unknown unit."""
    if re.fullmatch(r"(?:work ?|working |business |week)days?", unit) and number.is_integer():
        return _working_days_before(now, int(number))
    for names, hours in _HOURS_IN_UNIT.items():
        if unit in names.split():
            # Counting in UTC keeps the span's length across a change of the clocks.
            start = now.astimezone(UTC) - timedelta(hours=number * hours)
            return start.astimezone(now.tzinfo)
    return None


def _working_days_before(now: datetime, number: int) -> datetime:
    """Return the same time of day, `number` working days earlier."""
    moment = now
    for _ in range(number):
        moment -= timedelta(days=1)
        while moment.weekday() >= calendar.SATURDAY:
            moment -= timedelta(days=1)
    return moment


def _read_day(words: str, now: datetime) -> datetime | None:
    """Return the start of the latest day that the words can name, or None if they name none."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    words = words.replace("this morning", "today").removesuffix(" morning")
    days_ago = {"today": 0, "yesterday": 1, "this week": now.weekday(), "this month": now.day - 1}
    if words in days_ago:
        return today - timedelta(days=days_ago[words])
    day = weekday_called(words)
    if day is not None:
        # Today's own weekday means a week ago.
        return today - timedelta(days=(now.weekday() - day) % 7 or 7)
    date = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,| of\b", "", words)
    for dated in (date, f"{date} {now.year}", f"{date} {now.year - 1}"):
        for form in _DATE_FORMS:
            with suppress(ValueError):
                parsed = datetime.strptime(dated, form).replace(tzinfo=now.tzinfo)
                was_year_typed = dated == date
                if parsed <= now or was_year_typed:
                    return parsed
    return None
