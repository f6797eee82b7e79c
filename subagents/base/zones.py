"""Lookup of time zones by the names that people type."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones


@cache
def zone_names() -> dict[str, str]:
    """Return every time zone's proper name, keyed by that name in lower case."""
    return {name.lower(): name for name in sorted(available_timezones())}


def find_zone(name: str) -> ZoneInfo | None:
    """Return the time zone called `name`, in any letter case and with spaces for underscores."""
    proper = zone_names().get(name.strip().lower().replace(" ", "_"))
    return ZoneInfo(proper) if proper else None
