"""`/gitstatus` and its buttons."""

from dataclasses import replace

from discord import app_commands

from bot.discord.feature import Feature, Interaction, action
from bot.discord.render.status import status_card, status_summary
from bot.discord.reply import Reply, chosen, deliver
from bot.discord.repositories import complete_repository, find_by_key, query_of
from subagents.context import Context
from subagents.errors import GoferError
from subagents.memos import keep_memo, recall_memo
from subagents.registry import Outcome
from subagents.tasks.git_status import TASK, StatusReport, StatusRequest

# What a button stands for: every repository, one repository's key, or a memo that lists some.
_EVERYTHING = "*"


class GitStatus(Feature):
    @app_commands.command(extras={"example": "/gitstatus repo: api"})
    @app_commands.describe(
        repo="A name, path, glob or description; leave out for all", private="Show it only to you"
    )
    @app_commands.autocomplete(repo=complete_repository)
    async def gitstatus(
        self, interaction: Interaction, repo: str | None = None, private: bool = False
    ) -> None:
        """Show branches, changes and last commits."""
        context = await self.begin(interaction, private=private)
        outcome = await TASK.run(context, StatusRequest(query_of(context, repo)))
        selection, names = _EVERYTHING, [status.name for status in outcome.result.repos]
        if repo and len(names) > 1:
            selection = await keep_memo(context, {"names": names})
        await deliver(interaction, await _render(context, outcome, selection, page=0))

    @action("status")
    async def refresh(self, interaction: Interaction, argument: str) -> None:
        await self.turn_page(interaction, argument)

    @action("status-page")
    async def turn_page(self, interaction: Interaction, argument: str) -> None:
        page, _, selection = argument.partition(":")
        context = await self.begin_update(interaction)
        await deliver(interaction, await _read_again(context, selection, int(page)))

    @action("status-details")
    async def details(self, interaction: Interaction, _: str) -> None:
        context = await self.begin(interaction, private=True)
        await deliver(interaction, await _read_again(context, chosen(interaction)[0], page=0))


async def _read_again(context: Context, selection: str, page: int) -> Reply:
    repositories, gone = context.scope.repositories, 0
    if selection.startswith("~"):
        repositories = (find_by_key(context, selection),)
    elif selection != _EVERYTHING:
        names = set((await recall_memo(context, selection))["names"])
        repositories = tuple(item for item in repositories if item.name in names)
        gone = len(names) - len(repositories)
        if not repositories:
            raise GoferError("Those repositories are no longer here. Run /gitstatus again.")
    narrowed = replace(context, scope=replace(context.scope, repositories=repositories))
    outcome = await TASK.run(narrowed, StatusRequest())
    if gone:
        outcome = replace(outcome, notices=(f"No longer here: {gone} of those first shown.",))
    return await _render(context, outcome, selection, page)


async def _render(
    context: Context, outcome: Outcome[StatusReport], selection: str, page: int
) -> Reply:
    if len(outcome.result.repos) > 1:
        return status_summary(outcome, selection, page)
    [status] = outcome.result.repos
    [repository] = (item for item in context.scope.repositories if item.name == status.name)
    remote_name = (status.upstream or "origin").partition("/")[0]
    return status_card(outcome, await repository.remote(remote_name) if status.commits else None)
