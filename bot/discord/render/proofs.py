"""A proof, and the status of a pull request that is being seen through."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply
from bot.discord.render.cards import linked
from subagents.admin.caps import money
from subagents.automation.see_through.progress import SeeThroughProgress
from subagents.core.outcome import Outcome
from subagents.testing.proof.result import Proof

_LONGEST_LINE = 400


def proof_replies(outcome: Outcome[Proof], controls: Sequence[discord.ui.Item[Any]]) -> list[Reply]:
    proof = outcome.result
    lines = [f"**{plain(proof.headline, _LONGEST_LINE)}**"]
    lines += [plain(line, _LONGEST_LINE) for line in proof.lines]
    return answer_replies("\n".join(lines), small_print(outcome), controls=controls)


def seeing_through(progress: SeeThroughProgress) -> Reply:
    """Return the status, with how much of the approved limits is used."""
    state = progress.state
    pull = linked(plain(progress.subject, 80), f"<{progress.url}>")
    rounds = f"{state.rounds} of {state.most_rounds} rounds"
    dollars = f"{money(state.dollars)} of {money(state.most_dollars)}"
    return Reply(f"🔁 Seeing {pull} through\n-# {rounds} · {dollars}")
