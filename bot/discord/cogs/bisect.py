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
_LONGEST_REVERTED_SUBJECT = 150


class Bisect(Feature):
    """`/bisect`, and the buttons that start a search or act on its verdict."""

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
        """Search for the commit that broke the failing commit in `argument`, `KEY:SHA`."""
        key, _, sha = (argument or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        request = BisectRequest(repo=find_by_key(context, key).name, bad=sha)
        await answer_with_job(interaction, context, SEARCH, search_request(request))

    @action("bisect-explain")
    async def explain(self, interaction: Interaction, memo_id: str) -> None:
        """Explain why the tests fail on the commit that a search has found."""
        context = await self.begin(interaction, private=is_private(interaction))
        verdict = await recall_memo(context, memo_id)
        repository = find_by_key(context, short_repository_key(verdict["repo"]))
        sha = verdict["commit"]
        commit_facts = {name: verdict[name] for name in ("subject", "author", "email", "parent")}
        culprit = BranchCommit(sha=sha, account=None, url=verdict["url"] or "", **commit_facts)
        breakage = Breakage((culprit,), verdict["parent"], is_proven=True)
        log = from_text("the tests' output", verdict["output"])
        await answer(interaction, context, log, repository.name, sha[:12], breakage=breakage)

    @action("bisect-revert")
    async def revert(self, interaction: Interaction, memo_id: str) -> None:
        """Open a pull request that reverts the commit that a search has found."""
        context = await self.begin(interaction, private=is_private(interaction))
        verdict = await recall_memo(context, memo_id)
        repo = {"repo": verdict["repo"]}
        sha = verdict["commit"]
        title = f'Revert "{shorten(verdict["subject"], _LONGEST_REVERTED_SUBJECT)}"'
        body = f"This reverts {sha}. A bisect showed that the tests fail on it, not on its parent."
        # The calls are chained from the last to the first: check out, revert, open a pull request.
        open_pull = ButtonCall(
            "open_pull_request", repo | {"title": title, "body": body}, is_all=True
        )
        revert = ButtonCall("revert_commit", repo | {"commit": sha}, then=open_pull)
        check_out = ButtonCall("work_on", repo | {"ref": verdict["ref"]}, then=revert)
        text = f"Revert {sha[:7]} in {verdict['repo']} as a pull request."
        message = Message(text, call=check_out)
        # With this key, a second press finds the first press's pull request and opens no other.
        retry_key = RetryKey(f"revert {sha[:7]}", f"revert {sha} on {verdict['ref']}")
        await answer_click(interaction, replace(context, retry_key=retry_key), message)
