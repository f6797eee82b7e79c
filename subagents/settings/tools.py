"""Settings of the agents' tools and of who may use them."""

from dataclasses import dataclass
from typing import Literal

Profile = Literal["open", "standard", "locked"]


@dataclass(frozen=True, kw_only=True)
class ToolSettings:
    profile: Profile = "standard"
