"""`/repo`: which repositories a server has, and which channels see them."""

from collections.abc import Sequence

from discord import app_commands

from bot.discord.cogs import repo_add as adding
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, selected_values
from bot.discord.live.destination import deliver_all
from bot.discord.messages.answers import answer_replies
from bot.discord.messages.reply import Reply, short_repository_key
from bot.discord.options.administration import (
    complete_for_admin,
    home_channel,
    require_admin,
    why_channel_is_exposed,
    without_bindings,
)
from bot.discord.options.repositories import complete_repository, find_by_key, repository_query
from bot.discord.render.mirrors import names_of, privacy_warning, repository_list
from subagents.base.errors import GoferError, UsageError
from subagents.conversations.upkeep.handing_over import remove_mirror
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.names import find_named
from subagents.mirrors import bindings
from subagents.mirrors.address import parse_address, parse_owner
from subagents.mirrors.mirror import Mirror

_PRIVATE = "Show it only to you; that is the default"


class Repositories(Feature):
    """The `/repo` commands, and the buttons that pick repositories or confirm a warning."""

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
        require_admin(interaction)
        addresses = repo.replace(",", " ").removeprefix("git clone ").split()
        if not 0 < len(addresses) <= adding.MAX_AT_ONCE:
            raise UsageError(f"Give from 1 to {adding.MAX_AT_ONCE} repositories at a time.")
        owner = parse_owner(repo, self.bot.settings)
        if owner:
            context = await self.begin(interaction, private=True)
            await adding.offer_organisation(interaction, context, owner)
            return
        # Addresses are checked first: a public reply would show a token typed by mistake.
        for address in addresses:
            parse_address(address, self.bot.settings)
        context = await self.begin(interaction, private=private)
        await adding.add_unless_exposed(interaction, context, addresses, name)

    @action("repo-pick-page")
    async def turn_page(self, interaction: Interaction, argument: str) -> None:
        """Show another page of an organisation's repositories. `argument` is `PAGE:MEMO_ID`."""
        page, _, memo_id = argument.partition(":")
        context = await self._begin_admin_update(interaction)
        owner = (await recall_memo(context, memo_id))["owner"]
        await adding.offer_organisation(interaction, context, owner, int(page))

    @action("repo-pick")
    async def add_picked(self, interaction: Interaction, memo_id: str) -> None:
        """Add the repositories that were picked from an organisation's list."""
        require_admin(interaction)
        context = await self.begin(interaction, private=True)
        owner = (await recall_memo(context, memo_id))["owner"]
        typed = [f"{owner}/{name}" for name in selected_values(interaction)]
        await adding.add_unless_exposed(interaction, context, typed)

    @action("repo-add")
    async def add_anyway(self, interaction: Interaction, memo_id: str) -> None:
        """Add private repositories after the admin has accepted the warning."""
        context = await self._begin_admin_update(interaction)
        await adding.add(interaction, context, **await recall_memo(context, memo_id))

    @action("repo-cancel")
    async def cancel(self, interaction: Interaction, _: str) -> None:
        await self._begin_admin_update(interaction)
        await deliver(interaction, Reply("Cancelled. Nothing was changed."))

    @group.command(name="list")
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def list_(self, interaction: Interaction, private: bool = True) -> None:
        """List this channel's repositories. Privately, an admin gets the whole server's."""
        context = await self.begin(interaction, private=private)
        bound = {}
        if private and context.caller.is_admin:
            context = await without_bindings(context)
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
        require_admin(interaction)
        context = await without_bindings(await self.begin(interaction, private=private))
        mirrors = []
        for repository in _find_repositories(context, repo):
            if not (isinstance(repository, Mirror) and repository.guild_id):
                raise UsageError(
                    f"{repository.name} was not added in this server, so only whoever runs me can "
                    "remove it. /repo bind can keep it out of channels."
                )
            mirrors.append(repository)
        patches = []
        for mirror in mirrors:
            patches += await remove_mirror(self.bot.engine, mirror)
        text = f"Removed {names_of(mirrors)}. The remote is untouched."
        if patches:
            text += " Unpushed work that could not be posted is saved in GOFER_HOME/patches."
        await deliver(interaction, Reply(text))

    @group.command()
    @app_commands.describe(repo="One name, or several with commas", private=_PRIVATE)
    @app_commands.autocomplete(repo=complete_for_admin)
    @answers_errors
    async def bind(self, interaction: Interaction, repo: str, private: bool = True) -> None:
        """Tie this channel and its threads to repositories (admins)."""
        require_admin(interaction)
        context = await without_bindings(await self.begin(interaction, private=private))
        named = _find_repositories(context, repo)
        # A checkout counts as private, because nothing tells that it is public.
        private_names = [
            repository.name
            for repository in named
            if not isinstance(repository, Mirror) or repository.is_private
        ]
        exposure = why_channel_is_exposed(home_channel(interaction))
        if private_names and exposure:
            memo_id = await keep_memo(
                context, {"keys": [short_repository_key(repository.name) for repository in named]}
            )
            warning = privacy_warning(exposure, private_names, "Bind", "repo-bind", memo_id)
            await deliver(interaction, warning)
        else:
            await _bind(interaction, context, named)

    @action("repo-bind")
    async def bind_anyway(self, interaction: Interaction, memo_id: str) -> None:
        """Bind private repositories after the admin has accepted the warning."""
        context = await without_bindings(await self._begin_admin_update(interaction))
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
        guild_id = require_admin(interaction)
        channel = home_channel(interaction)
        context = await self.begin(interaction, private=private)
        bound = await bindings.read_bindings(context.database, guild_id)
        # Deleted channels are unbound too. While any binding is left, channels without one see no
        # repository, and nobody can run this command in a deleted channel.
        deleted = [bound_id for bound_id in bound if not channel.guild.get_channel(int(bound_id))]
        if str(channel.id) not in bound and not deleted:
            raise UsageError("Nothing is bound to this channel. /repo list shows what is.")
        keys = {named.key for named in _find_repositories(context, repo)} if repo else None
        await bindings.unbind(context.database, guild_id, deleted)
        remaining = await bindings.unbind(context.database, guild_id, [str(channel.id)], keys)
        if remaining:
            text = await _describe_what_channel_sees(interaction)
        else:
            text = "⚠️ No channel is bound any more, so every channel sees every repository."
        await deliver(interaction, Reply(text))

    async def _begin_admin_update(self, interaction: Interaction) -> Context:
        """Acknowledge an admin's click, whose answer replaces the message."""
        require_admin(interaction)
        return await self.begin_update(interaction)


def _find_repositories(context: Context, typed: str) -> list[Repository]:
    return find_named(context.scope.repositories, repository_query(context, typed) or "")


async def _bind(interaction: Interaction, context: Context, named: Sequence[Repository]) -> None:
    """Bind this channel to the repositories, and reply with what the channel now sees."""
    channel_id = str(home_channel(interaction).id)
    await bindings.bind(context.database, str(interaction.guild_id), channel_id, named)
    visible = await _describe_what_channel_sees(interaction)
    await deliver(interaction, Reply(f"{visible}\nChannels with no binding see no repository."))


async def _describe_what_channel_sees(interaction: Interaction) -> str:
    scope = (await interaction.client.context_for(interaction.user, interaction.channel)).scope
    visible_names = names_of(scope.repositories) if scope.repositories else "no repository"
    return f"{home_channel(interaction).mention} and its threads now see {visible_names}."
