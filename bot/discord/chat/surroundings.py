"""What a question can point at without replying to it: its thread, or the forward before it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import discord

from bot.discord.chat.mentions import pieces_in
from bot.discord.interaction.bot import BaseBot
from bot.discord.reading.content import is_blank, text_of, uploads_of
from bot.discord.reading.history import can_read_history
from subagents.conversations.places import already_in_conversations
from subagents.inputs.material import Material, from_text

MOST_EARLIER = 50
_MOST_WITH_FILES = 3
_FORWARD_LIFETIME = timedelta(minutes=5)


class Forwards:
    """Remembers recent forwards, so that the comment that follows one can be about it.

    Discord sends a forward and its comment as two messages, and only the second can mention the
    bot.
    """

    def __init__(self) -> None:
        self._last_by_channel_and_author: dict[tuple[int, int], discord.Message] = {}

    def before(self, message: discord.Message) -> discord.Message | None:
        """Return the author's previous message in this channel, if that was a recent forward.

        Call this for every message, since it also notes the forwards.
        """
        oldest = message.created_at - _FORWARD_LIFETIME
        self._last_by_channel_and_author = {
            key: forward
            for key, forward in self._last_by_channel_and_author.items()
            if forward.created_at > oldest
        }
        key = (message.channel.id, message.author.id)
        forward = self._last_by_channel_and_author.pop(key, None)
        is_forward = bool(message.message_snapshots)
        if is_forward and isinstance(message.channel, discord.abc.GuildChannel):
            self._last_by_channel_and_author[key] = message
        return forward


@dataclass
class Backlog:
    """What was said in a thread that its conversation has not heard."""

    pieces: list[Material] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # These ids join the conversation, so that each is read once. The thread's own is among them.
    ids: list[int] = field(default_factory=list)


async def read_backlog(
    bot: BaseBot, user: discord.User | discord.Member, thread: object, before: int
) -> Backlog:
    """Read a thread's messages, up to the id `before`, that its conversation has not heard.

    Outside a thread the backlog is empty.
    """
    if not isinstance(thread, discord.Thread):
        return Backlog()
    earlier = await _last_messages(user, thread, discord.Object(before))
    ids = [thread.id, *(message.id for message in earlier)]
    heard_ids = await already_in_conversations(bot.engine.database, ids)
    skipped_ids = {thread.id, *heard_ids}
    unheard = [
        message for message in earlier if message.id not in skipped_ids and not message.is_system()
    ]
    backlog = Backlog(ids=[message.id for message in unheard])

    lines = []
    is_first_reading = thread.id not in heard_ids
    if is_first_reading:
        backlog.ids.append(thread.id)
        lines.append(f"Its title: {thread.name}")
        # A forum post's opening message has the thread's id. It is not read again here if it is
        # the very question that is being answered.
        opening = await _opening_message(user, thread) if thread.id != before else None
        if opening:
            unheard.insert(0, opening)
        if not bot.settings.message_content and any(map(is_blank, unheard)):
            backlog.notices.append(
                "I could not read all of this thread: that needs Discord's Message Content intent "
                "(GOFER_MESSAGE_CONTENT)."
            )
        if len(earlier) == MOST_EARLIER:
            backlog.notices.append(
                "This thread is long, so I read only its opening message and its last "
                f"{MOST_EARLIER} messages."
            )
    lines += [_transcript_entry(message) for message in unheard if not is_blank(message)]
    if lines:
        backlog.pieces.append(Material("earlier in this thread", "\n".join(lines)))

    with_files = [message for message in unheard if uploads_of(message)]
    for message in with_files[-_MOST_WITH_FILES:]:
        pieces, notices = await pieces_in(message)
        backlog.pieces += pieces[1:]  # The first piece is the text, which is among the lines.
        backlog.notices += notices
    return backlog


async def thread_around(user: discord.User | discord.Member, message: discord.Message) -> str:
    """Return the text of the thread that a message is in or opens, without that message.

    The text is "" if there is no thread. It has only the messages that `user` may read.
    """
    thread = message.channel if isinstance(message.channel, discord.Thread) else message.thread
    if thread is None:
        return ""
    messages = [await _opening_message(user, thread), *await _last_messages(user, thread)]
    # Keying by id drops a duplicate: a forum post's opening message may be among the last too.
    by_id = {other.id: other for other in messages if other and not other.is_system()}
    by_id.pop(message.id, None)
    lines = [_transcript_entry(other) for other in by_id.values() if not is_blank(other)]
    return "\n".join([f"The thread: {thread.name}", *lines])


async def _last_messages(
    user: discord.User | discord.Member,
    thread: discord.Thread,
    before: discord.Object | None = None,
) -> list[discord.Message]:
    """Return a thread's latest messages, oldest first, or none if `user` may not read them."""
    with suppress(discord.HTTPException):
        if can_read_history(user, thread):
            history = thread.history(limit=MOST_EARLIER, before=before)
            newest_first = [message async for message in history]
            return newest_first[::-1]
    return []


async def _opening_message(
    user: discord.User | discord.Member, thread: discord.Thread
) -> discord.Message | None:
    """Return the message that opened a thread or a forum post, or None if it cannot be read."""
    # That message has the thread's id. It is in the parent channel, or in the forum post itself.
    channel = thread.parent if isinstance(thread.parent, discord.TextChannel) else thread
    with suppress(discord.HTTPException):
        if can_read_history(user, channel):
            return await channel.fetch_message(thread.id)
    return None


def _transcript_entry(message: discord.Message) -> str:
    """Return a message as `author: text`, with the names of its files.

    Later lines are indented, so that nobody's text can pose as another person's message.
    """
    files = (f"(attached {upload.filename})" for upload in uploads_of(message))
    text = " ".join([from_text("a message", text_of(message)).text, *files])
    return "\n  ".join(f"{message.author.display_name}: {text}".splitlines())
