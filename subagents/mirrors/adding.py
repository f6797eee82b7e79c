"""Adding several mirrors at once. One that fails does not stop the others."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from subagents.errors import GoferError, UsageError
from subagents.mirrors.address import Address
from subagents.mirrors.catalog import add_mirror
from subagents.mirrors.mirror import Mirror

if TYPE_CHECKING:
    from subagents.engine import Engine

_AT_ONCE = 3


@dataclass
class Addition:
    address: Address
    # Git's own words, while there is neither a mirror nor an error.
    progress: str = "waiting"
    mirror: Mirror | None = None
    error: GoferError | None = None


def start_adding(
    engine: Engine,
    addresses: Sequence[Address],
    *,
    guild_id: str | None = None,
    name: str | None = None,
) -> tuple[list[Addition], asyncio.Future[list[None]]]:
    """The additions, which change as they go, and the work to wait for or to cancel."""
    additions = [Addition(one) for one in {one.identity: one for one in addresses}.values()]
    if name and len(additions) > 1:
        raise UsageError("A name is for one repository. Add them one at a time, or leave it out.")
    slots = asyncio.Semaphore(_AT_ONCE)

    async def add(addition: Addition) -> None:
        def report(words: str) -> None:
            addition.progress = words

        async with slots:
            report("connecting")
            try:
                addition.mirror = await add_mirror(
                    engine, addition.address, guild_id=guild_id, name=name, progress=report
                )
            except GoferError as error:
                addition.error = error

    return additions, asyncio.gather(*map(add, additions))
