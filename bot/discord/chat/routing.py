"""Finding the conversation that a message or a command belongs to, and queueing its turn."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import discord

from bot.discord.access.servers import caller_of
from bot.discord.chat.exchange import Exchange
from bot.discord.chat.mentions import (
    INTENT_ADVICE,
    is_withheld,
    message_key,
    read_turn,
    replied_to,
)
from bot.discord.chat.surroundings import Backlog, read_backlog
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import is_private
from bot.discord.live.destination import Destination
from bot.discord.live.front_end import create_job
from subagents.base.errors import UsageError
from subagents.conversations.message import Message
from subagents.conversations.places import (
    SCHEDULED,
    add_to_conversation,
    conversation_of,
    recent_conversation,
)
from subagents.conversations.turn_job import TURN
from subagents.engine import Context
from subagents.jobs.job import Job
from subagents.jobs.results import JobFailed
from subagents.jobs.runner import job_runner


async def queue_message(
    destination: Destination, message: discord.Message, forward: discord.Message | None
) -> Callable[[], Awaitable[None]] | None:
    """Queue a message's turn, and return the function that shows it.

    Return None if another bot on the same database has heard the message first.
    """
    context = await _context_of(destination, message)
    job = await create_job(destination, context, TURN, {}, message_key(message))
    if job is None:
        return None
    try:
        return (await _read_message(job, destination, context, message, forward)).show
    except Exception as error:
        failure = JobFailed(error)

    async def report_failure(job: Job) -> JobFailed:
        return failure

    return partial(job_runner(context.engine).run, job, report_failure)


async def _read_message(
    job: Job,
    destination: Destination,
    context: Context,
    message: discord.Message,
    forward: discord.Message | None,
) -> Exchange:
    """Read a message with what it refers to, and queue its turn in the right conversation."""
    bot = destination.bot
    channel = message.channel
    if is_withheld(bot, message):
        # Even with the ping on, Discord hides a reply to the answer of a command.
        raise UsageError(
            "Discord hides that message from me. Send it again with a mention of me, not my role, "
            f"in its text, also if it is a reply; or use /ask. {INTENT_ADVICE}"
        )
    about = replied_to(message)
    joined = await conversation_of(bot.engine.database, about.id) if about else None
    key = await _conversation_key(context, channel, message.id, joined=joined)
    if about and joined == key and about.author == bot.user:
        about = None  # It is in the history.
    backlog = await read_backlog(bot, message.author, channel, message.id)
    question, notices = await read_turn(bot, message, about or forward)
    question = replace(question, attachments=(*question.attachments, *backlog.pieces))
    if not question.text and all(item.is_empty for item in question.attachments):
        advice = "Say what you need, as in: write a commit message. /help lists my commands."
        raise UsageError(" ".join(notices) or advice)
    await add_to_conversation(bot.engine.database, context.caller, key, {message.id, *backlog.ids})
    return Exchange(
        job,
        destination,
        context,
        key,
        question,
        notices=[*notices, *backlog.notices],
        trigger=message,
    )


async def queue_command(interaction: Interaction, context: Context, message: Message) -> Exchange:
    """Queue the turn of `/ask` or `/subagent`, after `Feature.begin`."""
    private = is_private(interaction)
    message.check()
    bot = interaction.client
    channel = interaction.channel
    id = interaction.id
    key = await _conversation_key(context, channel, id, private=private)
    backlog = Backlog() if private else await read_backlog(bot, interaction.user, channel, id)
    message = replace(message, attachments=(*message.attachments, *backlog.pieces), is_typed=True)
    await add_to_conversation(
        context.database, context.caller, key, [id, *backlog.ids], private=private
    )
    job, destination = await _turn_job_for(interaction, context)
    return Exchange(job, destination, context, key, message, notices=backlog.notices, quote=True)


async def answer_click(
    interaction: Interaction, context: Context, message: Message, key: str | None = None
) -> None:
    """Take a button's turn in the conversation `key`, or else in a new thread or in this one."""
    private = is_private(interaction)
    channel = interaction.channel
    is_new = key is None
    if key is None:
        key = await _conversation_key(
            context, channel, interaction.id, joined=str(interaction.id), private=private
        )
    job, destination = await _turn_job_for(interaction, context)
    await Exchange(job, destination, context, key, message, quote=True, wants_thread=is_new).show()


async def _turn_job_for(interaction: Interaction, context: Context) -> tuple[Job, Destination]:
    """Store a command's job. Discord lets only one bot acknowledge a command, so any id will do."""
    destination = Destination.of_command(interaction)
    job = await create_job(destination, context, TURN, {})
    assert job, "a new id is never taken"
    return job, destination


async def _conversation_key(
    context: Context, channel: object, new: int, *, joined: str | None = None, private: bool = False
) -> str:
    """Return the key of the conversation to speak in, which is `new` if there is none yet.

    A thread is one conversation. In a channel each person has theirs, which a reply has `joined`.
    """
    engine = context.engine
    if joined and joined.startswith(SCHEDULED):
        return joined  # It has a conversation of its own in a thread too.
    if isinstance(channel, discord.Thread) and not private:
        return await conversation_of(engine.database, channel.id) or str(channel.id)
    return (
        joined
        or await recent_conversation(engine.database, context.caller, private=private)
        or str(new)
    )


async def _context_of(destination: Destination, message: discord.Message) -> Context:
    """Return the context of a run that a message's author starts, who may be a webhook."""
    author = message.author
    bot = destination.bot
    if message.guild and not isinstance(author, discord.Member):
        # A webhook is no member, yet the server's rules, budgets and bindings hold for it too.
        caller = replace(caller_of(author, message.channel), guild_id=str(message.guild.id))
        return await bot.engine.context(caller)
    return await bot.context_for(author, message.channel)
