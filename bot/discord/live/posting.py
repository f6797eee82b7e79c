"""A write to a forge that someone asks for with a button."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import parse_action
from bot.discord.live.front_end import answer_with_job
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, failure_reply
from subagents.admin.policy import may_approve
from subagents.base.errors import NO_WAY_ROUND, GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context, Engine, per_engine
from subagents.jobs.job import Job
from subagents.jobs.runner import ONE_OFF
from subagents.tools.forge.posting import Receipt

_LONGEST_LINE = 300
_MOST_NOTICES = 3


@per_engine
def _buttons_in_progress(_: Engine) -> set[object]:
    """Return the buttons whose drafts are being posted, or wait for approval."""
    return set()


async def post_on_click(
    interaction: Interaction,
    context: Context,
    name: str,
    post: Callable[[Context], Awaitable[Receipt]],
    *,
    seen: str | None = None,
) -> None:
    """Run `post`, a write to a forge, as the step `name`. Call this after `Feature.begin`.

    `seen` is the text that the person saw before clicking. If `post` asks to send exactly that
    text, and the person may approve their own requests, the click counts as the approval.
    """
    caller = context.caller

    async def work(job: Job) -> list[Reply]:
        async def approver(request: ApprovalRequest) -> Verdict:
            if request.detail == seen and await may_approve(context.database, caller, caller):
                return Verdict("allowed", caller)
            return await job.ask_approval(request)

        try:
            outcome = await run_step(replace(context, approver=approver), name, post)
        except GoferError as error:
            # A denial ends in a sentence for agents, which a person need not read.
            reason = GoferError(str(error).removesuffix(NO_WAY_ROUND))
            failure = failure_reply(context.engine, reason).content
            return [Reply(f"{failure}\n-# The draft is kept: its button still works.")]
        return [_receipt_reply(outcome)]

    in_progress = _buttons_in_progress(context.engine)
    pressed = parse_action(interaction)
    if pressed in in_progress:
        raise GoferError("That is being posted, or waits for approval, already.")
    in_progress.add(pressed)
    try:
        await answer_with_job(interaction, context, ONE_OFF, {}, work)
    finally:
        in_progress.discard(pressed)


def _receipt_reply(outcome: Outcome[Receipt]) -> Reply:
    receipt = outcome.result
    icon = "✅" if receipt.is_new else "☑️"
    lines = [f"{icon} {plain(receipt.words, _LONGEST_LINE)}"]
    if receipt.url:
        lines.append(f"<{receipt.url}>")
    lines += [f"-# {plain(notice, _LONGEST_LINE)}" for notice in outcome.notices[:_MOST_NOTICES]]
    return Reply("\n".join(lines))
