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
    """One page of a channel's messages."""

    name: str
    # The oldest message comes first.
    messages: list[ChannelMessage]
    # The value to pass to `Channel.read` for older messages; empty if there are none.
    before: str = ""
    # What could not be read, as a sentence for the reply.
    notice: str = ""


class Channel(Protocol):
    """A chat channel whose messages an agent can read. The front end implements it."""

    @property
    def is_private_thread(self) -> bool: ...

    async def read(self, link: str, before: str, limit: int, *, privately: bool) -> ChannelPage:
        """Return up to `limit` recent messages of this channel, or those that `link` leads to.

        `before` asks for an older page. `privately` says that only the asker will see the reply.
        """
