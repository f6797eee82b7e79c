"""Settings of conversations in Discord and in the terminal."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ChatSettings:
    pass
