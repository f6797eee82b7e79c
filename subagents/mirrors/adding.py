"""Adding several mirrors at once. One that fails does not stop the others."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.errors import GoferError, UsageError
from subagents.mirrors.address import Address
from subagents.mirrors.catalog import Mirrors
from subagents.mirrors.mirror import Mirror

_AT_ONCE = 3


@dataclass
class Addition:
    address: Address
    # Git's own words, while there is neither a mirror nor an error.
    progress: str = "waiting"
    mirror: Mirror | None = None
    error: GoferError | None = None


def start_adding(
    mirrors: Mirrors,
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
                addition.mirror = await mirrors.add(
                    addition.address, guild_id=guild_id, name=name, progress=report
                )
            except GoferError as error:
                addition.error = error

    return additions, asyncio.gather(*map(add, additions))
