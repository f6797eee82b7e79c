"""`/repo`: which repositories a server has, and which channels see them."""

from collections.abc import Sequence
from functools import partial

from discord import app_commands

from bot.discord.cogs import repo_add as adding
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import chosen, deliver
from bot.discord.live.conversation_channel import channel_of
from bot.discord.live.destination import deliver_all
from bot.discord.messages.answers import answer_replies
from bot.discord.messages.reply import Reply, key_of
from bot.discord.options.administration import (
    admins_server,
    beyond_bindings,
    complete_for_admin,
    exposure_of,
    home_channel,
)
from bot.discord.options.repositories import complete_repository, find_by_key, query_of
from bot.discord.render.mirrors import names_of, privacy_warning, repository_list
from subagents.base.errors import GoferError, UsageError
from subagents.conversations.upkeep import remove_mirror
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.names import find_named
from subagents.mirrors import bindings
from subagents.mirrors.address import owner_in, parse_address
from subagents.mirrors.mirror import Mirror

_PRIVATE = "Show it only to you; that is the default"


class Repositories(Feature):
    group = app_commands.Group(
        name="repo",
        description="Mirror repositories, and bind them to channels.",
        guild_only=True,
        extras={"example": "/repo add repo: acme/api"},
    )

    @group.command()
    @app_commands.describe(
        repo="URLs, owner/name, or an organisation to pick from",
        name="What to call it here",
        private=_PRIVATE,
    )
    @answers_errors
    async def add(
        self, interaction: Interaction, repo: str, name: str | None = None, private: bool = True
    ) -> None:
        """Mirror repositories from a forge (admins)."""
        admins_server(interaction)
        typed = repo.replace(",", " ").removeprefix("git clone ").split()
        if not 0 < len(typed) <= adding.MAX_AT_ONCE:
            raise UsageError(f"Give from 1 to {adding.MAX_AT_ONCE} repositories at a time.")
        owner = owner_in(repo, self.bot.settings)
        if owner:
            context = await self.begin(interaction, private=True)
            await adding.offer_organisation(interaction, context, owner)
            return
        # Before any public reply, which would show everyone a token that was typed by mistake.
        for address in typed:
            parse_address(address, self.bot.settings)
        context = await self.begin(interaction, private=private)
        await adding.add_unless_exposed(interaction, context, typed, name)

    @action("repo-pick-page")
    async def turn_page(self, interaction: Interaction, argument: str) -> None:
        page, _, memo_id = argument.partition(":")
        context = await self._resume(interaction)
        owner = (await recall_memo(context, memo_id))["owner"]
        await adding.offer_organisation(interaction, context, owner, int(page))

    @action("repo-pick")
    async def add_picked(self, interaction: Interaction, memo_id: str) -> None:
        admins_server(interaction)
        context = await self.begin(interaction, private=True)
        owner = (await recall_memo(context, memo_id))["owner"]
        typed = [f"{owner}/{name}" for name in chosen(interaction)]
        await adding.add_unless_exposed(interaction, context, typed)

    @action("repo-add")
    async def add_anyway(self, interaction: Interaction, memo_id: str) -> None:
        context = await self._resume(interaction)
        await adding.add(interaction, context, **await recall_memo(context, memo_id))

    @action("repo-cancel")
    async def cancel(self, interaction: Interaction, _: str) -> None:
        await self._resume(interaction)
        await deliver(interaction, Reply("Cancelled. Nothing was changed."))

    @group.command(name="list")
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def list_(self, interaction: Interaction, private: bool = True) -> None:
        """List this channel's repositories. Privately, an admin gets the whole server's."""
        context = await self.begin(interaction, private=private)
        bound = {}
        if private and context.caller.is_admin:
            context = await beyond_bindings(context)
            bound = await bindings.read_bindings(context.database, str(interaction.guild_id))
        if not context.scope.repositories and not bound:
            raise GoferError(context.scope.empty_advice)
        listing = repository_list(context.scope.repositories, bound)
        await deliver_all(interaction, answer_replies(listing))

    @group.command()
    @app_commands.describe(repo="A mirror's name", private=_PRIVATE)
    @app_commands.autocomplete(repo=complete_for_admin)
    @answers_errors
    async def remove(self, interaction: Interaction, repo: str, private: bool = True) -> None:
        """Delete Gofer's mirror of a repository (admins)."""
        admins_server(interaction)
        named = _named(await beyond_bindings(await self.begin(interaction, private=private)), repo)
        own = [one for one in named if isinstance(one, Mirror) and one.guild_id]
        other = next((one for one in named if one not in own), None)
        if other:
            raise UsageError(
                f"{other.name} was not added in this server, so only whoever runs me can "
                "remove it. /repo bind can keep it out of channels."
            )
        saved = []
        for mirror in own:
            saved += await remove_mirror(self.bot.engine, mirror, partial(channel_of, self.bot))
        text = f"Removed {names_of(own)}. The remote is untouched."
        if saved:
            text += " Unpushed work that could not be posted is saved in GOFER_HOME/patches."
        await deliver(interaction, Reply(text))

    @group.command()
    @app_commands.describe(repo="One name, or several with commas", private=_PRIVATE)
    @app_commands.autocomplete(repo=complete_for_admin)
    @answers_errors
    async def bind(self, interaction: Interaction, repo: str, private: bool = True) -> None:
        """Tie this channel and its threads to repositories (admins)."""
        admins_server(interaction)
        context = await beyond_bindings(await self.begin(interaction, private=private))
        named = _named(context, repo)
        # Nothing tells that a checkout is public.
        secret = [one.name for one in named if not isinstance(one, Mirror) or one.is_private]
        exposure = exposure_of(home_channel(interaction))
        if secret and exposure:
            memo_id = await keep_memo(context, {"keys": [key_of(one.name) for one in named]})
            warning = privacy_warning(exposure, secret, "Bind", "repo-bind", memo_id)
            await deliver(interaction, warning)
        else:
            await _bind(interaction, context, named)

    @action("repo-bind")
    async def bind_anyway(self, interaction: Interaction, memo_id: str) -> None:
        context = await beyond_bindings(await self._resume(interaction))
        keys = (await recall_memo(context, memo_id))["keys"]
        await _bind(interaction, context, [find_by_key(context, key) for key in keys])

    @group.command()
    @app_commands.describe(repo="Leave out for all of this channel's", private=_PRIVATE)
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def unbind(
        self, interaction: Interaction, repo: str | None = None, private: bool = True
    ) -> None:
        """Take repositories from this channel (admins)."""
        guild_id = admins_server(interaction)
        channel = home_channel(interaction)
        context = await self.begin(interaction, private=private)
        bound = await bindings.read_bindings(context.database, guild_id)
        # A deleted channel's bindings would keep the whole server closed for good.
        deleted = [one for one in bound if not channel.guild.get_channel(int(one))]
        if str(channel.id) not in bound and not deleted:
            raise UsageError("Nothing is bound to this channel. /repo list shows what is.")
        keys = {one.key for one in _named(context, repo)} if repo else None
        await bindings.unbind(context.database, guild_id, deleted)
        left = await bindings.unbind(context.database, guild_id, [str(channel.id)], keys)
        reopened = "⚠️ No channel is bound any more, so every channel sees every repository."
        await deliver(interaction, Reply(await _sight(interaction) if left else reopened))

    async def _resume(self, interaction: Interaction) -> Context:
        admins_server(interaction)
        return await self.begin_update(interaction)


def _named(context: Context, typed: str) -> list[Repository]:
    return find_named(context.scope.repositories, query_of(context, typed) or "")


async def _bind(interaction: Interaction, context: Context, named: Sequence[Repository]) -> None:
    channel_id = str(home_channel(interaction).id)
    await bindings.bind(context.database, str(interaction.guild_id), channel_id, named)
    text = f"{await _sight(interaction)}\nChannels with no binding see no repository."
    await deliver(interaction, Reply(text))


async def _sight(interaction: Interaction) -> str:
    scope = (await interaction.client.context_for(interaction.user, interaction.channel)).scope
    seen = names_of(scope.repositories) if scope.repositories else "no repository"
    return f"{home_channel(interaction).mention} and its threads now see {seen}."
