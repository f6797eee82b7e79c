"""Settings of conversations in Discord."""

from dataclasses import dataclass
from typing import Annotated

from subagents.settings.values import Ids


def _check_named(ids: tuple[str, ...]) -> None:
    if "*" in ids:
        raise ValueError("must name each bot or webhook by its id")


@dataclass(frozen=True, kw_only=True)
class ChatSettings:
    # Bots and webhooks that may talk to Gofer.
    bot_ids: Annotated[Ids, _check_named] = ()
    # Work that takes longer than this moves to a thread.
    thread_seconds: float = 15.0
