"""Opening a repository's forge, and answers that a reply may use if they come in time."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from subagents.base.concurrency import cancel_all
from subagents.base.errors import UsageError
from subagents.forges.facts import Checks, ForgeError, PullRequest
from subagents.forges.forge import Forge
from subagents.forges.hosts import ForgeHost, github_site, recognised, site_of
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.settings.schema import Settings

if TYPE_CHECKING:
    from subagents.forges.client import Client

T = TypeVar("T")
Lookup = asyncio.Task[T | ForgeError]
_Opened = tuple["Client", Callable[["Client", Remote], Forge]]

_FRESH_SECONDS = 30


def _load(site: ForgeHost) -> _Opened:
    from subagents.forges.client import Client
    from subagents.forges.gitea.forge import Gitea, GiteaClient
    from subagents.forges.github.forge import GitHub

    return (GiteaClient(site), Gitea) if site.name == "Gitea" else (Client(site), GitHub)


def on_no_forge(subject: str) -> UsageError:
    return UsageError(
        f"{subject} on no forge that Gofer is set up for. Set GITHUB_TOKEN (for Enterprise, "
        "GITHUB_API_URL too), or GOFER_FORGES=host[:port]=gitea and GITEA_TOKEN."
    )


class Forges:
    """Each question is asked once however many wait, and its answer is reused for a moment."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._opened: dict[ForgeHost, asyncio.Future[_Opened]] = {}
        self._tasks: dict[tuple[Remote, str], asyncio.Task[Any]] = {}
        self._answered: dict[tuple[Remote, str], float] = {}

    async def of(self, repository: Repository) -> Forge:
        remote = await repository.remote()
        if not remote or not site_of(remote, self._settings):
            raise on_no_forge(f"{repository.name} is")
        return await self.at(remote)

    async def at(self, remote: Remote) -> Forge:
        """For a remote that has a `ForgeHost`."""
        site = site_of(remote, self._settings)
        known = recognised(remote, self._settings)
        assert site and known
        client, forge = await self._open(site)
        return forge(client, known)

    async def github(self) -> Client:
        return (await self._open(github_site(self._settings)))[0]

    def checks(self, remote: Remote, sha: str, branch: str | None = None) -> Lookup[Checks | None]:
        return self._ask((remote, f"{sha} {branch}"), lambda forge: forge.checks(sha, branch))

    def pulls(self, remote: Remote) -> Lookup[list[PullRequest]]:
        return self._ask((remote, "pulls"), lambda forge: forge.pulls())

    def refresh(self) -> None:
        """For a person who wants to know how things are now, also right after an outage."""
        self._expire(0)
        for opened in self._opened.values():
            if opened.done():
                opened.result()[0].wake()

    async def aclose(self) -> None:
        await cancel_all(self._tasks.values())
        for opened in self._opened.values():
            await (await opened)[0].aclose()

    async def _open(self, site: ForgeHost) -> _Opened:
        """A client is loaded only when there is something to ask, and off the event loop."""
        if site not in self._opened:
            self._opened[site] = asyncio.ensure_future(asyncio.to_thread(_load, site))
        return await asyncio.shield(self._opened[site])

    def _expire(self, age: float) -> None:
        # Answers are recorded in the order of their arrival.
        for key, at in list(self._answered.items()):
            if time.monotonic() - at < age:
                break
            del self._tasks[key], self._answered[key]

    def _ask(self, key: tuple[Remote, str], read: Callable[[Forge], Awaitable[T]]) -> Lookup[T]:
        async def look_up() -> T | ForgeError:
            try:
                return await read(await self.at(key[0]))
            except ForgeError as error:
                return error
            finally:
                self._answered[key] = time.monotonic()

        if time.monotonic() - next(iter(self._answered.values()), float("inf")) > _FRESH_SECONDS:
            self._expire(_FRESH_SECONDS)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(look_up())
        return self._tasks[key]
