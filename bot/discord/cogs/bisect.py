"""`/bisect`, **Find the commit**, and the buttons of a verdict."""

import logging

from discord import app_commands

from bot.discord.chat.routing import take_click
from bot.discord.cogs.explain import answer
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import chosen, is_private
from bot.discord.live.destination import Destination
from bot.discord.live.searches import show_search, take_up
from bot.discord.messages.reply import key_of
from bot.discord.options.repositories import complete_repository, find_by_key, query_of
from subagents.base.errors import GoferError
from subagents.base.text import shorten
from subagents.conversations.message import ButtonCall, Message
from subagents.engine import Context
from subagents.forges.breakage import Breakage
from subagents.forges.facts import BranchCommit
from subagents.inputs.material import from_text
from subagents.inputs.memos import recall_memo
from subagents.team.pending_searches import pending_searches
from subagents.testing.bisect.report import BisectRequest

log = logging.getLogger(__name__)

Revision = app_commands.Range[str, 1, 300]


class Bisect(Feature):
    _has_recovered = False

    @Feature.listener()
    async def on_ready(self) -> None:
        if self._has_recovered or not self.bot.engine.database.exists:
            return
        self._has_recovered = True
        try:
            for pending in await pending_searches(self.bot.engine.database):
                self.keep_going(take_up(self.bot, pending))
        except GoferError as error:
            log.warning("Interrupted searches were not taken up. %s", error)

    @app_commands.command(extras={"example": "/bisect repo: api good: v2.1"})
    @app_commands.describe(
        repo="A repository; leave out if there is only one",
        good="A commit, tag or branch that passes; leave out to have one found",
        bad="One that fails; leave out for the default branch",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def bisect(
        self,
        interaction: Interaction,
        repo: str | None = None,
        good: Revision | None = None,
        bad: Revision | None = None,
        private: bool = False,
    ) -> None:
        """Find the commit that broke the tests, by running them."""
        context = await self.begin(interaction, private=private)
        request = BisectRequest(repo=query_of(context, repo), good=good, bad=bad)
        await self._search(interaction, context, request)

    @action("bisect")
    async def find_commit(self, interaction: Interaction, argument: str) -> None:
        key, _, sha = (argument or chosen(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        request = BisectRequest(repo=find_by_key(context, key).name, bad=sha)
        await self._search(interaction, context, request)

    @action("bisect-explain")
    async def explain(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        found = await recall_memo(context, memo_id)
        repository = find_by_key(context, key_of(found["repo"]))
        sha = found["commit"]
        about = {name: found[name] for name in ("subject", "author", "email", "parent")}
        culprit = BranchCommit(sha=sha, account=None, url=found["url"] or "", **about)
        breakage = Breakage((culprit,), found["parent"], is_proven=True)
        log = from_text("the tests' output", found["output"])
        await answer(interaction, context, log, repository.name, sha[:12], breakage=breakage)

    @action("bisect-revert")
    async def revert(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        found = await recall_memo(context, memo_id)
        repo = {"repo": found["repo"]}
        sha = found["commit"]
        title = f'Revert "{shorten(found["subject"], 150)}"'
        body = f"This reverts {sha}. A bisect showed that the tests fail on it, not on its parent."
        call = ButtonCall("open_pull_request", repo | {"title": title, "body": body}, is_all=True)
        call = ButtonCall("revert_commit", repo | {"commit": sha}, then=call)
        call = ButtonCall("work_on", repo | {"ref": found["ref"]}, then=call)
        message = Message(f"Revert {sha[:7]} in {found['repo']} as a pull request.", call=call)
        await (await take_click(interaction, context, message)).show()

    async def _search(
        self, interaction: Interaction, context: Context, request: BisectRequest
    ) -> None:
        destination = Destination.of_command(interaction, private=is_private(interaction))
        await self.keep_going(show_search(destination, context, request))
