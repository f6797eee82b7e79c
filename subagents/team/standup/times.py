"""When a stand-up's period starts, and when a scheduled one is due, as people type them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.base.zones import find_zone

MAX_DAYS = 366
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = {"hours": 1, "hrs": 1, "days": 24, "weeks": 168, "wks": 168}
_DAY_SETS = {"": "mon-fri", "weekdays": "mon-fri", "daily": "mon-sun", "day": "mon-sun"}
_CLOCK = re.compile(r"(?<![\d:.])(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?(?![\w:.])")


def zone_called(name: str) -> ZoneInfo:
    if zone := find_zone(name):
        return zone
    raise UsageError(f"“{shorten(name, 60)}” is not a time zone. Give one such as Europe/Berlin.")


def parse_since(text: str | None, now: datetime) -> datetime:
    """With no text, this time on the last working day. `now` is in the team's time zone."""
    words = " ".join((text or "").lower().split()).strip("\"'`“”")
    words = re.sub(r"^(?:since )?(?:last )?| ago$", "", words)
    if not words:
        return now - timedelta(days={0: 3, 6: 2}.get(now.weekday(), 1))
    since = _moment(words, now) if len(words) <= 40 else None
    if since is None:
        raise UsageError(
            f"I can't read “{shorten(words, 60)}” as a start. "
            "Try yesterday, monday, 3d, 12h, or a date as YYYY-MM-DD."
        )
    if not timedelta(0) <= now - since <= timedelta(days=MAX_DAYS):
        raise UsageError(f"Give a start in the past {MAX_DAYS} days.")
    return since


def _moment(words: str, now: datetime) -> datetime | None:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if words in ("today", "yesterday"):
        return midnight - timedelta(days=words == "yesterday")
    if (day := _weekday(words)) is not None:
        return midnight - timedelta(days=(now.weekday() - day) % 7 or 7)
    if span := re.fullmatch(r"(?:(\d{1,4}(?:\.\d+)?) ?|an? )?([a-z]+)", words):
        for unit, hours in _HOURS.items():
            if unit.startswith(span[2]):
                start = now.astimezone(UTC) - timedelta(hours=float(span[1] or 1) * hours)
                return start.astimezone(now.tzinfo)
    with suppress(ValueError):
        moment = datetime.fromisoformat(words.upper())
        return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    return None


def _weekday(word: str) -> int | None:
    stem = word.removesuffix("s")
    return next(
        (at for at, day in enumerate(_DAYS) if len(stem) > 2 and day.startswith(stem)), None
    )


@dataclass(frozen=True)
class Schedule:
    # Monday is 0.
    days: frozenset[int]
    at: time
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "Schedule":
        """`9:30`, `mon-thu 9am`, `daily 17:00` or `mon, wed 10:15`. With no days, working days."""
        words = text[:200].lower().strip().strip("\"'`“”")
        clocks = _CLOCK.findall(words)
        at = _time(*clocks[0]) if len(clocks) == 1 else None
        rest = re.sub(r"\b(?:at|on|every|and)\b|,", " ", _CLOCK.sub(" ", words)).strip()
        days = _days(_DAY_SETS.get(rest, rest))
        if at is None or not days:
            raise UsageError(
                f"I can't read “{shorten(text, 60)}” as a schedule. "
                "Try 09:30 for working days, mon,thu 9am, daily 17:00, or off."
            )
        return cls(days, at, zone)

    def __str__(self) -> str:
        """In the form that `parse` reads."""
        days = ", ".join(_DAYS[day][:3].title() for day in sorted(self.days))
        return f"{days} at {self.at:%H:%M}"

    def latest(self, moment: datetime) -> datetime:
        """The last time that it was due, at or before `moment`."""
        return max(due for due in self._around(moment) if due <= moment)

    def next(self, moment: datetime) -> datetime:
        return min(due for due in self._around(moment) if due > moment)

    def _around(self, moment: datetime) -> Iterator[datetime]:
        today = moment.astimezone(self.zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-8, 9)):
            if day.weekday() in self.days:
                # In UTC, since times in one zone compare by the clock even across a change of it.
                yield datetime.combine(day, self.at, self.zone).astimezone(UTC)


def _time(hours: str, minutes: str, half: str) -> time | None:
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    is_valid = int(hours) < (13 if half else 24) and int(minutes or 0) < 60
    return time(hour, int(minutes or 0)) if is_valid else None


def _days(text: str) -> frozenset[int] | None:
    days: set[int] = set()
    for part in re.sub(r" *(?:-|–|\bto\b) *", "-", text).split():
        start, dash, end = part.partition("-")
        first, last = _weekday(start), _weekday(end if dash else start)
        if first is None or last is None:
            return None
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)
