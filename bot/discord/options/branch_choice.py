"""Offering branches to pick from, when it is unclear which changes someone means."""

from typing import Any

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import deliver, selected_values
from bot.discord.messages.markup import label, plain
from bot.discord.messages.reply import Reply, action_id, short_repository_key
from bot.discord.options.repositories import find_by_key
from bot.phrases.mirrors import branch_distance
from subagents.engine import Context
from subagents.inputs.diffs.on_mirrors import UnclearBranch
from subagents.inputs.memos import keep_memo, recall_memo


async def offer_branches(
    interaction: Interaction, context: Context, unclear: UnclearBranch, action: str, **kept: Any
) -> None:
    """Reply with a menu of the branches that could be meant.

    The handler of `action` passes its argument to `chosen_branch`, which gives back `kept`: the
    other fields of the request. If there is no branch to offer, `unclear` is raised.
    """
    if not unclear.branches:
        raise unclear
    names = [branch.name for branch in unclear.branches]
    memo = {"repo": short_repository_key(unclear.repository), "names": names, "kept": kept}
    options = [
        discord.SelectOption(
            label=label(branch.name),
            value=str(index),
            description=label(f"{branch.commit.author} · {branch_distance(branch)}"),
        )
        for index, branch in enumerate(unclear.branches)
    ]
    menu: discord.ui.Select[Any] = discord.ui.Select(
        custom_id=action_id(action, await keep_memo(context, memo)),
        placeholder="Branch",
        options=options,
    )
    text = (
        f"Which branch of **{plain(unclear.repository, 100)}**? {plain(unclear.reason, 300)}\n"
        "Pick one, or run the command again and upload the output of `git diff` as `file`."
    )
    await deliver(interaction, Reply(text, controls=[menu]))


async def chosen_branch(interaction: Interaction, context: Context, memo_id: str) -> dict[str, Any]:
    """Return the fields of the request that `offer_branches` kept, with the picked branch."""
    memo = await recall_memo(context, memo_id)
    name = memo["names"][int(selected_values(interaction)[0])]
    return {**memo["kept"], "repo": find_by_key(context, memo["repo"]).name, "changes": name}
