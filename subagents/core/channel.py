"""The chat channel that a run was started in."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True)
class ChannelMessage:
    author: str
    at: datetime
    text: str
    link: str


@dataclass(frozen=True)
class ChannelPage:
    name: str
    # Oldest first.
    messages: list[ChannelMessage]
    # Where to go on for older ones, if there may be any.
    before: str = ""
    # What could not be read, as a sentence for the reply.
    notice: str = ""


class Channel(Protocol):
    @property
    def is_private_thread(self) -> bool: ...

    async def read(self, link: str, before: str, limit: int, *, privately: bool) -> ChannelPage:
        """The last messages here, or what `link` leads to. `privately`, only the asker reads."""
