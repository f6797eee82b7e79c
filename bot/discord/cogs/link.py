"""`/link`: which git author and forge account a member is."""

import asyncio

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.messages.markup import MAX_CHOICE, MAX_CHOICES, label, plain, size
from bot.discord.messages.reply import Reply, button
from bot.discord.options.administration import is_admin
from bot.discord.options.repositories import AUTOCOMPLETE_SECONDS, Choices
from subagents.base.errors import GoferError, UsageError
from subagents.engine import Context
from subagents.mirrors.links import (
    fold_identity,
    link,
    link_account,
    read_caller_links,
    recent_authors,
    unlink,
)

_LONGEST_IDENTITY_LIST = 1500
_UNKNOWN_AUTHOR = "\n⚠️ No recent commit here has that author. Check `git config user.email`."


async def _complete_author(interaction: Interaction, typed: str) -> Choices:
    """Suggest the authors of recent commits whose name or email contains `typed`."""
    try:
        async with asyncio.timeout(AUTOCOMPLETE_SECONDS):
            context = await interaction.client.context_for(interaction.user, interaction.channel)
            authors = await recent_authors(context)
    except (TimeoutError, GoferError):
        return []
    choices = []
    for email, name in authors.items():
        author = f"{name} <{email}>"
        is_match = fold_identity(typed) in fold_identity(author)
        if is_match and 0 < size(email) <= MAX_CHOICE:
            choices.append(app_commands.Choice(name=label(author), value=email))
    return choices[:MAX_CHOICES]


class Link(Feature):
    """`/link` and its Unlink button."""

    @app_commands.command(extras={"example": "/link account: your-forge-name"})
    @app_commands.describe(
        identity="The email or name on your commits; leave out to see your links",
        account="Your user name on the forge, for /prs and pings",
        member="Link someone else (admins)",
        private="Show it only to you; that is the default",
    )
    @app_commands.autocomplete(identity=_complete_author)
    @answers_errors
    async def link(
        self,
        interaction: Interaction,
        identity: str | None = None,
        member: discord.User | None = None,
        private: bool = True,
        account: str | None = None,
    ) -> None:
        """Tell Gofer which commits and pull requests are yours."""
        user_id = str((member or interaction.user).id)
        _check_may_change(interaction, user_id)
        context = await self.begin(interaction, private=private)
        warning = ""
        if identity:
            stored = await link(context, identity, user_id)
            authors = await recent_authors(context)
            emails_and_names = (*authors, *authors.values())
            if stored not in map(fold_identity, emails_and_names):
                warning = _UNKNOWN_AUTHOR
        if account:
            await link_account(context, account, user_id)
        await _show_links(interaction, context, user_id, warning)

    @action("unlink")
    async def unlink(self, interaction: Interaction, user_id: str) -> None:
        _check_may_change(interaction, user_id)
        context = await self.begin_update(interaction)
        await unlink(context, user_id)
        await _show_links(interaction, context, user_id)


def _check_may_change(interaction: Interaction, user_id: str) -> None:
    if user_id != str(interaction.user.id) and not is_admin(interaction):
        raise UsageError("Only an admin can change someone else's links. Run /link for your own.")


async def _show_links(
    interaction: Interaction, context: Context, user_id: str, warning: str = ""
) -> None:
    identities = (await read_caller_links(context)).identities_of(user_id)
    if identities:
        identity_list = plain(", ".join(identities), _LONGEST_IDENTITY_LIST)
        text = f"<@{user_id}> is linked to **{identity_list}**.{warning}"
        await deliver(interaction, Reply(text, controls=[button("Unlink", "unlink", user_id)]))
    else:
        text = f"<@{user_id}> is not linked. Give `/link` an `identity` or an `account`."
        await deliver(interaction, Reply(text))
