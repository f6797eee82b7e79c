"""The protocol between background work and a chat service such as Discord."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from subagents.base.errors import GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.engine import Context

# One message, ready to be sent, as JSON in the front end's own form. It holds no secret, and it
# names the people whom it may ping.
Post = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a job reports."""

    guild_id: str | None
    # None for direct messages to `user_id`.
    channel_id: str | None
    # The person who gets a direct message with whatever the channel refuses.
    user_id: str | None = None
    # Whether only that person may read the messages.
    is_private: bool = False

    def in_direct_messages(self) -> "Place":
        return Place(guild_id=self.guild_id, channel_id=None, user_id=self.user_id)


@dataclass(frozen=True)
class MessageAddress:
    """A message that has been posted."""

    # None for the channel of whichever recipient is given the address.
    channel_id: str | None
    id: str


class ServiceUnreachable(GoferError):
    """The chat service did not answer. The request may have taken effect, and can be repeated."""


class ChannelDeleted(GoferError):
    def __init__(self) -> None:
        super().__init__("The channel has been deleted.")


class OwnerNotServed(GoferError):
    """A job's owner can no longer start work in its channel. The text is the reason."""


class Recipient(Protocol):
    """One place, as the front end reaches it. Any request may raise ServiceUnreachable."""

    async def render(self, result: object) -> list[Post]:
        """Turn a typed result into messages."""

    def render_status(self, progress: object, job_id: str) -> Post:
        """Turn a job's typed progress into a message with a Stop button."""

    async def post(self, post: Post, key: str) -> MessageAddress | None:
        """Post a message, and return None if that is refused. Raises ChannelDeleted.

        `key` is the same on every try at this message.
        """

    async def edit(self, message: MessageAddress, post: Post) -> bool:
        """Replace a message, and return whether that was allowed."""

    async def find(
        self, post: Post, since: datetime, besides: Collection[MessageAddress]
    ) -> MessageAddress | None:
        """Return the copy of `post` that an earlier try has left, or None if there is none.

        That try began at `since`. The messages in `besides` are accounted for, and do not count.
        """

    async def find_status(self, job_id: str) -> MessageAddress | None:
        """Look for a job's status among the latest messages."""

    async def ask(
        self,
        request: ApprovalRequest,
        on_change: Callable[[Sequence[MessageAddress]], Awaitable[None]],
    ) -> Verdict:
        """Ask for an approval. `on_change` gets the requests that are open here, as they change."""


class FrontEnd(Protocol):
    """A chat service, and the clock that its messages are dated by."""

    def now(self) -> datetime: ...

    async def sleep(self, seconds: float) -> None: ...

    async def serves(self, guild_id: str | None) -> bool:
        """Return whether this process may work for that server, or with None in direct messages."""

    def recipient(self, place: Place) -> Recipient: ...

    async def context_for(self, user_id: str, place: Place) -> Context:
        """Return the context that a command of this person's would get in that place now.

        Raises OwnerNotServed, ChannelDeleted or ServiceUnreachable.
        """
