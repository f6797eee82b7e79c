"""A subscribed channel, as the audience of alerts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import discord

from bot.discord.messages.reply import arguments_of
from bot.discord.render.alerts import alerts_reply
from subagents.engine import Engine
from subagents.team.alerts.pings import members_of
from subagents.team.alerts.watcher import Alert

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlertChannel:
    engine: Engine
    target: discord.PartialMessageable

    async def post(self, alerts: Sequence[Alert]) -> str:
        return str((await self.target.send(**await self._arguments(alerts))).id)

    async def revise(self, message_id: str, alerts: Sequence[Alert]) -> None:
        message = self.target.get_partial_message(int(message_id))
        try:
            await message.edit(**await self._arguments(alerts, editing=True))
        except discord.DiscordServerError:
            raise
        except discord.HTTPException as error:  # It is deleted, or its thread is archived.
            log.info("An alert in channel %s stays as it was. %s", self.target.id, error)

    async def _arguments(self, alerts: Sequence[Alert], *, editing: bool = False) -> dict[str, Any]:
        members = await members_of(self.engine.database, str(self.target.guild_id))
        return arguments_of(self.engine, alerts_reply(alerts, members), editing=editing)
