"""The person who makes a request."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Caller:
    """A person, and the server and channel that they ask in. A terminal has neither."""

    user_id: str
    name: str
    guild_id: str | None = None
    channel_id: str | None = None
    # The channel that a thread belongs to.
    parent_channel_id: str | None = None
    role_ids: tuple[str, ...] = ()
    is_admin: bool = False
    # This is set for a request in a comment on a forge, which runs under another user's id.
    forge_account: str | None = None

    @property
    def at_terminal(self) -> bool:
        return not (self.guild_id or self.channel_id)
