"""The bot's regular round of its mirrors."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from subagents.errors import GitError
from subagents.mirrors.catalog import delete_copy, list_mirrors
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import ids_on_disk, sweep_staging

if TYPE_CHECKING:
    from subagents.engine import Engine
    from subagents.mirrors.mirror import Mirror


async def prepare_status(mirror: Mirror) -> None:
    """Work out a changed mirror's branches now, so that nobody has to wait for it."""
    with suppress(GitError):  # Whoever asks is told.
        await mirror.status()


async def make_round(engine: Engine) -> None:
    """Start the fetches that are due, without waiting: one slow remote holds up no other."""
    await asyncio.to_thread(sweep_staging, engine.settings)
    # Folders before rows: a new mirror has its row first, so it is never taken for a stray.
    present = await asyncio.to_thread(ids_on_disk, engine.settings)
    mirrors = await list_mirrors(engine, everyone=True)
    engine.service(Fetcher).fetch_due(mirrors)
    for removed_elsewhere in present - {mirror.id for mirror in mirrors}:
        await delete_copy(engine, removed_elsewhere)
