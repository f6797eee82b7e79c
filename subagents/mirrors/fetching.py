"""Keeping mirrors fetched, and telling whoever listens that their refs have changed."""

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
from subagents.mirrors.folders import staging
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.state import FetchState, read_state, write_state
from subagents.mirrors.transfer import Transfer
from subagents.secrets.redaction import Redactor
from subagents.settings.schema import Settings

log = logging.getLogger(__name__)


class Fetcher:
    def __init__(self, settings: Settings, redact: Redactor) -> None:
        # Called after a fetch that finds other refs than this process last saw, or sees them first.
        self.listeners: list[Callable[[Mirror], Awaitable[None]]] = []
        # Whether something calls `fetch_due` regularly, so that no reader has to.
        self.is_scheduled = False
        self._settings, self._redact = settings, redact
        # By host, so that one that hangs holds up no other.
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._settings.git_concurrency)
        )
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._announced: dict[str, str] = {}
        # The failures of mirrors that have no folder to record them in.
        self._homeless: dict[str, FetchState] = {}

    def state(self, mirror: Mirror) -> FetchState:
        return self._homeless.get(mirror.id) or read_state(mirror.path)

    def is_due(self, mirror: Mirror) -> bool:
        return time.time() >= self.state(mirror).next_attempt(self._settings.mirror_fetch_seconds)

    def is_fetching(self, mirror: Mirror) -> bool:
        return mirror.id in self._fetches

    async def fetch(self, mirrors: Iterable[Mirror], patience: float | None = None) -> None:
        """Fetch now. A failure goes into the mirror's state; a slow fetch outlives `patience`."""
        if fetches := [self._start(mirror) for mirror in mirrors]:
            await asyncio.wait(fetches, timeout=patience)

    def fetch_due(self, mirrors: Iterable[Mirror]) -> None:
        for mirror in filter(self.is_due, mirrors):
            self._start(mirror)

    async def abandon(self, mirror_id: str) -> None:
        self._announced.pop(mirror_id, None)
        self._homeless.pop(mirror_id, None)
        if fetch := self._fetches.get(mirror_id):
            fetch.cancel()
            await asyncio.wait([fetch])

    async def aclose(self) -> None:
        await cancel_all(self._running)

    def _start(self, mirror: Mirror) -> asyncio.Task[None]:
        if mirror.id not in self._fetches:
            self._fetches[mirror.id] = self._spawn(self._fetch(mirror))
            self._fetches[mirror.id].add_done_callback(lambda _: self._fetches.pop(mirror.id))
        return self._fetches[mirror.id]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _fetch(self, mirror: Mirror) -> None:
        before = self.state(mirror)
        transfer = Transfer(mirror.address, mirror.path, self._settings)
        try:
            async with self._slots[mirror.address.source.partition("/")[0]]:
                state = await (transfer.update() if mirror.path.exists() else _restore(transfer))
        except GitError as error:
            self._record_failure(mirror, self._redact(str(error)))
            return
        self._homeless.pop(mirror.id, None)
        if self._announced.get(mirror.id) != state.refs:
            self._announced[mirror.id] = state.refs
            self._spawn(self._announce(mirror.latest()))
        if state.refs != before.refs:
            await transfer.tidy()

    def _record_failure(self, mirror: Mirror, reason: str) -> None:
        before = self.state(mirror)
        state = replace(before, tried_at=time.time(), error=reason, failures=before.failures + 1)
        self._homeless[mirror.id] = state
        with suppress(OSError):
            write_state(mirror.path, state)
            del self._homeless[mirror.id]

    async def _announce(self, mirror: Mirror) -> None:
        for listener in list(self.listeners):
            try:
                await listener(mirror)
            except Exception:
                log.exception("A listener failed after a fetch of %s.", mirror.name)


async def _restore(transfer: Transfer) -> FetchState:
    """Clone again a mirror that another host added, or whose folder was lost."""
    async with staging(transfer.settings) as folder:
        state = await replace(transfer, folder=folder).update()
        with suppress(OSError):  # Another process was quicker.
            folder.rename(transfer.folder)
    return state
