"""`/bisect`, **Find the commit**, and the buttons of a verdict."""

from dataclasses import replace

from discord import app_commands

from bot.discord.chat.routing import answer_click
from bot.discord.cogs.explain import answer
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import is_private, selected_values
from bot.discord.live.front_end import answer_with_job
from bot.discord.messages.reply import short_repository_key
from bot.discord.options.repositories import complete_repository, find_by_key, repository_query
from subagents.base.text import shorten
from subagents.conversations.message import ButtonCall, Message
from subagents.engine.retry_key import RetryKey
from subagents.forges.breakage import Breakage
from subagents.forges.facts import BranchCommit
from subagents.inputs.material import from_text
from subagents.inputs.memos import recall_memo
from subagents.testing.bisect.report import BisectRequest
from subagents.testing.search_job import SEARCH, search_request

Revision = app_commands.Range[str, 1, 300]


class Bisect(Feature):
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
        request = BisectRequest(repo=repository_query(context, repo), good=good, bad=bad)
        await answer_with_job(interaction, context, SEARCH, search_request(request))

    @action("bisect")
    async def find_commit(self, interaction: Interaction, argument: str) -> None:
        key, _, sha = (argument or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        request = BisectRequest(repo=find_by_key(context, key).name, bad=sha)
        await answer_with_job(interaction, context, SEARCH, search_request(request))

    @action("bisect-explain")
    async def explain(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        found = await recall_memo(context, memo_id)
        repository = find_by_key(context, short_repository_key(found["repo"]))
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
        # A second press finds the first one's pull request.
        retry_key = RetryKey(f"revert {sha[:7]}", f"revert {sha} on {found['ref']}")
        await answer_click(interaction, replace(context, retry_key=retry_key), message)
