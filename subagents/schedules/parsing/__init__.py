"""Reads a schedule's timetable from plain English or from cron.

This module takes off the time zone and reads cron. English goes to `phrases`, which splits it
between `hours` and `days`. Each of those returns the types in `readings`.
"""

import re
from datetime import datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, CroniterError, croniter

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.base.time_words import weekday_called
from subagents.schedules.parsing.hours import LEAST_MINUTES, too_often_error
from subagents.schedules.parsing.phrases import read_phrase
from subagents.schedules.parsing.readings import CronReading, Unreadable
from subagents.schedules.timetable import Timetable
from subagents.team.standup.times import parse_time_zone

_LONGEST_TEXT = 200
# The rate is checked on this many due times. Even at the highest rate they span over two days, so
# the shortest gap is among them.
_TIMES_SAMPLED = 200

# Text has the shape of cron if it has five or more fields, and the first three look like cron's.
_CRON = re.compile(r"(?:[\d*](?:[\d*,/-]*[\d*])? ){2}[\d*?lr]\S*(?: \S+){2,}")
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RANGE = re.compile(r"(\w+)-(\w+)(?:/\d+)?")
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAY_NAMES = "sun mon tue wed thu fri sat"
_CRON_NUMBERS = {
    **{name: str(number) for number, name in enumerate(_MONTH_NAMES.split(), 1)},
    **{name: str(number) for number, name in enumerate(_WEEKDAY_NAMES.split())},
}
_ZONE = re.compile(r",? (?:in )?\(?(utc|gmt|([a-z_]+)/[a-z][a-z_/+\d-]*)\)?(?: time)?$")
# A zone given as an abbreviation, in words or as an offset, such as `pst`, `our time` or `utc+2`.
_INEXACT_ZONE = re.compile(r"\b(?:[ecmp][sd]?t|[cew]es?t|[bijk]st|ae[sd]t|time)$|(?:utc|gmt) ?[+-]")


def read_timetables(text: str, zone: ZoneInfo, now: datetime) -> list[Timetable]:
    """Return what the text means, or several readings of which its author has to choose.

    A time alone means working days, and days alone 09:00. A zone at its end replaces `zone`.
    """
    words = " ".join(text.lower().split()).strip("\"'`“”.! ")
    typed = f"“{shorten(text, 60)}”"
    if len(words) > _LONGEST_TEXT:
        raise _unreadable_error(typed, "")
    zone_match = _ZONE.search(words)
    # `mon/fri` has the shape of a zone's name, so a match that starts with a weekday is no zone.
    if zone_match and weekday_called(zone_match[2] or "") is None:
        words = words[: zone_match.start()]
        zone = parse_time_zone(zone_match[1])
    words = _CRON_NAMES.get(words, words).removeprefix("cron ")
    if _INEXACT_ZONE.search(words):
        raise _unreadable_error(typed, "Name a time zone in full, as in America/Los_Angeles.")
    try:
        readings = [_read_cron(words)] if _CRON.fullmatch(words) else read_phrase(words)
    except Unreadable as error:
        raise _unreadable_error(typed, str(error)) from None
    for reading in readings:
        _check_rate(reading.fields, typed, now)
    return [Timetable(reading.fields, zone.key, reading.words) for reading in readings]


def _check_rate(cron: str, typed: str, now: datetime) -> None:
    """Raise UsageError if `cron` is invalid, never due, or due too often. `typed` names it."""
    try:
        times = croniter(cron, now.replace(tzinfo=None)).all_next(datetime)
        gaps = [later - time for time, later in pairwise(islice(times, _TIMES_SAMPLED))]
    except CroniterBadDateError:
        gaps = []
    except CroniterError:
        raise _invalid_cron_error(cron) from None
    if not gaps:
        raise UsageError(f"{typed} never comes. Check its day and month.")
    if min(gaps) < timedelta(minutes=LEAST_MINUTES):
        raise too_often_error()


def _read_cron(words: str) -> CronReading:
    """Return the reading of a cron expression. Raises UsageError if its meaning is unclear."""
    # croniter reads `r` as a random value, which would differ from one look to the next.
    if len(words.split()) != 5 or re.search(r"\br\b", words):
        raise _invalid_cron_error(words)
    _, _, day, _, weekday = words.split()
    has_step = "*/" in day + weekday
    restricts_both = {day, weekday}.isdisjoint("*?")
    if has_step and restricts_both:
        raise UsageError(
            "Cron programs disagree on whether both that day and that weekday must match. "
            "Put * in one of the two fields."
        )
    cron = _RANGE.sub(_without_empty_range, words)
    return CronReading(cron, f"cron {cron}")


def _without_empty_range(match: re.Match[str]) -> str:
    """Write `9-9` as `9`, since croniter takes it for a full turn of the clock.

    The range is mended when it is typed, and not when the schedule fires, so that a stored
    schedule keeps the times that were confirmed.
    """
    start, end = (_CRON_NUMBERS.get(bound, bound).lstrip("0") for bound in match.groups())
    return match[1] if start == end else match[0]


def _unreadable_error(typed: str, advice: str) -> UsageError:
    """Return the error for a text that is no schedule, with any `advice` and some examples."""
    examples = (
        "Try 09:30 for working days, every Monday 9am, daily 17:00, every 2 hours, "
        "first of the month, or cron such as 30 9 * * 1-5."
    )
    sentences = (f"I can't read {typed} as a schedule.", advice, examples)
    return UsageError(" ".join(filter(None, sentences)))


def _invalid_cron_error(words: str) -> UsageError:
    return UsageError(
        f"“{shorten(words, 60)}” is not valid cron. It has five fields: minute (0-59), "
        "hour (0-23), day (1-31), month (1-12) and weekday (0-6, from Sunday)."
    )
