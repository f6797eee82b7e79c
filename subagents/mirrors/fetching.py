"""Keeping copies of remotes fetched, and telling whoever listens that a mirror has changed."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from subagents.base.concurrency import cancel_all
from subagents.base.errors import GitError
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.mirrors.state import FetchState, read_state, write_state
from subagents.secrets.redaction import Redactor
from subagents.settings.schema import Settings

log = logging.getLogger(__name__)


class Fetcher:
    def __init__(self, settings: Settings, redact: Redactor) -> None:
        # Called after a fetch that finds other refs than this process last saw, or sees them first.
        self.listeners: list[Callable[[Mirror], Awaitable[None]]] = []
        # Whether something calls `fetch_due` regularly, so that no reader has to.
        self.is_scheduled = False
        self._settings = settings
        self._redact = redact
        # By host, so that one that hangs holds up no other.
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._settings.git_concurrency)
        )
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._announced: dict[str, str] = {}
        # The failures of mirrors that have no folder to record them in.
        self._homeless: dict[str, FetchState] = {}

    def state(self, copy: RemoteCopy) -> FetchState:
        return self._homeless.get(copy.id) or read_state(copy.layout.git_dir)

    def is_due(self, copy: RemoteCopy) -> bool:
        return time.time() >= self.state(copy).next_attempt(self._settings.mirror_fetch_seconds)

    def is_fetching(self, copy: RemoteCopy) -> bool:
        return copy.id in self._fetches

    async def fetch(self, copies: Iterable[RemoteCopy], patience: float | None = None) -> None:
        """Fetch now. A failure goes into the copy's state; a slow fetch outlives `patience`."""
        fetches = [self._start(copy) for copy in copies]
        if fetches:
            await asyncio.wait(fetches, timeout=patience)

    def fetch_due(self, copies: Iterable[RemoteCopy]) -> None:
        for copy in filter(self.is_due, copies):
            self._start(copy)

    async def abandon(self, copy_id: str) -> None:
        self._announced.pop(copy_id, None)
        self._homeless.pop(copy_id, None)
        fetch = self._fetches.get(copy_id)
        if fetch:
            fetch.cancel()
            await asyncio.wait([fetch])

    async def aclose(self) -> None:
        await cancel_all(self._running)

    def _start(self, copy: RemoteCopy) -> asyncio.Task[None]:
        if copy.id not in self._fetches:
            self._fetches[copy.id] = self._spawn(self._fetch(copy))
            self._fetches[copy.id].add_done_callback(lambda _: self._fetches.pop(copy.id))
        return self._fetches[copy.id]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _fetch(self, copy: RemoteCopy) -> None:
        before = self.state(copy)
        try:
            async with self._slots[copy.address.source.partition("/")[0]]:
                state = await copy.update()
        except GitError as error:
            self._record_failure(copy, self._redact(str(error)))
            return
        self._homeless.pop(copy.id, None)
        if isinstance(copy, Mirror) and self._announced.get(copy.id) != state.refs:
            self._announced[copy.id] = state.refs
            self._spawn(self._announce(copy.latest()))
        if state.refs != before.refs:
            await copy.transfer().tidy()

    def _record_failure(self, copy: RemoteCopy, reason: str) -> None:
        before = self.state(copy)
        state = replace(before, tried_at=time.time(), error=reason, failures=before.failures + 1)
        self._homeless[copy.id] = state
        with suppress(OSError):
            write_state(copy.layout.git_dir, state)
            del self._homeless[copy.id]

    async def _announce(self, mirror: Mirror) -> None:
        for listener in list(self.listeners):
            try:
                await listener(mirror)
            except Exception:
                log.exception("A listener failed after a fetch of %s.", mirror.name)
