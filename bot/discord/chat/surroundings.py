"""What a question can point at without replying to it: its thread, or the forward before it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import discord

from bot.discord.chat.mentions import pieces_in
from bot.discord.interaction.bot import BaseBot
from bot.discord.reading.content import is_blank, text_of, uploads_of
from bot.discord.reading.history import can_read_history
from subagents.conversations.places import filed_among
from subagents.inputs.material import Material, from_text

MOST_EARLIER = 50
_MOST_WITH_FILES = 3
_FORWARD_LASTS = timedelta(minutes=5)


class Forwards:
    """Discord sends a forward and its comment as two messages, and only the second can mention."""

    def __init__(self) -> None:
        self._last: dict[tuple[int, int], discord.Message] = {}

    def before(self, message: discord.Message) -> discord.Message | None:
        """Told of every message. Gives its author's previous one here, if that was a forward."""
        oldest = message.created_at - _FORWARD_LASTS
        self._last = {key: one for key, one in self._last.items() if one.created_at > oldest}
        key = (message.channel.id, message.author.id)
        forward = self._last.pop(key, None)
        if message.message_snapshots and isinstance(message.channel, discord.abc.GuildChannel):
            self._last[key] = message
        return forward


@dataclass
class Backlog:
    """What was said in a thread that its conversation has not heard."""

    pieces: list[Material] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # To be filed in the conversation, so that they are read once. The thread's own is among them.
    ids: list[int] = field(default_factory=list)


async def read_backlog(
    bot: BaseBot, user: discord.User | discord.Member, thread: object, before: int
) -> Backlog:
    if not isinstance(thread, discord.Thread):
        return Backlog()
    earlier = await _last_messages(user, thread, discord.Object(before))
    filed = await filed_among(bot.engine.database, [thread.id, *(one.id for one in earlier)])
    said = [one for one in earlier if one.id not in (thread.id, *filed) and not one.is_system()]
    backlog = Backlog(ids=[one.id for one in said])
    lines = []
    if thread.id not in filed:
        backlog.ids.append(thread.id)
        lines.append(f"Its title: {thread.name}")
        if thread.id != before and (opening := await _opening_message(user, thread)):
            said.insert(0, opening)
        if not bot.settings.message_content and any(map(is_blank, said)):
            backlog.notices.append(
                "I could not read all of this thread: that needs Discord's Message Content intent "
                "(GOFER_MESSAGE_CONTENT)."
            )
        if len(earlier) == MOST_EARLIER:
            backlog.notices.append(f"I read this thread's first and last {MOST_EARLIER} messages.")
    lines += (_entry(one) for one in said if not is_blank(one))
    if lines:
        backlog.pieces.append(Material("earlier in this thread", "\n".join(lines)))
    for message in list(filter(uploads_of, said))[-_MOST_WITH_FILES:]:
        pieces, skipped = await pieces_in(message)
        backlog.pieces += pieces[1:]
        backlog.notices += skipped
    return backlog


async def thread_around(user: discord.User | discord.Member, message: discord.Message) -> str:
    """The thread that a message is in or opens, without that message."""
    thread = message.channel if isinstance(message.channel, discord.Thread) else message.thread
    if thread is None:
        return ""
    said = [await _opening_message(user, thread), *await _last_messages(user, thread)]
    others = {one.id: one for one in said if one and one.id != message.id and not one.is_system()}
    lines = (_entry(one) for one in others.values() if not is_blank(one))
    return "\n".join([f"The thread: {thread.name}", *lines])


async def _last_messages(
    user: discord.User | discord.Member,
    thread: discord.Thread,
    before: discord.Object | None = None,
) -> list[discord.Message]:
    with suppress(discord.HTTPException):
        if can_read_history(user, thread):
            return [one async for one in thread.history(limit=MOST_EARLIER, before=before)][::-1]
    return []


async def _opening_message(
    user: discord.User | discord.Member, thread: discord.Thread
) -> discord.Message | None:
    """The message that a thread was opened on, or a forum post's first."""
    home = thread.parent if isinstance(thread.parent, discord.TextChannel) else thread
    with suppress(discord.HTTPException):
        if can_read_history(user, home):
            return await home.fetch_message(thread.id)
    return None


def _entry(message: discord.Message) -> str:
    """Later lines are indented, so that nobody's text can pose as another's message."""
    files = (f"(attached {one.filename})" for one in uploads_of(message))
    text = " ".join([from_text("a message", text_of(message)).text, *files])
    return "\n  ".join(f"{message.author.display_name}: {text}".splitlines())
