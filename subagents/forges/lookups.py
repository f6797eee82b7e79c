"""The opening of a repository's forge, and shared background lookups on it."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from subagents.base.concurrency import cancel_all
from subagents.base.errors import UsageError
from subagents.base.imports import import_heavy
from subagents.forges import github
from subagents.forges.facts import Checks, ForgeError, PullRequest
from subagents.forges.forge import Forge
from subagents.forges.hosts import KINDS, forge_host_of, with_known_forge
from subagents.forges.kind import ForgeHost
from subagents.forges.response_cache import ResponseCache
from subagents.forges.timeouts import forget_timeouts
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.settings.schema import Settings

if TYPE_CHECKING:
    from subagents.forges.client import Client

T = TypeVar("T")
# A lookup returns its error instead of raising it, since a reply may never wait for the result.
Lookup = asyncio.Task[T | ForgeError]

_FRESH_SECONDS = 30


class _OpenHost(NamedTuple):
    """The client for a forge's API, and the class that represents a repository there."""

    client: Client
    forge_class: Callable[[Client, Remote], Forge]


def _open_host(site: ForgeHost, responses: ResponseCache) -> _OpenHost:
    """Import the HTTP libraries, which is slow, and create the client for `site`."""
    name = f"subagents.forges.{site.kind.word}.forge"
    import_heavy(name)
    forge_class = sys.modules[name].FORGE
    return _OpenHost(forge_class.client_class(site, responses), forge_class)


def no_forge_error(subject: str) -> UsageError:
    """Return the error for something on no known forge. `subject` is like `api is`."""
    tokens = ", ".join(sorted(kind.token_variable for kind in KINDS))
    return UsageError(
        f"{subject} on no forge that Gofer is set up for. Set its token ({tokens}), and name a "
        "server of your own in GOFER_FORGES, as in git.example.com=gitlab, or in GITHUB_API_URL. "
        "If its address starts with http://, so must that entry."
    )


class Forges:
    """The clients of all forges, and a short-lived cache of lookups on them.

    Each lookup is made once however many callers wait, and its answer is reused for a moment.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._responses = ResponseCache(settings)
        self._hosts: dict[ForgeHost, asyncio.Future[_OpenHost]] = {}
        self._tasks: dict[tuple[Remote, str], asyncio.Task[Any]] = {}
        self._answered_at: dict[tuple[Remote, str], float] = {}

    async def of(self, repository: Repository) -> Forge:
        """Return a repository's forge. Raise UsageError if it is on none that is set up."""
        remote = await repository.remote()
        if not remote or not forge_host_of(remote, self._settings):
            raise no_forge_error(f"{repository.name} is")
        return await self.at(remote)

    async def at(self, remote: Remote) -> Forge:
        """Return the forge of `remote`, for which `forge_host_of` must know a host."""
        site = forge_host_of(remote, self._settings)
        known = with_known_forge(remote, self._settings)
        assert site and known
        host = await self._open(site)
        return host.forge_class(host.client, known)

    async def github(self, owner: str) -> Client:
        """Return the client for GitHub, for requests about an organisation or a user."""
        host = await self._open(github.KIND.site_for(owner, self._settings))
        return host.client

    def checks(self, remote: Remote, sha: str, branch: str | None = None) -> Lookup[Checks | None]:
        """Start, or join, a lookup of the summary of a commit's checks."""
        return self._share_lookup(
            remote, f"{sha} {branch}", lambda forge: forge.checks(sha, branch)
        )

    def pulls(self, remote: Remote) -> Lookup[list[PullRequest]]:
        """Start, or join, a lookup of a repository's open pull requests."""
        return self._share_lookup(remote, "pulls", lambda forge: forge.pulls())

    def refresh(self) -> None:
        """Forget all that is remembered, for a person who wants to know how things are now."""
        self.forget_answers()
        forget_timeouts()
        for client in self._open_clients():
            client.refusals.clear()

    def forget_answers(self) -> None:
        """Forget the recent answers and errors. Timeouts and refusals stay remembered."""
        self._expire(0)
        for client in self._open_clients():
            client.connection.end_outage_pause()

    async def aclose(self) -> None:
        await cancel_all(self._tasks.values())
        for opening in self._hosts.values():
            host = await opening
            await host.client.aclose()

    async def _open(self, site: ForgeHost) -> _OpenHost:
        """Return the client for `site`, creating it off the event loop on first use."""
        if site not in self._hosts:
            opening = asyncio.to_thread(_open_host, site, self._responses)
            self._hosts[site] = asyncio.ensure_future(opening)
        return await asyncio.shield(self._hosts[site])

    def _open_clients(self) -> list[Client]:
        return [host.result().client for host in self._hosts.values() if host.done()]

    def _expire(self, age: float) -> None:
        """Forget the answers that arrived at least `age` seconds ago."""
        # Answers are recorded in the order of their arrival.
        for key, answered_at in list(self._answered_at.items()):
            if time.monotonic() - answered_at < age:
                break
            del self._tasks[key]
            del self._answered_at[key]

    def _share_lookup(
        self, remote: Remote, question: str, read: Callable[[Forge], Awaitable[T]]
    ) -> Lookup[T]:
        """Return the running or recent task for `question`, or start one that calls `read`."""
        key = (remote, question)

        async def look_up() -> T | ForgeError:
            try:
                return await read(await self.at(remote))
            except ForgeError as error:
                return error
            finally:
                self._answered_at[key] = time.monotonic()

        oldest_answer = next(iter(self._answered_at.values()), None)
        if oldest_answer is not None and time.monotonic() - oldest_answer > _FRESH_SECONDS:
            self._expire(_FRESH_SECONDS)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(look_up())
        return self._tasks[key]
