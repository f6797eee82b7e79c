"""When a stand-up's period starts, as people type it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.base.zones import find_zone

MAX_DAYS = 366
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = {"hours": 1, "hrs": 1, "days": 24, "weeks": 168, "wks": 168}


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
    if (day := weekday_called(words)) is not None:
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


def weekday_called(word: str) -> int | None:
    """Monday is 0."""
    stem = word.removesuffix("s")
    return next((at for at, day in enumerate(DAYS) if len(stem) > 2 and day.startswith(stem)), None)
