"""`/gitstatus` and its buttons."""

from collections.abc import Sequence
from dataclasses import replace

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, selected_values
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import (
    complete_repository,
    keep_selection,
    narrow_to_selection,
    repository_query,
)
from bot.discord.render.status import status_card, status_summary
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.errands.git_status import ERRAND, StatusReport, StatusRequest
from subagents.errands.git_status.forge_facts import refresh_mirrors, with_forge_facts
from subagents.forges.hosts import with_known_forge
from subagents.git.status import Status
from subagents.mirrors.status import MirrorStatus
from subagents.radar.marks import with_marks

# Git's facts are sent at once, and edited if GitHub or the radar answers within this time.
_LATE_FACTS_SECONDS = 15.0
_REQUEST = StatusRequest(patience=0, marks_conflicts=True)


class GitStatus(Feature):
    """`/gitstatus`, and the controls that refresh, page and open its cards."""

    @app_commands.command(extras={"example": "/gitstatus repo: api"})
    @app_commands.describe(
        repo="A name, path, glob or description; leave out for all", private="Show it only to you"
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def gitstatus(
        self, interaction: Interaction, repo: str | None = None, private: bool = False
    ) -> None:
        """Show branches, changes and last commits."""
        context = await self.begin(interaction, private=private)
        outcome = await ERRAND.run(
            context, replace(_REQUEST, query=repository_query(context, repo))
        )
        names = [status.name for status in outcome.result.repos]
        selection = await keep_selection(context, repo, names)
        await _show_and_update(interaction, context, outcome, selection, page=0)

    @action("status")
    async def refresh(self, interaction: Interaction, argument: str) -> None:
        """Fetch mirrors, and redraw the page that `argument` names as `PAGE:SELECTION`."""
        page, _, selection = argument.partition(":")
        context = await self.begin_update(interaction)
        await _show_selection(interaction, context, selection, int(page), fetch=True)

    @action("status-page")
    async def turn_page(self, interaction: Interaction, argument: str) -> None:
        """Show the page that `argument` names as `PAGE:SELECTION`."""
        page, _, selection = argument.partition(":")
        context = await self.begin_update(interaction)
        await _show_selection(interaction, context, selection, int(page))

    @action("status-details")
    async def details(self, interaction: Interaction, _: str) -> None:
        """Show privately the card of the repository that was picked in a summary."""
        context = await self.begin(interaction, private=True)
        await _show_selection(interaction, context, selected_values(interaction)[0], page=0)


async def _show_selection(
    interaction: Interaction, context: Context, selection: str, page: int, *, fetch: bool = False
) -> None:
    """Read and show the status of a button's repositories. `fetch` updates mirrors first."""
    narrowed, missing_count = await narrow_to_selection(context, selection)
    notices = await refresh_mirrors(narrowed) if fetch else []
    if missing_count:
        notices.append(f"No longer here: {missing_count} of those first shown.")
    outcome = await ERRAND.run(narrowed, replace(_REQUEST, page=page))
    outcome = replace(outcome, notices=(*notices, *outcome.notices))
    await _show_and_update(interaction, context, outcome, selection, page)


async def _show_and_update(
    interaction: Interaction,
    context: Context,
    outcome: Outcome[StatusReport],
    selection: str,
    page: int,
) -> None:
    """Show git's facts at once, then add the forge's and the radar's as they arrive."""
    await deliver(interaction, await _status_reply(context, outcome, selection, page))
    statuses = outcome.result.repos

    async def revise(newer_statuses: Sequence[Status]) -> None:
        revised = replace(outcome, result=StatusReport(tuple(newer_statuses)))
        await deliver(interaction, await _status_reply(context, revised, selection, page))

    waits_for_forge = any(
        isinstance(status, MirrorStatus) and status.github_pending for status in statuses
    )
    if waits_for_forge:
        statuses = tuple(await with_forge_facts(context, statuses, _LATE_FACTS_SECONDS, page))
        await revise(statuses)
    # Only the card of a single repository can still be waiting for its conflict marks.
    if statuses[0].conflict_marks is None:
        await revise([await with_marks(context, statuses[0], _LATE_FACTS_SECONDS)])


async def _status_reply(
    context: Context, outcome: Outcome[StatusReport], selection: str, page: int
) -> Reply:
    """Return a card for one repository, or a page of the summary for several."""
    if len(outcome.result.repos) > 1:
        return status_summary(outcome, selection, page)
    [status] = outcome.result.repos
    [repository] = (
        candidate for candidate in context.scope.repositories if candidate.name == status.name
    )
    # The card links each commit to the remote of the branch's upstream.
    remote_name = (status.upstream or "origin").partition("/")[0]
    remote = await repository.remote(remote_name) if status.commits else None
    return status_card(outcome, with_known_forge(remote, context.settings), page)
