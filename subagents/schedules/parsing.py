"""Reading a timetable from plain words or cron."""

import re
from datetime import datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, CroniterError, croniter

from subagents.base.errors import UsageError
from subagents.base.text import count, shorten
from subagents.schedules.timetable import Timetable
from subagents.team.standup.times import DAYS, weekday_called, zone_called

LEAST_MINUTES = 15
_LONGEST = 200
# More than two days hold at the highest rate, so that every gap is among them.
_SAMPLE = 200
_DEFAULT_HOUR = 9

_CRON = re.compile(r"[\d*][\d*,/-]* [\d*][\d*,/-]*(?: \S+){3,}")
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_SYNONYMS = {
    r"noon|midday": "12pm",
    r"midnight": "12am",
    r"each": "every",
    r"hourly": "every hour",
    r"half(?: an)?[ -]hour": "30 minutes",
    r"(?:week|work|working |business )days?": "mon-fri",
    r"weekends?": "sat-sun",
    r"daily|every ?day": "mon-sun",
    r"monthly": "month",
}
_FILLERS = re.compile(r"\b(?:at|on|every|and|the|of|weekly)\b|,")
_ZONE = re.compile(r" (utc|gmt|[a-z_]+/[a-z][a-z_/+\d-]*)$")
_INTERVAL = re.compile(r"\bevery (\d{1,4})? ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)\b")
_COUNTING = re.compile(
    r"\bevery (?:\d+ (?:\w*day|week|month)|other\b|(?:second|third) (?!.*month))"
)
_CLOCK = re.compile(r"(?<![\d:.])(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?(?![\w:.])")
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": 0}
_MONTHLY = re.compile(rf"(?:({'|'.join(_ORDINALS)}|\d\d?(?:st|nd|rd|th)) )?(?:(\w+) )?month")

# A cron expression, and the same in words.
_Reading = tuple[str, str]


def parse_timetable(text: str, zone: ZoneInfo, now: datetime) -> Timetable:
    """A time alone means working days, and days alone 09:00. A zone at its end replaces `zone`."""
    words, typed = " ".join(text.lower().split()).strip("\"'`“”. "), f"“{shorten(text, 60)}”"
    if named := _ZONE.search(words[:_LONGEST]):
        words, zone = words[: named.start()], zone_called(named[1])
    words = _CRON_NAMES.get(words, words).removeprefix("cron ")
    read = _cron if _CRON.fullmatch(words[:_LONGEST]) else _plain_words
    if len(words) > _LONGEST or not (reading := read(words)):
        raise UsageError(
            f"I can't read {typed} as a schedule. Try 09:30 for working days, every Monday 9am, "
            "daily 17:00, every 2 hours, first of the month, or cron such as 30 9 * * 1-5."
        )
    cron, meaning = reading
    try:
        times = croniter(cron, now.replace(tzinfo=None)).all_next(datetime)
        gaps = [later - time for time, later in pairwise(islice(times, _SAMPLE))]
    except CroniterBadDateError:
        gaps = []
    except CroniterError:
        raise _not_cron(cron) from None
    if not gaps:
        raise UsageError(f"{typed} never comes. Check its day and month.")
    if min(gaps) < timedelta(minutes=LEAST_MINUTES):
        raise _too_often()
    return Timetable(cron, zone.key, meaning)


def _cron(words: str) -> _Reading:
    # croniter reads `r` as a random value, which would differ from one look to the next.
    if len(words.split()) != 5 or re.search(r"\br\b", words):
        raise _not_cron(words)
    return words, f"cron {words}"


def _plain_words(words: str) -> _Reading | None:
    for pattern, meaning in _SYNONYMS.items():
        words = re.sub(rf"\b(?:{pattern})\b", meaning, words)
    if _COUNTING.search(words):
        raise UsageError(
            "A schedule follows the calendar, so it cannot count days, weeks or months. "
            "Name the days, as in mon,thu 9am or first Monday of the month."
        )
    if "month" not in words and (interval := _INTERVAL.search(words)):
        return _every(int(interval[1] or 1), interval[2], _bare(words.replace(interval[0], " ", 1)))
    clocks, rest = _CLOCK.findall(words), _bare(_CLOCK.sub(" ", words))
    is_list = len(clocks) > 1
    if not (clocks or rest) or (is_list and not re.search(r",|\band\b", words)):
        return None
    # The 15 of `monthly on 15` is no hour.
    if "month" in rest and re.search(r"(?<!at )(?<![\d:.])\d+(?![\w:.]| [ap]m)", words):
        return None
    if is_list and sum(bool(_bare(part)) for part in _CLOCK.sub("|", words).split("|")) > 1:
        raise UsageError("One schedule has the same times on all its days. Add one for each.")
    times = [_time(*clock) for clock in clocks] or [(_DEFAULT_HOUR, 0)]
    valid = sorted({time for time in times if time})
    days = _monthly(rest) if "month" in rest else _weekly(rest or "mon-fri")
    if None in times or not days:
        return None
    if len({minute for _, minute in valid}) > 1:
        raise UsageError("One schedule's times must share their minutes. Add one for each time.")
    hours = ",".join(str(hour) for hour, _ in valid)
    at = ", ".join(f"{hour:02}:{minute:02}" for hour, minute in valid)
    return f"{valid[0][1]} {hours} {days[0]}", f"{days[1]} at {at}"


def _bare(words: str) -> str:
    return " ".join(_FILLERS.sub(" ", words).split())


def _time(hours: str, minutes: str, half: str) -> tuple[int, int] | None:
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    is_valid = int(hours) < (13 if half else 24) and int(minutes or 0) < 60
    return (hour, int(minutes or 0)) if is_valid else None


def _every(number: int, unit: str, rest: str) -> _Reading | None:
    minutes = number * {"s": 1 / 60, "m": 1, "h": 60}[unit[0]]
    if minutes < LEAST_MINUTES:
        raise _too_often()
    if minutes in (15, 20, 30):
        times, meaning = f"*/{minutes:.0f} *", f"every {minutes:.0f} minutes"
    elif (hours := minutes / 60) in (1, 2, 3, 4, 6, 8, 12, 24):
        times = "0 " + {1: "*", 24: "0"}.get(int(hours), f"*/{hours:.0f}")
        meaning = f"every {count(int(hours), 'hour').removeprefix('1 ')}"
    else:
        raise UsageError(
            "That interval does not divide the day evenly. "
            "Use 15, 20 or 30 minutes, or 1, 2, 3, 4, 6, 8 or 12 hours."
        )
    if not rest:
        return f"{times} * * *", meaning
    days = _weekly(rest)
    return days and (f"{times} {days[0]}", f"{meaning} on {days[1]}")


def _weekly(text: str) -> _Reading | None:
    days: set[int] = set()
    for part in re.sub(r" *(?:-|–|\bto\b) *", "-", text).split():
        start, dash, end = part.partition("-")
        first, last = weekday_called(start), weekday_called(end if dash else start)
        if first is None or last is None:
            return None
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    numbers = ",".join(str(_cron_day(day)) for day in sorted(days))
    return f"* * {numbers}", ", ".join(DAYS[day][:3].title() for day in sorted(days))


def _monthly(text: str) -> _Reading | None:
    # `monthly on the 15th` has the month first.
    if not (found := _MONTHLY.fullmatch(re.sub(r"^month (.+)", r"\1 month", text))):
        return None
    which, name = found[1] or "first", found[2] or "day"
    number = _ORDINALS[which] if which in _ORDINALS else int(which[:-2])
    if name == "day" and (which == "last" or 0 < number <= 31):
        return f"{number or 'l'} * *", f"the {which} day of the month"
    day = weekday_called(name)
    if day is None or not found[1] or not (which == "last" or 0 < number <= 4):
        return None
    field = f"{_cron_day(day)}#{number}" if number else f"l{_cron_day(day)}"
    return f"* * {field}", f"the {which} {name.title()} of the month"


def _cron_day(day: int) -> int:
    return (day + 1) % 7


def _too_often() -> UsageError:
    return UsageError(f"That is too often. Leave at least {LEAST_MINUTES} minutes between runs.")


def _not_cron(words: str) -> UsageError:
    return UsageError(
        f"“{shorten(words, 60)}” is not valid cron. It has five fields: minute (0-59), "
        "hour (0-23), day (1-31), month (1-12) and weekday (0-6, from Sunday)."
    )
