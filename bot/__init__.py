"""Gofer's front ends: Discord and the terminal."""

from __future__ import annotations

# Every command loads this module, and importing `typing` would slow a warm one.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bot.discord.client import Gofer
    from subagents.settings import Settings

__all__ = ["create_bot"]


def create_bot(settings: Settings | None = None) -> Gofer:
    """Return a bot that is not yet connected, ready for `bot.start(token)`."""
    from bot.discord.client import Gofer
    from subagents.settings import load_settings

    return Gofer(settings or load_settings())
