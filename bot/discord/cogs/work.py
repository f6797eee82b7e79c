"""The buttons of a turn's card, of news on its pull request, and Fix it."""

from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from bot.discord.chat.routing import take_click
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action
from bot.discord.interaction.responses import chosen, is_private
from bot.discord.live.destination import deliver_all
from bot.discord.messages.reply import Reply
from bot.discord.render.work import undo_reply
from subagents.base.errors import GoferError
from subagents.checkouts.card_actions import TurnRecord, diff_of, undo_turn
from subagents.conversations.message import ButtonCall, Message
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.inputs.ci_failures import failure_of_commit
from subagents.inputs.material import Material
from subagents.inputs.memos import recall_memo
from subagents.store.checkouts import CheckoutRow

_RECORD = TypeAdapter(TurnRecord)
_STAYS_PUSHED = "What was pushed stays in the pull request until you have me push again."
_TASKS = {
    "failed": "The checks of {} failed. Find out why, fix it, run the tests and push.",
    "commented": "Read the comments on {}, make the changes that they ask for, test and push.",
    "conflict": "{} conflicts with its base. Merge that in, resolve the conflicts, test and push.",
}


class WorkButtons(Feature):
    @action("work-diff")
    async def diff(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        diff = await diff_of(context, await _record(context, memo_id))
        reply = Reply("📎 The change:", files={"change.diff": diff})
        await deliver_all(interaction, [reply if diff else Reply("No change is left.")])

    @action("work-undo")
    async def undo(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        result = await undo_turn(context, record := await _record(context, memo_id))
        is_pushed = any(one.is_pushed for one in record.works)
        await deliver_all(interaction, [undo_reply(result, _STAYS_PUSHED if is_pushed else None)])

    @action("work-open")
    async def open_pull_request(self, interaction: Interaction, handle: str) -> None:
        memo_id, _, at = (handle or chosen(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        record = await _record(context, memo_id)
        repo = record.works[int(at)].repo
        call = ButtonCall("open_pull_request", {"repo": repo}, is_all=True)
        message = Message(f"Push the change in {repo} as a pull request.", call=call)
        await (await take_click(interaction, context, message, record.conversation)).show()

    @action("work-deal")
    async def deal_with_news(self, interaction: Interaction, handle: str) -> None:
        kind, _, id = handle.partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        row = await context.database.read(lambda session: session.get(CheckoutRow, id))
        repository = context.scope.with_key(row.repository) if row else None
        if not (row and row.topic["pull"] and repository):
            raise GoferError("That pull request is no longer followed here. Ask me to work on it.")
        message = Message(_TASKS[kind].format(f"{repository.name}#{row.topic['pull']}"))
        if kind == "failed":
            with suppress(GoferError):  # Then the agent has the tests to go by.
                forge = await context.engine.forges.of(repository)
                sha = (await forge.pull(row.topic["pull"])).head_sha
                log = await run_step(
                    context, "find_failure", lambda step: failure_of_commit(step, repository, sha)
                )
                message = replace(
                    message, attachments=(Material(log.result.name, log.result.text),)
                )
        await (await take_click(interaction, context, message, row.conversation)).show()

    @action("fix-it")
    async def fix_it(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        state = await recall_memo(context, memo_id)
        call = ButtonCall("work_on", {"repo": state["repo"] or "", "ref": state["ref"]})
        details = (Material("what was found", state["details"]),)
        message = Message(state["task"], details, call=call if state["ref"] else None)
        await (await take_click(interaction, context, message)).show()


async def _record(context: Context, memo_id: str) -> TurnRecord:
    return _RECORD.validate_python(await recall_memo(context, memo_id))
