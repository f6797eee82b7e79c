"""Time zones by the names that people type."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones


@cache
def zone_names() -> dict[str, str]:
    """Every zone's proper name, by its lower-case one."""
    return {name.lower(): name for name in sorted(available_timezones())}


def find_zone(name: str) -> ZoneInfo | None:
    proper = zone_names().get(name.strip().lower().replace(" ", "_"))
    return ZoneInfo(proper) if proper else None
