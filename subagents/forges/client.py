"""What the clients of all forges share: signing in, paging, and errors with their fixes."""

import asyncio
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from http import HTTPStatus
from typing import Any, ClassVar, TypeVar

import aiohttp

from subagents.base.http import UNREACHABLE
from subagents.base.text import one_line, shorten
from subagents.forges.connection import ForgeConnection, Response
from subagents.forges.facts import ForgeError
from subagents.forges.kind import ForgeHost
from subagents.forges.response_cache import CachedReply, ResponseCache, repository_in

T = TypeVar("T")
Json = dict[str, Any]

_LONGEST_REASON = 150
_REFUSAL_SECONDS = 3600
_CACHED_HEADERS = ("etag", "content-type", "link")


class RequestSender:
    """The part of gidgethub's and gidgetlab's classes that each leaves to its user."""

    connection: ForgeConnection
    # The libraries' own caches are not used, since they would read the disk on the event loop.
    responses: ResponseCache

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """Send a request with the token."""
        signed = {**headers, **await _sign_in(self.connection.site)}
        if method == "GET":
            return await self._get_if_changed(url, signed)
        return await self.connection.send(method, url, signed, body)

    async def _get_if_changed(self, url: str, headers: dict[str, str]) -> Response:
        """Get `url`, and return the cached reply if the forge says that it has not changed."""
        cached = await self.responses.find(url)
        if cached:
            headers["if-none-match"] = cached.headers["etag"]
        status, received, body = await self.connection.send("GET", url, headers)
        kept = {name: received[name] for name in _CACHED_HEADERS if name in received}
        if cached and status == HTTPStatus.NOT_MODIFIED:
            await self.responses.note_confirmed(url)
            # An unchanged page may have gained a next one.
            link = {"link": kept["link"]} if "link" in kept else {}
            return HTTPStatus.OK, cached.headers | link, cached.body
        if status == HTTPStatus.OK and "etag" in kept:
            token = headers.get("authorization", "").removeprefix("Bearer ")
            await self.responses.keep(url, CachedReply(kept, body), token)
        return status, received, body


class Refusals:
    """What the token was refused within the last hour, so that it is not asked for again."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def __contains__(self, subject: str) -> bool:
        return time.time() < self._until.get(subject, 0)

    def add(self, subject: str) -> None:
        self._until[subject] = time.time() + _REFUSAL_SECONDS

    def clear(self) -> None:
        self._until.clear()


class Client(ABC):
    """A client for one forge's API, which turns every failure into a ForgeError.

    A subclass does the requests with its forge's library, and words that forge's refusals.
    """

    # The library's exception for an error status. It has a `status_code`.
    http_error: ClassVar[type[Exception]]

    def __init__(self, site: ForgeHost) -> None:
        self.site = site
        self.connection = ForgeConnection(site)
        self.refusals = Refusals()

    @abstractmethod
    async def _get(self, path: str) -> Any: ...

    @abstractmethod
    def _paged_items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        """Yield the items of every page. `query` ends in `?` or `&`, ready for a parameter."""

    @abstractmethod
    async def _post(self, path: str, fields: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    async def _change(self, path: str, fields: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def _access_needed(self, path: str, *, is_write: bool) -> str:
        """Return the sentence that says what the token needs for a request that was forbidden."""

    async def get_one(self, path: str, read: Callable[[Any], T]) -> T:
        """Get the JSON at `path`, and return what `read` makes of it."""
        with self._explain_errors(path):
            return read(await self._get(path))

    async def get_all(
        self, path: str, read: Callable[[Any], T], key: str | None = None, most: int = 1000
    ) -> list[T]:
        """Get up to `most` items from all pages at `path`, each converted by `read`.

        Where a page is an object and not a list, its items are under `key`.
        """
        items: list[T] = []
        separator = "&" if "?" in path else "?"
        with self._explain_errors(path):
            async for item in self._paged_items(path + separator, key):
                items.append(read(item))
                if len(items) == most:
                    break
        return items

    async def create(self, path: str, fields: Mapping[str, Any], read: Callable[[Any], T]) -> T:
        """Post `fields` to `path`, and return what `read` makes of the thing that was created."""
        with self._explain_errors(path, is_write=True):
            return read(await self._post(path, fields))

    async def submit(self, path: str, fields: Mapping[str, Any]) -> None:
        """Post `fields` to `path`, where nothing is needed from the reply."""
        with self._explain_errors(path, is_write=True):
            await self._post(path, fields)

    async def change(self, path: str, fields: Mapping[str, Any]) -> None:
        with self._explain_errors(path, is_write=True):
            await self._change(path, fields)

    async def download_log(self, path: str) -> bytes:
        """Download a log, keeping only its last `MAX_LOG_BYTES`.

        A forge may redirect to a storage host, which does not get the token.
        """
        headers = {"user-agent": "gofer", **await _sign_in(self.site)}
        with self._explain_errors(path):
            url = self.site.api + path
            status, _, body = await self.connection.send("GET", url, headers, is_download=True)
        if status != HTTPStatus.OK:
            raise self._error_for(status, "", path, is_write=False)
        return body

    async def accepts_push(self, repository_url: str) -> bool:
        """Return whether git's server lets the token begin a push to a repository.

        No API tells what a token may do. This is the first request of a push, and only lists refs.
        """
        url = f"{repository_url}.git/info/refs?service=git-receive-pack"
        token = await self.site.current_token()
        credentials = b64encode(f"x-access-token:{token}".encode()).decode()
        headers = {"authorization": f"Basic {credentials}"}
        with self._explain_errors(url):
            status, _, _ = await self.connection.send("GET", url, headers, is_download=True)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise self.connection.not_answering()
        self.connection.raise_if_paused()
        return status == HTTPStatus.OK

    async def aclose(self) -> None:
        await self.connection.aclose()

    @contextmanager
    def _explain_errors(self, path: str, *, is_write: bool = False) -> Iterator[None]:
        """Turn any failure of a request to `path` into a ForgeError with its cause and fix."""
        name = self.site.name
        try:
            yield
        except aiohttp.ClientSSLError:
            raise ForgeError(
                f"{name}'s TLS certificate is not trusted. Set GIT_SSL_CAINFO to your CA's file."
            ) from None
        except UNREACHABLE:
            self.connection.note_failure(repository_in(path))
            raise self.connection.not_answering() from None
        except self.http_error as error:
            status = vars(error)["status_code"]
            raise self._error_for(status, str(error), path, is_write=is_write) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            # The reply is not JSON, or lacks the fields that the API always has.
            raise self.connection.wrong_address(
                f"The server's reply does not look like {name}'s API, so the address may be wrong"
            ) from None

    def _error_for(self, status: int, said: str, path: str, *, is_write: bool) -> ForgeError:
        """Return the error for a status that the forge answered with, and for what it `said`."""
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            self.connection.note_failure(repository_in(path))
            return self.connection.not_answering()
        if "rate limit" in said.lower():
            self.connection.note_limit_without_time()
        if status in (403, 429):
            self.connection.raise_if_paused()
        return ForgeError(self._explain_refusal(status, said, path, is_write=is_write), status)

    def _explain_refusal(self, status: int, said: str, path: str, *, is_write: bool) -> str:
        """Return the cause and the fix for a refusal."""
        name = self.site.name
        if not self.connection.is_signed_in and status in (401, 403, 404):
            return (
                f"{name} did not find what Gofer asked for, or shows it only with a token. "
                f"Check the name or number, or {self.site.how_to_sign_in}."
            )
        if status == 401:
            return f"{self.site.token_refused}."
        if is_write:
            cause = f"{name} rejected the change ({shorten(one_line(said), _LONGEST_REASON)})."
            if status in (403, 404):
                return f"{cause} {self._access_needed(path, is_write=True)}"
            return f"{cause} Fix that, and try again."
        if status == 410 and "/logs" in path:
            return f"{name} no longer keeps that log. Run the workflow again."
        if status in (404, 410):
            return (
                f"{name} did not find what Gofer asked for, or {self.site.token_variable} may not "
                "read it. Check the name or number, and the token's access."
            )
        if status == 403:
            return self._access_needed(path, is_write=False)
        return f"{name} answered with status {status}. Try again later."


async def unless_refused(request: Awaitable[T]) -> T | None:
    """Return the answer, or None if the forge has no such thing or keeps it from this token."""
    try:
        return await request
    except ForgeError as error:
        if error.status not in (401, 403, 404):
            raise
        return None


def no_token_to_write(site: ForgeHost, path: str) -> ForgeError:
    return ForgeError(f"There is no token with which to write to {path}, so {site.how_to_sign_in}.")


def parse_time(text: str | None) -> datetime:
    """Parse an ISO time from the API. A missing time counts as the start of 1970."""
    return datetime.fromisoformat(text or "1970-01-01T00:00:00Z")


async def _sign_in(site: ForgeHost) -> dict[str, str]:
    """Return the header with the forge's token, if there is one."""
    token = await site.current_token()
    return {"authorization": f"Bearer {token}"} if token else {}
