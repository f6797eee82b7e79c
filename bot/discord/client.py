"""The bot: loads the features, and lets only the team through to them."""

from __future__ import annotations

import asyncio
import inspect
import logging
from importlib import import_module
from pkgutil import iter_modules

import discord
from discord import app_commands

from bot.discord.access.application import use_proxy
from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.interaction.feature import Feature
from bot.discord.interaction.responses import parse_action, report_failure, tell
from bot.discord.live.front_end import DiscordFrontEnd
from subagents.agents.subagent_run import load_outside_agents
from subagents.background import Background
from subagents.settings import Settings

log = logging.getLogger(__name__)

_ALREADY_ACKNOWLEDGED = 40060


class GuardedCommandTree(app_commands.CommandTree["Gofer"]):
    """The slash commands, with one check of access and one handler of errors for all."""

    async def interaction_check(self, interaction: discord.Interaction[Gofer], /) -> bool:
        return await interaction.client.admits(interaction)

    async def on_error(self, interaction: Interaction, error: Exception, /) -> None:
        # discord.py wraps a command's exception, and keeps the real one as `original`.
        await _report_unless_answered(interaction, getattr(error, "original", error))


class Gofer(BaseBot, discord.AutoShardedClient):
    """The Discord bot, with all its features.

    It is sharded like `commands.AutoShardedBot`, which cannot be its base since that is no
    `commands.Bot`.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            settings,
            command_prefix=(),
            help_command=None,
            tree_cls=GuardedCommandTree,
            intents=discord.Intents(
                guilds=True, messages=True, message_content=settings.message_content
            ),
            allowed_mentions=discord.AllowedMentions.none(),
            allowed_installs=app_commands.AppInstallationType(guild=True),
            max_messages=None,
            shard_count=1,  # SimCord needs a number. `connect` clears it for the real Discord.
        )

    async def login(self, token: str) -> None:
        use_proxy(self)
        await super().login(token)

    async def setup_hook(self) -> None:
        self.background = Background(self.engine, DiscordFrontEnd(self))
        for feature in await asyncio.to_thread(find_features):
            await self.add_cog(feature(self))
        await self.engine.runner.warm_up()
        if self.engine.settings.agents:
            await load_outside_agents()
        await self.tree.sync()

    async def connect(self, *, reconnect: bool = True) -> None:
        # With no number set, discord.py asks Discord how many shards to open.
        self.shard_count = None  # type: ignore[assignment]
        await super().connect(reconnect=reconnect)

    @property
    def is_connected(self) -> bool:
        return self.is_ready() and not any(shard.is_closed() for shard in self.shards.values())

    async def close(self) -> None:
        if not isinstance(self.loop, asyncio.AbstractEventLoop):
            await self.__aenter__()  # A sharded client cannot close before it has a loop.
        if hasattr(self, "background"):  # Only a bot that has signed in has one.
            # This comes before disconnecting, so that each run can still post that it was stopped.
            await self.background.aclose()
        await super().close()
        await self.engine.aclose()

    async def admits(self, interaction: Interaction) -> bool:
        """Return whether the bot serves this person here. If not, they are told so privately."""
        # A subcommand takes `for_managers` from its top-level group. A click has no command.
        command = getattr(interaction.command, "root_parent", None) or interaction.command
        managing = command is not None and command.extras.get("for_managers", False)
        refusal = await self.access.refusal(
            interaction.user, interaction.guild_id, managing=managing
        )
        if refusal and interaction.type is discord.InteractionType.autocomplete:
            await interaction.response.autocomplete([])
        elif refusal:
            await tell(interaction, refusal)
        return refusal is None

    async def on_ready(self) -> None:
        facts = {"servers": len(self.guilds), "shards": self.shard_count}
        log.info("Connected as %s; commands are registered.", self.user, extra={"facts": facts})
        self.background.start()

    async def on_message(self, message: discord.Message, /) -> None:
        """Do nothing, since there are no prefix commands. Features listen for themselves."""

    async def on_interaction(self, interaction: Interaction) -> None:
        """Pass a button, a menu or a form to the handler that its id names.

        Since the id carries that name, a button works after a restart and holds no memory.
        """
        action = parse_action(interaction)
        if not action or not await self.admits(interaction):
            return
        name, argument = action
        handler = self.actions.get(name)
        try:
            if handler:
                await handler(interaction, argument)
            else:
                await tell(interaction, "That button no longer works. Run the command again.")
        except Exception as error:
            await _report_unless_answered(interaction, error)


async def _report_unless_answered(interaction: Interaction, error: Exception) -> None:
    """Report a failure, unless it is only that another bot with this token was quicker."""
    was_answered = isinstance(error, discord.HTTPException) and error.code == _ALREADY_ACKNOWLEDGED
    if not was_answered:
        await report_failure(interaction, error)


def find_features() -> list[type[Feature]]:
    """Import every module in `cogs`, and return the features that they define."""
    package = import_module("bot.discord.cogs")
    features = []
    for module_info in iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{module_info.name}")
        for _, member in inspect.getmembers(module, inspect.isclass):
            is_defined_here = member.__module__ == module.__name__
            if issubclass(member, Feature) and is_defined_here:
                features.append(member)
    return features
