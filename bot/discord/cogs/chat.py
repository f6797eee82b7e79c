"""Conversations: mentions and replies, `/ask`, `/subagent` and `/listen`."""

import asyncio
import logging
from dataclasses import replace
from typing import Literal
from weakref import WeakValueDictionary

import discord
from discord import app_commands

from bot.discord.chat.admission import Admission
from bot.discord.chat.mentions import INTENT_ADVICE, is_addressed, message_key
from bot.discord.chat.routing import queue_command, queue_message
from bot.discord.chat.surroundings import Forwards
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.live.destination import Destination
from bot.discord.messages.markup import MAX_CHOICE, MAX_CHOICES, label, size
from bot.discord.messages.reply import Reply, failure_reply
from bot.discord.options.repositories import AUTOCOMPLETE_SECONDS, Choices
from bot.discord.reading.content import is_blank
from bot.discord.reading.inputs import read_attachment
from subagents.agents.catalog import load_catalog
from subagents.agents.types import BUILT_IN
from subagents.base.errors import GoferError, UsageError
from subagents.conversations.message import Message
from subagents.conversations.places import is_listening, set_listening

log = logging.getLogger(__name__)


async def complete_agent(interaction: Interaction, typed: str) -> Choices:
    """Suggest the agents whose names contain `typed`, those that start with it first."""
    try:
        async with asyncio.timeout(AUTOCOMPLETE_SECONDS):
            context = await interaction.client.context_for(interaction.user, interaction.channel)
            agents = list((await load_catalog(context)).agents.values())
    except (TimeoutError, GoferError):
        agents = list(BUILT_IN.values())
    wanted = typed.strip().removeprefix("@").casefold()
    matching = [
        agent
        for agent in agents
        if wanted in agent.name.casefold() and size(agent.name) <= MAX_CHOICE
    ]
    matching.sort(key=lambda agent: not agent.name.casefold().startswith(wanted))
    return [
        app_commands.Choice(name=label(f"{agent.name} · {agent.description}"), value=agent.name)
        for agent in matching[:MAX_CHOICES]
    ]


class Chat(Feature):
    """Answers messages, `/ask` and `/subagent`, and has `/listen`."""

    async def cog_load(self) -> None:
        self._admission = Admission(self.bot)
        self._forwards = Forwards()
        self._arrival_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        problem = await self.bot.engine.sandbox.problem()
        if problem:
            log.warning("%s", problem)
        if not self.bot.settings.message_content:
            log.info("I answer mentions and commands. %s", INTENT_ADVICE)

    @Feature.listener()
    async def on_message(self, message: discord.Message) -> None:
        """Answer a message that is meant for the bot, in the order of arrival."""
        bot = self.bot
        channel = message.channel
        if not self._admission.may_be_heard(message):
            return
        addressed = is_addressed(bot, message)
        forward = self._forwards.before(message)
        # In a thread, `/listen` can have the bot answer messages that do not address it.
        may_overhear = bot.settings.message_content and isinstance(channel, discord.Thread)
        if not (addressed or may_overhear):
            return
        async with self._arrival_lock(channel.id):
            is_for_bot = addressed or await self._overhears(message)
            if not is_for_bot:
                return
            if not await self._admission.admits(message, addressed=addressed):
                return
            destination = Destination.of_message(bot, message)
            try:
                show_turn = await queue_message(destination, message, forward)
            except Exception as error:
                await destination.post(failure_reply(bot.engine, error), message_key(message))
                return
        if show_turn:
            await show_turn()

    @app_commands.command(extras={"example": "/ask prompt: what changed in api today?"})
    @app_commands.describe(
        prompt="What you need",
        file="A log, source file or screenshot",
        private="Show it only to you",
    )
    @answers_errors
    async def ask(
        self,
        interaction: Interaction,
        prompt: str,
        file: discord.Attachment | None = None,
        private: bool = False,
    ) -> None:
        """Ask Gofer anything. Mentioning it does the same."""
        await self._answer(interaction, Message(prompt), file, private=private)

    @app_commands.command(
        extras={"example": "/subagent agent: explore prompt: where is auth handled?"}
    )
    @app_commands.describe(
        agent="Which subagent",
        prompt="What it should do",
        file="A log, source file or screenshot",
        private="Show it only to you",
    )
    @app_commands.autocomplete(agent=complete_agent)
    @answers_errors
    async def subagent(
        self,
        interaction: Interaction,
        agent: str,
        prompt: str,
        file: discord.Attachment | None = None,
        private: bool = False,
    ) -> None:
        """Hand an assignment straight to one subagent."""
        # A suggestion that was copied, or edited after it was picked, arrives as its label:
        # "name · description".
        name = agent.partition(" · ")[0].strip().removeprefix("@") or agent
        await self._answer(interaction, Message(prompt, agent=name), file, private=private)

    @app_commands.command(extras={"example": "/listen to: everything"})
    @app_commands.describe(to="Every message here, or only mentions and replies")
    @answers_errors
    async def listen(self, interaction: Interaction, to: Literal["everything", "mentions"]) -> None:
        """Choose what Gofer answers in this thread."""
        everything = to == "everything"
        if not isinstance(interaction.channel, discord.Thread):
            raise UsageError("/listen is for threads. In a channel I answer mentions and replies.")
        if everything and not self.bot.settings.message_content:
            raise UsageError(f"I can read only messages that mention me. {INTENT_ADVICE}")
        context = await self.begin(interaction)
        await set_listening(self.bot.engine.database, context.caller, on=everything)
        if everything:
            text = "I now answer every message in this thread. `/listen to: mentions` ends that."
        else:
            text = "I answer mentions and replies."
        await deliver(interaction, Reply(text))

    async def _answer(
        self,
        interaction: Interaction,
        message: Message,
        file: discord.Attachment | None,
        *,
        private: bool,
    ) -> None:
        """Take the turn of `/ask` or `/subagent`, and show its answer."""
        context = await self.begin(interaction, private=private)
        if file:
            message = replace(message, attachments=(await read_attachment(file),))
        async with self._arrival_lock(interaction.channel_id or 0):
            exchange = await queue_command(interaction, context, message)
        await exchange.show()

    def _arrival_lock(self, channel_id: int) -> asyncio.Lock:
        """Return the lock to hold until a channel's message is queued.

        The lock keeps a message that is quick to read from overtaking a slow one.
        """
        return self._arrival_locks.setdefault(channel_id, asyncio.Lock())

    async def _overhears(self, message: discord.Message) -> bool:
        """Return whether a message has content, and is in a thread where `/listen` is on."""
        if is_blank(message):
            return False
        try:
            return await is_listening(self.bot.engine.database, message.channel.id)
        except GoferError as error:
            log.warning("A message in thread %s was passed over. %s", message.channel.id, error)
            return False
