"""Settings of shared work, the radar and the stand-up."""

from dataclasses import dataclass
from typing import Annotated

from subagents.settings.values import Positive


def _check_zone(name: str) -> None:
    from subagents.standup.zones import find_zone

    if find_zone(name) is None:
        raise ValueError("must be a time zone such as Europe/Berlin")


@dataclass(frozen=True, kw_only=True)
class TeamSettings:
    snapshot_days: Annotated[float, Positive] = 3.0
    share_file_megabytes: Annotated[float, Positive] = 1.0
    share_seconds: Annotated[float, Positive] = 30.0
    share_machine: str | None = None
    timezone: Annotated[str, _check_zone] = "UTC"
