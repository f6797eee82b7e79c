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

    `forward` is the message that its author forwarded just before, if any. Return None if another
    bot on the same database has heard the message first.
    """
    context = await _context_of(destination, message)
    job = await create_job(destination, context, TURN, {}, message_key(message))
    if job is None:
        return None
    try:
        return (await _read_message(job, destination, context, message, forward)).show
    except Exception as error:
        failure = JobFailed(error)

    # The job is stored already, so it is run with the error as its result.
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
        # The advice covers replies too: Discord hides a reply to a command's answer from the bot,
        # even if the reply pings the bot.
        raise UsageError(
            "Discord hides that message from me. Send it again with a mention of me, not my role, "
            f"in its text, also if it is a reply; or use /ask. {INTENT_ADVICE}"
        )
    about = replied_to(message)
    replied_key = await conversation_of(bot.engine.database, about.id) if about else None
    key = await _conversation_key(context, channel, message.id, preferred_key=replied_key)
    is_own_earlier_answer = about and replied_key == key and about.author == bot.user
    if is_own_earlier_answer:
        about = None  # The conversation's history has that answer, so it is not attached again.
    backlog = await read_backlog(bot, message.author, channel, message.id)
    question, notices = await read_turn(bot, message, about or forward)
    question = replace(question, attachments=(*question.attachments, *backlog.pieces))
    is_empty = not question.text and all(item.is_empty for item in question.attachments)
    if is_empty:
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
    """Run and show the turn that a button starts, in the conversation `key`.

    With no `key`, a click in a thread joins the thread's conversation. A click elsewhere starts a
    new conversation, which moves to a thread if it can.
    """
    private = is_private(interaction)
    channel = interaction.channel
    is_new = key is None
    if key is None:
        key = await _conversation_key(
            context, channel, interaction.id, preferred_key=str(interaction.id), private=private
        )
    job, destination = await _turn_job_for(interaction, context)
    await Exchange(job, destination, context, key, message, quote=True, wants_thread=is_new).show()


async def _turn_job_for(interaction: Interaction, context: Context) -> tuple[Job, Destination]:
    """Store the job for a command's turn, and return it with its destination.

    Unlike a message's job, it needs no id that all bots agree on, since Discord lets only one bot
    acknowledge a command.
    """
    destination = Destination.of_command(interaction)
    job = await create_job(destination, context, TURN, {})
    assert job, "a new id is never taken"
    return job, destination


async def _conversation_key(
    context: Context,
    channel: object,
    new_id: int,
    *,
    preferred_key: str | None = None,
    private: bool = False,
) -> str:
    """Return the key of the conversation to speak in, which is `new_id` if there is none yet.

    A thread is one conversation, except for `private` turns. Elsewhere the key is `preferred_key`,
    such as that of the message replied to, or else that of the caller's recent conversation.
    """
    engine = context.engine
    if preferred_key and preferred_key.startswith(SCHEDULED):
        return preferred_key  # A scheduled prompt keeps its own conversation, even in a thread.
    if isinstance(channel, discord.Thread) and not private:
        return await conversation_of(engine.database, channel.id) or str(channel.id)
    return (
        preferred_key
        or await recent_conversation(engine.database, context.caller, private=private)
        or str(new_id)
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
