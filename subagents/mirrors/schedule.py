"""The bot's regular round of its mirrors."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from subagents.mirrors.catalog import list_mirrors
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import sweep_staging

if TYPE_CHECKING:
    from subagents.engine import Engine


async def make_round(engine: Engine) -> None:
    """Start the fetches that are due, without waiting: one slow remote holds up no other."""
    await asyncio.to_thread(sweep_staging, engine.settings)
    engine.service(Fetcher).fetch_due(await list_mirrors(engine, everyone=True))
