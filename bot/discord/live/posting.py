"""A write to a forge that someone asks for with a button."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import is_private, parse_action
from bot.discord.live.approval import ask_approval
from bot.discord.live.destination import Destination
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, failure_reply
from subagents.admin.policy import may_approve
from subagents.base.errors import NO_WAY_ROUND, GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.outcome import run_step
from subagents.engine import Context, Engine, per_engine
from subagents.tools.forge.posting import Receipt


@per_engine
def _being_posted(_: Engine) -> set[object]:
    return set()


async def post_on_click(
    interaction: Interaction,
    context: Context,
    name: str,
    post: Callable[[Context], Awaitable[Receipt]],
    *,
    seen: str | None = None,
) -> None:
    """After `Feature.begin`. The click itself approves the text that was `seen` above it."""
    destination = Destination.of_command(interaction, private=is_private(interaction))

    async def approver(request: ApprovalRequest) -> Verdict:
        caller = context.caller
        if request.detail == seen and await may_approve(context.database, caller, caller):
            return Verdict("allowed", caller)
        return await ask_approval(destination, request)

    busy = _being_posted(context.engine)
    draft = parse_action(interaction)
    if draft in busy:
        raise GoferError("That is being posted, or waits for approval, already.")
    busy.add(draft)
    try:
        outcome = await run_step(replace(context, approver=approver), name, post)
    except GoferError as error:
        reason = GoferError(str(error).removesuffix(NO_WAY_ROUND))
        failure = failure_reply(context.engine, reason).content
        await destination.hand_over(
            Reply(f"{failure}\n-# The draft is kept: its button still works.")
        )
        return
    finally:
        busy.discard(draft)
    receipt = outcome.result
    lines = [f"{'✅' if receipt.is_new else '☑️'} {plain(receipt.words, 300)}"]
    lines += [f"<{receipt.url}>"] if receipt.url else []
    lines += (f"-# {plain(notice, 300)}" for notice in outcome.notices[:3])
    await destination.hand_over(Reply("\n".join(lines)))
