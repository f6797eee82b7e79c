"""`/watch`, which chooses the alerts that a channel gets."""

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import complete_repository, repository_query
from bot.discord.options.subscribers import describe_repositories, require_posting
from subagents.team.alerts.pings import set_muted
from subagents.team.alerts.watching import (
    WatchedEvents,
    start_watching,
    stop_watching,
    watched_events,
)

_LONGEST_WARNING = 300
_EVENTS = {
    "default_branch": "The default branch turns red, or green again",
    "checks": "A pull request's checks fail",
    "reviews": "A review is asked for, has waited too long, or wants changes",
    "ready": "A pull request is ready to merge",
    "conflicts": "Two lines of work come into conflict",
    "tests": "Branches that merge cleanly fail the tests together",
    "auto_review": "A pull request is opened or pushed to: I review it, on your budget",
    "auto_prove": "A pull request is opened or pushed to: I prove it",
    "mentions": "Someone with write access mentions me on the forge: I answer, on your budget",
}


class Watch(Feature):
    """The commands of `/watch`."""

    watch = app_commands.Group(
        name="watch",
        description="Alerts for the person whose move it is.",
        guild_only=True,
        extras={"example": "/watch on reviews: True"},
    )

    @watch.command()
    @app_commands.describe(
        repo="A name, path or glob, or * for all; leave out for no change", **_EVENTS
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def on(
        self,
        interaction: Interaction,
        repo: str | None = None,
        default_branch: bool | None = None,
        checks: bool | None = None,
        reviews: bool | None = None,
        ready: bool | None = None,
        conflicts: bool | None = None,
        tests: bool | None = None,
        auto_review: bool | None = None,
        auto_prove: bool | None = None,
        mentions: bool | None = None,
    ) -> None:
        """Post alerts here: of failures, unless you choose others."""
        require_posting(interaction)
        context = await self.begin(interaction)
        choices = {
            "default_branch": default_branch,
            "checks": checks,
            "reviews": reviews,
            "ready": ready,
            "conflicts": conflicts,
            "tests": tests,
            "auto_review": auto_review,
            "auto_prove": auto_prove,
            "mentions": mentions,
        }
        query = repository_query(context, repo)
        warnings = await start_watching(context, query, choices, discord.utils.utcnow())
        watched = await watched_events(context)
        lines = [
            _describe(watched),
            *(f"⚠️ {plain(warning, _LONGEST_WARNING)}" for warning in warnings),
        ]
        await deliver(interaction, Reply("\n".join(lines)))
        if any("tests" in group.events for group in watched):
            # Test the merges now, not only at the next regular round.
            self.bot.background.rounds.make_soon("breaks")

    @watch.command()
    @answers_errors
    async def off(self, interaction: Interaction) -> None:
        """Stop all alerts here."""
        context = await self.begin(interaction)
        await stop_watching(context)
        await deliver(interaction, Reply(_describe([])))

    @watch.command()
    @answers_errors
    async def show(self, interaction: Interaction) -> None:
        """List the alerts that this channel gets."""
        context = await self.begin(interaction, private=True)
        await deliver(interaction, Reply(_describe(await watched_events(context))))

    @watch.command()
    @answers_errors
    async def mute(self, interaction: Interaction) -> None:
        """Have no alert ping you in this server."""
        context = await self.begin(interaction, private=True)
        await set_muted(context.database, context.caller, is_muted=True)
        await deliver(interaction, Reply("🔕 No alert pings you now. `/watch unmute` undoes that."))

    @watch.command()
    @answers_errors
    async def unmute(self, interaction: Interaction) -> None:
        """Have alerts ping you again."""
        context = await self.begin(interaction, private=True)
        await set_muted(context.database, context.caller, is_muted=False)
        await deliver(interaction, Reply("🔔 An alert pings you when it is your move."))


def _describe(watched: list[WatchedEvents]) -> str:
    """Say which alerts a channel gets, and for which repositories."""
    if not watched:
        return "🔕 Alerts are off here. `/watch on` starts them."
    events_by_repos: dict[str, list[str]] = {}
    for group in watched:
        events_by_repos.setdefault(describe_repositories(group.repos), []).extend(group.events)
    lines = []
    for repos, events in events_by_repos.items():
        lines.append(f"🔔 For {repos}, I post here when:")
        lines += [f"- {_EVENTS[event]}" for event in events]
    lines.append("-# To be pinged when it is your move, run `/link account`.")
    return "\n".join(lines)
