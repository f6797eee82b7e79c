"""GitHub's client, and answers that a reply may use if they come in time, or do without."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from subagents.base.concurrency import cancel_all
from subagents.forges.github.api import GitHubError
from subagents.forges.github.checks import Checks, read_checks
from subagents.forges.github.pulls import PullRequest, open_pulls
from subagents.git.remote import Remote
from subagents.settings.schema import Settings

if TYPE_CHECKING:
    from subagents.forges.github.client import Client

T = TypeVar("T")
Lookup = asyncio.Task[T | GitHubError]

_FRESH_SECONDS = 30


class GitHub:
    """Each question is asked once however many wait, and its answer is reused for a moment."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: asyncio.Future[Client] | None = None
        self._tasks: dict[tuple[Remote, str], asyncio.Task[Any]] = {}
        self._answered: dict[tuple[Remote, str], float] = {}

    async def client(self) -> Client:
        """It is loaded only when there is something to ask, and off the event loop."""

        def load() -> Client:
            from subagents.forges.github.client import Client

            return Client(self._settings)

        self._client = self._client or asyncio.ensure_future(asyncio.to_thread(load))
        return await asyncio.shield(self._client)

    def checks(self, remote: Remote, sha: str) -> Lookup[Checks | None]:
        return self._ask((remote, sha), lambda client: read_checks(client, remote, sha))

    def pulls(self, remote: Remote) -> Lookup[dict[str, PullRequest]]:
        return self._ask((remote, "pulls"), lambda client: open_pulls(client, remote))

    def expire(self, age: float = 0) -> None:
        # Answers are recorded in the order of their arrival.
        for key, at in list(self._answered.items()):
            if time.monotonic() - at < age:
                break
            del self._tasks[key], self._answered[key]

    async def aclose(self) -> None:
        await cancel_all(self._tasks.values())
        if self._client:
            await (await self._client).aclose()

    def _ask(self, key: tuple[Remote, str], read: Callable[[Client], Awaitable[T]]) -> Lookup[T]:
        async def look_up() -> T | GitHubError:
            try:
                return await read(await self.client())
            except GitHubError as error:
                return error
            finally:
                self._answered[key] = time.monotonic()

        if time.monotonic() - next(iter(self._answered.values()), float("inf")) > _FRESH_SECONDS:
            self.expire(_FRESH_SECONDS)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(look_up())
        return self._tasks[key]
