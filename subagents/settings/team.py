"""Settings of shared work, the radar and the stand-up."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TeamSettings:
    pass
