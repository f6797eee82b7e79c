"""The adding of several mirrors at once, in which one failure does not stop the others."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.errors import GoferError, UsageError
from subagents.mirrors.address import Address
from subagents.mirrors.catalog import Mirrors
from subagents.mirrors.mirror import Mirror

_CLONES_AT_ONCE = 3


@dataclass
class MirrorAddition:
    """The progress and the result of adding one mirror."""

    address: Address
    # The progress is in git's own words, and counts while there is neither a mirror nor an error.
    progress: str = "waiting"
    mirror: Mirror | None = None
    error: GoferError | None = None


def start_adding(
    mirrors: Mirrors,
    addresses: Sequence[Address],
    *,
    guild_id: str | None = None,
    name: str | None = None,
) -> tuple[list[MirrorAddition], asyncio.Future[list[None]]]:
    """Start to clone each distinct address, and return the additions and their future.

    The additions change as the clones go on. Wait for the future, or cancel it to stop them.
    """
    distinct = {address.identity: address for address in addresses}
    additions = [MirrorAddition(address) for address in distinct.values()]
    if name and len(additions) > 1:
        raise UsageError("A name is for one repository. Add them one at a time, or leave it out.")
    slots = asyncio.Semaphore(_CLONES_AT_ONCE)

    async def add(addition: MirrorAddition) -> None:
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
