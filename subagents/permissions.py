"""What a run may do."""

from dataclasses import dataclass

from subagents.settings.tools import Profile


@dataclass(frozen=True)
class Permissions:
    profile: Profile
