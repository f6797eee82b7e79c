"""`/settings`, for those who may manage the server."""

from dataclasses import replace
from typing import Literal

import discord
from discord import app_commands

from bot.discord.access.servers import discord_names
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.messages.markup import MAX_CHOICE, MAX_CHOICES, plain
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices
from bot.discord.render.settings import audit_card, change_in_words, mention, settings_card
from subagents.admin import server_settings
from subagents.admin.audit import read_audit
from subagents.admin.policy import model_choices
from subagents.admin.rules import SERVER, load_rules
from subagents.agents.delegation import effects
from subagents.base.errors import UsageError
from subagents.base.text import count
from subagents.engine import Context

RuledChannel = discord.TextChannel | discord.VoiceChannel | discord.ForumChannel | discord.Thread

_AUDIT_SHOWN = 10
_AUDIT_ATTACHED = 500
_PRIVATE = "Show it only to you"
_CONFIRM = "Erase it for good; otherwise only count"
_TARGET_OPTIONS = {"channel": "Only here and in its threads", "role": "Only for this role"}


async def _complete_task(interaction: Interaction, typed: str) -> Choices:
    return _matching_choices(server_settings.task_choices(interaction.client.settings), typed)


async def _complete_model(interaction: Interaction, typed: str) -> Choices:
    return _matching_choices(model_choices(interaction.client.settings), typed)


class ServerSettings(Feature):
    """The `/settings` commands."""

    settings = app_commands.Group(
        name="settings",
        description="Permissions, approvers, models and budgets in this server.",
        guild_only=True,
        default_permissions=discord.Permissions(manage_guild=True),
        # A server can override the default above, so `Access` checks the permission too.
        extras={"example": "/settings profile profile: locked", "for_managers": True},
    )

    @settings.command()
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def show(self, interaction: Interaction, private: bool = True) -> None:
        """Show this server's settings."""
        context = await self.begin(interaction, private=private)
        rules = await load_rules(context.database, context.caller.guild_id)
        await deliver(interaction, settings_card(context, rules))

    @settings.command()
    @app_commands.describe(
        profile="open acts, standard asks first, locked only reads", **_TARGET_OPTIONS
    )
    @answers_errors
    async def profile(
        self,
        interaction: Interaction,
        profile: Literal["open", "standard", "locked", "default"],
        channel: RuledChannel | None = None,
        role: discord.Role | None = None,
    ) -> None:
        """Set what agents may do in the server, in a channel or for a role."""
        context = await self._begin_naming_channel(interaction, channel)
        target = _rule_target(channel, role)
        new_profile = None if profile == "default" else profile
        change = await server_settings.set_profile(context, target, new_profile)
        await _confirm_change(interaction, change, target)

    @settings.command()
    @app_commands.describe(
        tools="Such as read_file, grep; or all, none or default", **_TARGET_OPTIONS
    )
    @answers_errors
    async def tools(
        self,
        interaction: Interaction,
        tools: app_commands.Range[str, 1, 400],
        channel: RuledChannel | None = None,
        role: discord.Role | None = None,
    ) -> None:
        """Set which tools agents get in the server, in a channel or for a role."""
        context = await self._begin_naming_channel(interaction, channel)
        target = _rule_target(channel, role)
        change = await server_settings.set_tools(context, target, tools, effects(context.settings))
        await _confirm_change(interaction, change, target)

    @settings.command()
    @app_commands.describe(who="Admins always may", role="Or the members of this role")
    @answers_errors
    async def approvers(
        self,
        interaction: Interaction,
        who: Literal["requester", "admins"] | None = None,
        role: discord.Role | None = None,
    ) -> None:
        """Set who may allow an agent's edits and commands."""
        context = await self.begin(interaction, private=True)
        has_both_or_neither = (who is None) == (role is None)
        if has_both_or_neither:
            raise UsageError("Give either the option “who” or the option “role”, but not both.")
        approvers = None  # This stands for the default, which is the requester.
        if role:
            approvers = f"role:{role.id}"
        elif who == "admins":
            approvers = "admins"
        await _confirm_change(interaction, await server_settings.set_approvers(context, approvers))

    @settings.command()
    @app_commands.describe(task="An errand or an agent type", model="Leave out for the default")
    @app_commands.autocomplete(task=_complete_task, model=_complete_model)
    @answers_errors
    async def model(self, interaction: Interaction, task: str, model: str | None = None) -> None:
        """Set the model for a task."""
        context = await self.begin(interaction, private=True)
        await _confirm_change(interaction, await server_settings.set_model(context, task, model))

    @settings.command()
    @app_commands.describe(
        period="Days and months are in UTC",
        dollars="Leave out for the most that the operator allows",
        per="For the whole server, or for each member",
    )
    @answers_errors
    async def budget(
        self,
        interaction: Interaction,
        period: Literal["daily", "monthly"],
        dollars: float | None = None,
        per: Literal["server", "member"] = "server",
    ) -> None:
        """Set how much model calls may cost."""
        context = await self.begin(interaction, private=True)
        setting = f"user_{period}_budget" if per == "member" else f"{period}_budget"
        await _confirm_change(
            interaction, await server_settings.set_budget(context, setting, dollars)
        )

    @settings.command()
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def audit(self, interaction: Interaction, private: bool = True) -> None:
        """Show who changed settings and who approved what."""
        context = await self.begin(interaction, private=private)
        entries = await read_audit(context.database, str(interaction.guild_id), _AUDIT_ATTACHED)
        await deliver(interaction, audit_card(entries, _AUDIT_SHOWN))

    @settings.command(name="forget-user")
    @app_commands.describe(user="A member, or the id of one who left", confirm=_CONFIRM)
    @answers_errors
    async def forget_user(
        self, interaction: Interaction, user: discord.User, confirm: bool = False
    ) -> None:
        """Erase what Gofer stores about someone in this server."""
        await self._forget(interaction, str(user.id), confirm)

    @settings.command(name="forget-server")
    @app_commands.describe(confirm=_CONFIRM)
    @answers_errors
    async def forget_server(self, interaction: Interaction, confirm: bool = False) -> None:
        """Erase what Gofer stores about this server, its settings and mirrors too."""
        if not interaction.permissions.administrator:
            raise UsageError("This also removes mirrors and bindings, so only an admin may do it.")
        await self._forget(interaction, None, confirm)

    async def _begin_naming_channel(
        self, interaction: Interaction, channel: RuledChannel | None
    ) -> Context:
        """Begin a private reply, with `channel`'s name known to the audit log."""
        context = await self.begin(interaction, private=True)
        return replace(context, names=discord_names(interaction.user, interaction.channel, channel))

    async def _forget(self, interaction: Interaction, user_id: str | None, confirm: bool) -> None:
        """Erase what is stored about a user, or about the server if `user_id` is None.

        Without `confirm`, the rows are only counted.
        """
        context = await self.begin(interaction, private=True)
        guild_id = str(interaction.guild_id)
        rows = await context.engine.retention.forget(
            context, guild_id=guild_id, user_id=user_id, confirmed=confirm
        )
        whom = mention(f"user:{user_id}" if user_id else SERVER)
        if not rows:
            await deliver(interaction, Reply(f"Nothing is stored about {whom}."))
            return
        total = f"{count(sum(rows.values()), 'row')} about {whom}"
        lines = [
            f"Erased {total}." if confirm else f"This would erase {total}. Add `confirm: True`."
        ]
        lines += [plain(f"{table}: {number:,}") for table, number in rows.items()]
        await deliver(interaction, Reply("\n".join(lines)))


def _rule_target(channel: RuledChannel | None, role: discord.Role | None) -> str:
    """Return what a rule applies to: `channel:ID`, `role:ID` or the whole server."""
    if channel and role:
        raise UsageError("Give a channel or a role, not both. Run it once for each.")
    if channel:
        return f"channel:{channel.id}"
    # The default role is @everyone, which means the whole server.
    return f"role:{role.id}" if role and not role.is_default() else SERVER


async def _confirm_change(interaction: Interaction, change: str, target: str = SERVER) -> None:
    await deliver(interaction, Reply(f"Saved for {mention(target)} · {change_in_words(change)}"))


def _matching_choices(names: list[str], typed: str) -> Choices:
    wanted = typed.strip().casefold()
    matching = [name for name in names if wanted in name.casefold() and len(name) <= MAX_CHOICE]
    return [app_commands.Choice(name=name, value=name) for name in matching[:MAX_CHOICES]]
