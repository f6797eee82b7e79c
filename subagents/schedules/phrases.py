"""Reading a schedule from plain English. Every word must be understood, or none is."""

import re

from subagents.base.errors import UsageError
from subagents.base.time_words import CLOCK, DAYS, plain_words, weekday_called
from subagents.schedules.days import read_days
from subagents.schedules.hours import PARTS_OF_DAY, read_interval, read_times, too_often
from subagents.schedules.readings import CronReading, Unreadable

# In this order, each is replaced by the one wording that is read below.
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
_A_WEEK = rf"\b(?:{_TIMES}week(?:ly)?|weekly|every week)\b"
_A_DAY = rf"\b{_TIMES}(?:day|daily)\b"
_PART_OF_DAY = rf"\b(in the |at )?({'|'.join(PARTS_OF_DAY)})s?\b"
_INTERVAL = r"\bevery (\d{1,4})? ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)\b"
_WINDOW = rf"(?:from |between )?({CLOCK}) ?(?:-|to|until|till|through|and) ?({CLOCK})"
_COUNTING = re.compile(
    r"\bevery (?:\d+ (?:\w*day|week|month)|other\b|(?:second|third|fourth|2nd|3rd|4th) (?!.*month))"
    r"|\b(?:bi-?(?:week|month)ly|fortnight)"
)
_ONE_OFF = re.compile(r"\b(?:today|tonight|tomorrow|next|this)\b|^in \d|^last \w+day(?!.*month)")
_FILLERS = re.compile(r"\b(?:at|on|every|and|the|of|from)\b|,")


class _Words:
    """A phrase, from which each part is taken out as it is read."""

    def __init__(self, text: str) -> None:
        self.left = text

    def take(self, pattern: str) -> re.Match[str] | None:
        found = re.search(pattern, self.left)
        if found:
            self.left = " ".join(self.left.replace(found[0], " ", 1).split())
        return found


def read_phrase(text: str) -> list[CronReading]:
    """Return one reading, or several to choose from. Raises Unreadable or UsageError."""
    words = plain_words(text)
    for pattern, wording in _SYNONYMS.items():
        words = re.sub(pattern, wording, words)
    words = re.sub(_BARE_DATES, lambda dates: re.sub(r"\d+", r"\g<0>th", dates[0]), words)
    if _COUNTING.search(words) and not re.search(_INTERVAL + "(?! [a-z]*day)", words):
        raise UsageError(
            "A schedule follows the calendar, so it cannot count days, weeks or months. "
            "Name the days, as in mon,thu 9am or first Monday of the month."
        )
    if _ONE_OFF.search(words):
        raise Unreadable("A schedule repeats, and does not run just once.")
    if re.search(_INTERVAL, words) and not re.search(r"\bevery second .*month", words):
        return _at_intervals(_Words(words))
    return _at_set_times(_Words(words))


def _at_intervals(words: _Words) -> list[CronReading]:
    interval = words.take(_INTERVAL)
    assert interval
    if interval[2].startswith("s"):
        raise too_often()
    minutes = int(interval[1] or 1) * (60 if interval[2].startswith("h") else 1)
    past = words.take(r"(?<!\d):(\d\d?)\b")
    window = words.take(_WINDOW)
    if window and " and " in window[0] and not window[0].startswith("between"):
        raise Unreadable
    times = read_interval(minutes, window.groups() if window else (), past and int(past[1]))
    rest = _day_words(words.left)
    if not rest:
        return [CronReading(f"{times.fields} * * *", times.words)]
    return [
        CronReading(f"{times.fields} {days.fields}", f"{times.words} on {days.words}")
        for days in read_days(rest, times_a_week=None)
    ]


def _at_set_times(words: _Words) -> list[CronReading]:
    # The 15 of `every 15` could be minutes as well as an hour.
    if re.search(r"\bevery \d+(?::\d\d)?(?![\w:])", words.left):
        raise Unreadable
    # Nor need that of `monthly 15` be an hour.
    if "month" in words.left and re.search(r"(?<![\w:])\d+(?![\w:])", words.left.split("at ")[0]):
        raise Unreadable
    a_week = words.take(_A_WEEK)
    a_day = words.take(_A_DAY)
    part = words.take(_PART_OF_DAY)
    says_midnight = "midnight" in words.left
    timed = words.left.replace("midnight", "12am")
    clocks = re.findall(CLOCK, timed)
    _check_one_list(timed)
    rest = _day_words(re.sub(CLOCK, " ", timed))
    if not (clocks or rest or a_week or a_day or part):
        raise Unreadable
    # `every morning` names the days, while `at 8 in the morning` is a time alone.
    if not a_week and (a_day or (part and not part[1])) and rest.partition("except")[0] == "":
        rest = f"mon-sun {rest}".strip()

    times = read_times(clocks, part and part[2], a_day and _HOW_OFTEN[a_day[1]])
    days = read_days(rest, times_a_week=a_week and _HOW_OFTEN[a_week[1] or "once"])
    is_night = says_midnight or (part and part[2] == "night")
    if is_night and len(days) == 1 and times[0].words < "06":
        days = _either_side_of_midnight(days[0], is_only_time=len(clocks) == 1)
    return [
        CronReading(f"{time.fields} {day.fields}", f"{day.words} at {time.words}")
        for time in times
        for day in days
    ]


def _check_one_list(words: str) -> None:
    """Refuse `mon 9am, fri 5pm`, and times that nothing joins."""
    first, *between = re.split(CLOCK, words)
    if not between:
        return
    last = between.pop()
    goes_on = re.match(r" ?(?:,|and\b)(?: and)?(?: on| every)? (\w+)", last)
    has_more_days = _day_words(first) and goes_on and weekday_called(goes_on[1]) is not None
    if has_more_days or any(re.search(r"[a-z]", _day_words(joint)) for joint in between):
        raise UsageError("One schedule has the same times on all its days. Add one for each.")
    if not all(re.search(r",|\band\b", joint) for joint in between):
        raise Unreadable


def _day_words(words: str) -> str:
    words = re.sub(r"\b(?:daily|every ?day)\b", "mon-sun", words)
    words = re.sub(r"\b(?:to|through|thru|until|till)\b", "-", words)
    return " ".join(_FILLERS.sub(" ", words).split())


def _either_side_of_midnight(days: CronReading, *, is_only_time: bool) -> list[CronReading]:
    """`Friday at midnight` is as Friday starts to some, and as it ends to others."""
    named = [weekday_called(name) for name in days.words.lower().split(", ")]
    if len(named) == len(DAYS):
        return [days]
    if None in named or not is_only_time:
        raise UsageError("That night is part of two days. Give a time such as 00:00 or 23:59.")
    following = " ".join(DAYS[(day + 1) % 7] for day in named if day is not None)
    return [*read_days(following, times_a_week=None), days]
