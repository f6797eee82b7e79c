"""The words for what an errand left unread. Plain text, not yet escaped."""

from bot.phrases import dollars
from subagents.base.text import count
from subagents.runner.sizing import Unread


def price_of(unread: Unread) -> str:
    """Say what it would cost to read the rest."""
    if unread.cost_usd is None:
        return f"{count(unread.model_calls, 'call')}, price unknown"
    return f"about {dollars(unread.cost_usd)}"


def not_read(unread: Unread) -> str:
    """Say what an errand left unread, and whether it is too much to read at all."""
    caveat = "" if unread.within_reach else " It is too much to read in full."
    return f"Not read: {unread.what}.{caveat}"
