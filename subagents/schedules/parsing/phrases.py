"""Reads a schedule from plain English. Every word must be understood, or none is."""

import re

from subagents.base.errors import UsageError
from subagents.base.time_words import CLOCK, DAYS, plain_words, weekday_called
from subagents.schedules.parsing.days import read_days
from subagents.schedules.parsing.hours import (
    PARTS_OF_DAY,
    read_interval,
    read_times,
    too_often_error,
)
from subagents.schedules.parsing.readings import CronReading, Unreadable

# Each pattern is replaced, in this order, by the one wording that the code below reads.
_SYNONYMS = {
    r"^(?:please )?(?:(?:run|post|send) (?:it |this )?)?": "",
    r" ?@ ?": " at ",
    r" ?(?:[&+]|(?<=[a-z])/(?=[a-z])) ?": " and ",
    r"\b([01]\d|2[0-3])([0-5]\d)\b": r"\1:\2",
    r"\beach\b": "every",
    r"\bevery 1 (?=day|week|month)": "every ",
    r"\b(?:hourly|once (?:an|per|every) hour)\b": "every hour",
    r"\bevery (?:other|second) hour\b": "every 2 hours",
    r"\bhalf[ -]hourly\b": "every 30 minutes",
    r"\bhalf(?: an)?[ -]hour\b": "30 minutes",
    r"\bquarter(?: of an)?[ -]hour\b": "15 minutes",
    r"\bon the hour\b": "at :00",
    r"\bat half past\b": "at :30",
    r"\bat (?:a )?quarter past\b": "at :15",
    r"\bat (\d\d?) (?:minutes )?past(?: the hour)?(?! \d)": r"at :\1",
    r"\b(?:week ?|work ?|working |business )days?\b|\bm-f\b": "mon-fri",
    r"\bweeknights?\b": "mon-fri night",
    r"\bweekends?\b": "sat-sun",
    r"\bmwf\b": "mon, wed, fri",
    r"\b(?:except(?: for)?|but not|but|excluding|not)\b": "except",
    r"\bnightly\b": "every night",
    r"\bevery quarter\b": "quarterly",
    r"\b(?:monthly|once (?:a|per|every) month)\b": "month",
    r"\b(?:start|beginning)(?= of\b)": "first",
    r"\bend(?= of\b)": "last",
    r"\bday (\d\d?)(?= of\b)": r"\1th",
}
_NUMBERS = r"\d\d?(?:(?:, ?| and )\d\d?)*(?![\w:])"
# Days of the month without their endings, as in `monthly on 1 and 15`.
_BARE_DATES = rf"(?<=month on ){_NUMBERS}|(?<!at )(?<![\w:]){_NUMBERS}(?= of\b)"
_HOW_OFTEN = {"once": 1, "twice": 2, "2 times": 2, "3 times": 3}
_TIMES = rf"({'|'.join(_HOW_OFTEN)}) (?:a |per |every )?"
_TIMES_A_WEEK = rf"\b(?:{_TIMES}week(?:ly)?|weekly|every week)\b"
_TIMES_A_DAY = rf"\b{_TIMES}(?:day|daily)\b"
_PART_OF_DAY = rf"\b(in the |at )?({'|'.join(PARTS_OF_DAY)})s?\b"
_INTERVAL = r"\bevery (\d{1,4})? ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)\b"
_WINDOW = rf"(?:from |between )?({CLOCK}) ?(?:-|to|until|till|through|and) ?({CLOCK})"
# Phrases that count days, weeks or months, such as `every 3 days` or `every other monday`.
_COUNTING = re.compile(
    r"\bevery (?:\d+ (?:\w*day|week|month)|other\b|(?:second|third|fourth|2nd|3rd|4th) (?!.*month))"
    r"|\b(?:bi-?(?:week|month)ly|fortnight)"
)
_ONE_OFF = re.compile(r"\b(?:today|tonight|tomorrow|next|this)\b|^in \d|^last \w+day(?!.*month)")
_FILLERS = re.compile(r"\b(?:at|on|every|and|the|of|from)\b|,")


class _UnreadWords:
    """A phrase, from which each part is taken out as it is read."""

    def __init__(self, text: str) -> None:
        self.remaining = text

    def take(self, pattern: str) -> re.Match[str] | None:
        """Remove the first match of `pattern` from what is left, and return that match."""
        match = re.search(pattern, self.remaining)
        if match:
            self.remaining = " ".join(self.remaining.replace(match[0], " ", 1).split())
        return match


def read_phrase(text: str) -> list[CronReading]:
    """Return what a phrase means, or several readings to choose from.

    Raises Unreadable, or UsageError where there is better advice than examples.
    """
    words = plain_words(text)
    for pattern, wording in _SYNONYMS.items():
        words = re.sub(pattern, wording, words)
    words = re.sub(_BARE_DATES, lambda dates: re.sub(r"\d+", r"\g<0>th", dates[0]), words)
    # "second" is a unit of time, unless a day follows it as in `every second monday`.
    if _COUNTING.search(words) and not re.search(_INTERVAL + "(?! [a-z]*day)", words):
        raise UsageError(
            "A schedule follows the calendar, so it cannot count days, weeks or months. "
            "Name the days, as in mon,thu 9am or first Monday of the month."
        )
    if _ONE_OFF.search(words):
        raise Unreadable("A schedule repeats, and does not run just once.")
    # In `every second Tuesday of the month`, "second" is no interval.
    if re.search(_INTERVAL, words) and not re.search(r"\bevery second .*month", words):
        return _read_interval_phrase(_UnreadWords(words))
    return _read_set_times_phrase(_UnreadWords(words))


def _read_interval_phrase(words: _UnreadWords) -> list[CronReading]:
    """Return the readings of a phrase such as `every 2 hours from 9 to 5 on weekdays`."""
    interval = words.take(_INTERVAL)
    assert interval
    number, unit = interval.groups()
    if unit.startswith("s"):
        raise too_often_error()
    minutes = int(number or 1) * (60 if unit.startswith("h") else 1)
    minute_match = words.take(r"(?<!\d):(\d\d?)\b")
    window = words.take(_WINDOW)
    # `between 9 and 5` is a span of time, but `9 and 5` alone is not.
    if window and " and " in window[0] and not window[0].startswith("between"):
        raise Unreadable
    minute_past = int(minute_match[1]) if minute_match else None
    times = read_interval(minutes, window.groups() if window else (), minute_past)
    day_words = _day_words(words.remaining)
    if not day_words:
        return [CronReading(f"{times.fields} * * *", times.words)]
    return [
        CronReading(f"{times.fields} {days.fields}", f"{times.words} on {days.words}")
        for days in read_days(day_words, times_a_week=None)
    ]


def _read_set_times_phrase(words: _UnreadWords) -> list[CronReading]:
    """Return the readings of a phrase such as `mon and thu at 9am`, or `twice a day`."""
    _refuse_unclear_numbers(words.remaining)
    weekly = words.take(_TIMES_A_WEEK)
    daily = words.take(_TIMES_A_DAY)
    part_match = words.take(_PART_OF_DAY)
    times_a_week = _HOW_OFTEN[weekly[1] or "once"] if weekly else None
    times_a_day = _HOW_OFTEN[daily[1]] if daily else None
    part_of_day = part_match[2] if part_match else None

    is_night = "midnight" in words.remaining or part_of_day == "night"
    text = words.remaining.replace("midnight", "12am")
    clocks = re.findall(CLOCK, text)
    _require_one_list_of_times(text)
    day_words = _day_words(re.sub(CLOCK, " ", text))
    if not (clocks or day_words or weekly or daily or part_of_day):
        raise Unreadable
    # `every morning` means each day, while `at 8 in the morning` is a time alone. The match's
    # first group is that "in the" or "at".
    means_each_day = daily or (part_match and not part_match[1])
    names_days = bool(day_words.partition("except")[0])
    if means_each_day and not (weekly or names_days):
        day_words = f"mon-sun {day_words}".strip()

    times = read_times(clocks, part_of_day, times_a_day)
    days = read_days(day_words, times_a_week=times_a_week)
    # A reading's words begin with its earliest time, as HH:MM.
    is_before_dawn = times[0].words < "06"
    if is_night and is_before_dawn and len(days) == 1:
        days = _either_side_of_midnight(days[0], is_only_time=len(clocks) == 1)
    return [
        CronReading(f"{time.fields} {day.fields}", f"{day.words} at {time.words}")
        for time in times
        for day in days
    ]


def _refuse_unclear_numbers(words: str) -> None:
    """Raise Unreadable for a bare number that may or may not be an hour."""
    # The 15 of `every 15` could be minutes.
    if re.search(r"\bevery \d+(?::\d\d)?(?![\w:])", words):
        raise Unreadable
    # The 15 of `monthly 15` could be a date.
    if "month" in words and re.search(r"(?<![\w:])\d+(?![\w:])", words.split("at ")[0]):
        raise Unreadable


def _require_one_list_of_times(words: str) -> None:
    """Refuse different times on different days (`mon 9am, fri 5pm`), and unjoined times."""
    # Split into the text before the first time, between each two times, and after the last.
    before, *between = re.split(CLOCK, words)
    if not between:
        return
    after = between.pop()
    next_word = re.match(r" ?(?:,|and\b)(?: and)?(?: on| every)? (\w+)", after)
    has_day_after = next_word is not None and weekday_called(next_word[1]) is not None
    has_day_between = any(re.search(r"[a-z]", _day_words(separator)) for separator in between)
    if has_day_between or (has_day_after and _day_words(before)):
        raise UsageError("One schedule has the same times on all its days. Add one for each.")
    if not all(re.search(r",|\band\b", separator) for separator in between):
        raise Unreadable


def _day_words(words: str) -> str:
    """Return words about days as `read_days` takes them: ranges with `-`, and no filler words."""
    words = re.sub(r"\b(?:daily|every ?day)\b", "mon-sun", words)
    words = re.sub(r"\b(?:to|through|thru|until|till)\b", "-", words)
    return " ".join(_FILLERS.sub(" ", words).split())


def _either_side_of_midnight(days: CronReading, *, is_only_time: bool) -> list[CronReading]:
    """Return the days after `days`, and `days` themselves, for the user to choose from.

    `Friday at midnight` means Friday's start to some people, and its end to others. `is_only_time`
    says that exactly one time of day was typed. Otherwise no choice is offered, and this raises.
    """
    weekdays = [weekday_called(name) for name in days.words.lower().split(", ")]
    if len(weekdays) == len(DAYS):
        return [days]
    if None in weekdays or not is_only_time:
        raise UsageError("That night is part of two days. Give a time such as 00:00 or 23:59.")
    following = " ".join(DAYS[(day + 1) % 7] for day in weekdays if day is not None)
    return [*read_days(following, times_a_week=None), days]
