"""Reaching the GitHub client, which is loaded only when there is something to ask."""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import quote

from subagents.errors import GoferError
from subagents.git.remote import Remote

if TYPE_CHECKING:
    from subagents.engine import Engine
    from subagents.github.client import Client


class GitHubError(GoferError):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class _Connection:
    def __init__(self, engine: Engine) -> None:
        def load() -> Client:
            client: Client = import_module("subagents.github.client").Client(engine.settings)
            return client

        self.client = asyncio.ensure_future(asyncio.to_thread(load))

    async def aclose(self) -> None:
        await (await self.client).aclose()


async def github(engine: Engine) -> Client:
    return await asyncio.shield(engine.service(_Connection).client)


def api_path(remote: Remote) -> str:
    return f"/repos/{quote(remote.path, errors='replace')}"
