"""The buttons of a turn's card, of news on its pull request, and Fix it."""

from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from bot.discord.chat.routing import answer_click
from bot.discord.cogs.undo import redraw_card
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action
from bot.discord.interaction.responses import is_private, respond, selected_values
from bot.discord.live.destination import deliver_all
from bot.discord.live.front_end import answer_with_job
from bot.discord.messages.reply import Reply
from bot.discord.render.work import undo_reply
from subagents.automation.see_through.job import SEE_THROUGH, see_through_request
from subagents.base.errors import GoferError
from subagents.checkouts.card_actions import TurnRecord, read_turn_diff, undo_turn
from subagents.checkouts.keeping import CheckoutStore
from subagents.conversations.message import ButtonCall, Message
from subagents.conversations.turn_job import keep_card_memo
from subagents.conversations.undone_cards import cards_after_undo
from subagents.conversations.upkeep.checkout_place import followed_pull
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.forges.hosts import pull_reference
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import failure_of_commit
from subagents.inputs.material import Material
from subagents.inputs.memos import recall_memo

_RECORD = TypeAdapter(TurnRecord)
_STAYS_PUSHED = "What was pushed stays in the pull request until you have me push again."
# What the agent is told to do about each kind of news on its pull request.
_TASKS = {
    "failed": "The checks of {} failed. Find out why, fix it, run the tests and push.",
    "commented": "Read the comments on {}, make the changes that they ask for, test and push.",
    "conflict": "{} conflicts with its base. Merge that in, resolve the conflicts, test and push.",
}
# An outside agent cannot push, so that is left to the button on its card.
_FIX_WITHOUT_PUSH = "The checks of {} failed. Find out why, fix it and run the tests."


class WorkButtons(Feature):
    """The buttons that show, undo, push or go on with the work of a conversation."""

    @action("work-diff")
    async def diff(self, interaction: Interaction, memo_id: str) -> None:
        """Attach the change that a turn's card stands for."""
        context = await self.begin(interaction, private=is_private(interaction))
        diff = await read_turn_diff(context, await _recall_turn(context, memo_id))
        reply = Reply("📎 The change:", files={"change.diff": diff})
        await deliver_all(interaction, [reply if diff else Reply("No change is left.")])

    @action("work-undo")
    async def undo(self, interaction: Interaction, memo_id: str) -> None:
        """Undo a turn, and redraw its card with what is left."""
        context = await self.begin_update(interaction)
        record = await _recall_turn(context, memo_id)
        result = await undo_turn(context, record)
        is_pushed = any(work.is_pushed for work in record.works)
        reply = undo_reply(result, _STAYS_PUSHED if is_pushed else None)
        await respond(interaction, reply, private=is_private(interaction))
        cards = await cards_after_undo(context, record)
        new_memo_id = await keep_card_memo(context, record.conversation, cards, checkpoint="")
        await redraw_card(interaction, result, cards, new_memo_id)

    @action("work-open")
    async def open_pull_request(self, interaction: Interaction, handle: str) -> None:
        """Push the change of one repository on a card. `handle` is `MEMO_ID:INDEX`."""
        memo_id, _, index = (handle or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        record = await _recall_turn(context, memo_id)
        repo = record.works[int(index)].repo
        call = ButtonCall("open_pull_request", {"repo": repo}, is_all=True)
        message = Message(f"Push the change in {repo} as a pull request.", call=call)
        await answer_click(interaction, context, message, record.conversation)

    @action("work-deal")
    async def deal_with_news(self, interaction: Interaction, handle: str) -> None:
        """Have the agent deal with news on its pull request. `handle` is `KIND:CHECKOUT_ID`."""
        kind, _, checkout_id = handle.partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        conversation, repository, number = await followed_pull(context, checkout_id)
        subject = repository.name + await pull_reference(repository, number, context.settings)
        message = Message(_TASKS[kind].format(subject))
        outside_agent = context.settings.default_agent
        if kind == "failed" and outside_agent:
            message = Message(_FIX_WITHOUT_PUSH.format(subject), agent=outside_agent)
        if kind == "failed":
            with suppress(GoferError):  # Without the log, the agent has the tests to go by.
                log = await _failure_log(context, repository, number)
                message = replace(message, attachments=(log,))
        await answer_click(interaction, context, message, conversation)

    @action("work-see")
    async def see_through(self, interaction: Interaction, handle: str) -> None:
        """See a pull request through. `handle` is a card's `MEMO_ID:INDEX`, or a checkout's id."""
        checkout_id, _, index = (handle or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        if index:
            record = await _recall_turn(context, memo_id=checkout_id)
            store = CheckoutStore(context, record.conversation)
            checkout_id = store.checkout_id(record.works[int(index)].key)
        _conversation, repository, number = await followed_pull(context, checkout_id)
        request = await see_through_request(repository, number)
        await answer_with_job(interaction, context, SEE_THROUGH, request)

    @action("fix-it")
    async def fix_it(self, interaction: Interaction, memo_id: str) -> None:
        """Start a conversation in which the agent fixes what a reply has found."""
        context = await self.begin(interaction, private=is_private(interaction))
        state = await recall_memo(context, memo_id)
        repo = {"repo": state["repo"] or ""}
        # The calls are chained from the last to the first.
        call = None
        for test in reversed(state.get("flaky_tests", ())):
            call = ButtonCall("flaky", repo | {"test": test, "to_fix": "true"}, then=call)
        for path, content in state.get("files", {}).items():
            call = ButtonCall("write_file", {"path": path, "content": content}, then=call)
        if state["ref"]:
            call = ButtonCall("work_on", repo | {"ref": state["ref"]}, then=call)
        details = (Material("what was found", state["details"]),)
        message = Message(state["task"], details, agent=context.settings.default_agent, call=call)
        await answer_click(interaction, context, message)


async def _failure_log(context: Context, repository: Repository, number: int) -> Material:
    """Return the log of a pull request's failed checks."""
    forge = await context.engine.forges.of(repository)
    sha = (await forge.pull(number)).head_sha
    outcome = await run_step(
        context, "find_failure", lambda step: failure_of_commit(step, repository, sha)
    )
    return Material(outcome.result.name, outcome.result.text)


async def _recall_turn(context: Context, memo_id: str) -> TurnRecord:
    return _RECORD.validate_python(await recall_memo(context, memo_id))
