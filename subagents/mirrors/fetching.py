"""The fetcher, which keeps copies of remotes up to date and announces changed mirrors."""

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
    """Runs at most one fetch for each copy of a remote, and records how each ended."""

    def __init__(self, settings: Settings, redact: Redactor) -> None:
        # The listeners are called after a fetch that finds refs which are new to this process.
        self.listeners: list[Callable[[Mirror], Awaitable[None]]] = []
        # Whether something calls `fetch_due` regularly, so that no reader has to.
        self.is_scheduled = False
        self._settings = settings
        self._redact = redact
        # Each host has its own slots, so that a host which hangs holds up no other.
        self._slots_by_host: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._settings.git_concurrency)
        )
        self._fetches: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._announced_refs: dict[str, str] = {}
        # These are the failures of mirrors that have no folder to record them in.
        self._unsaved_failures: dict[str, FetchState] = {}

    def state(self, copy: RemoteCopy) -> FetchState:
        """Return what is recorded of the copy's last fetches."""
        return self._unsaved_failures.get(copy.id) or read_state(copy.layout.git_dir)

    def is_due(self, copy: RemoteCopy) -> bool:
        """Return whether the time for the copy's next fetch has come."""
        return time.time() >= self.state(copy).next_attempt(self._settings.mirror_fetch_seconds)

    def is_fetching(self, copy: RemoteCopy) -> bool:
        return copy.id in self._fetches

    async def fetch(self, copies: Iterable[RemoteCopy], patience: float | None = None) -> None:
        """Fetch the copies now, and wait for at most `patience` seconds.

        A slower fetch goes on in the background. A failure is not raised, but goes into the copy's
        state.
        """
        fetches = [self._start_fetch(copy) for copy in copies]
        if fetches:
            await asyncio.wait(fetches, timeout=patience)

    def fetch_due(self, copies: Iterable[RemoteCopy]) -> None:
        """Start to fetch those of the copies that are due, without waiting."""
        for copy in filter(self.is_due, copies):
            self._start_fetch(copy)

    async def abandon(self, copy_id: str) -> None:
        """Cancel any fetch of a copy that is being deleted, and forget the copy."""
        self._announced_refs.pop(copy_id, None)
        self._unsaved_failures.pop(copy_id, None)
        fetch = self._fetches.get(copy_id)
        if fetch:
            fetch.cancel()
            await asyncio.wait([fetch])

    async def aclose(self) -> None:
        """Cancel all fetches and announcements."""
        await cancel_all(self._tasks)

    def _start_fetch(self, copy: RemoteCopy) -> asyncio.Task[None]:
        """Return the copy's running fetch, and start one if there is none."""
        if copy.id not in self._fetches:
            self._fetches[copy.id] = self._spawn(self._fetch(copy))
            self._fetches[copy.id].add_done_callback(lambda _: self._fetches.pop(copy.id))
        return self._fetches[copy.id]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` in the background, as a task that `aclose` cancels."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _fetch(self, copy: RemoteCopy) -> None:
        """Fetch one copy, and announce it if it is a mirror whose refs have changed."""
        before = self.state(copy)
        host = copy.address.source.partition("/")[0]
        try:
            async with self._slots_by_host[host]:
                state = await copy.update()
        except GitError as error:
            self._record_failure(copy, self._redact(str(error)))
            return
        self._unsaved_failures.pop(copy.id, None)
        if isinstance(copy, Mirror) and self._announced_refs.get(copy.id) != state.refs:
            self._announced_refs[copy.id] = state.refs
            self._spawn(self._announce(copy.latest()))
        if state.refs != before.refs:
            await copy.transfer().tidy()

    def _record_failure(self, copy: RemoteCopy, reason: str) -> None:
        """Record a failed fetch in the copy's folder, or in memory if that cannot be written."""
        before = self.state(copy)
        state = replace(before, tried_at=time.time(), error=reason, failures=before.failures + 1)
        self._unsaved_failures[copy.id] = state
        with suppress(OSError):
            write_state(copy.layout.git_dir, state)
            del self._unsaved_failures[copy.id]

    async def _announce(self, mirror: Mirror) -> None:
        """Tell each listener that the mirror has changed. One that fails does not stop the rest."""
        for listener in list(self.listeners):
            try:
                await listener(mirror)
            except Exception:
                log.exception("A listener failed after a fetch of %s.", mirror.name)
