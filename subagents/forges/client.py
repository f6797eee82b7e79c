"""The HTTP client for forges: conditional requests, paging, rate limits and clear errors."""

import asyncio
import os
import re
import ssl
import time
from base64 import b64encode
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp
import gidgethub
from gidgethub import abc, sansio
from yarl import URL

from subagents.base.http import UNREACHABLE, connector_and_proxy
from subagents.base.proxies import describe_route
from subagents.base.text import count, one_line, shorten
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import ForgeHost

T = TypeVar("T")

MAX_LOG_BYTES = 32_000_000
_MAX_CACHED = 5000
_CONCURRENCY = 6
_READ_SECONDS = 10
_SLOW_SECONDS = 60
# How long a forge is left alone after it was down, or after a limit that names no time.
_DOWN_SECONDS = 15
_LIMIT_SECONDS = 60
# A forge is down after this many failures in a row. Fewer may be one repository's trouble.
_MOST_FAILURES = 6
# A connection is kept from one round of polling to the next, which spares a handshake.
_IDLE_SECONDS = 150
_LONGEST_REASON = 150


class _ResponseCache(OrderedDict[str, Any]):
    """The cache for gidgethub's conditional requests. It drops its oldest entry when full."""

    def __setitem__(self, url: str, entry: Any) -> None:
        super().__setitem__(url, entry)
        self.move_to_end(url)
        if len(self) > _MAX_CACHED:
            self.popitem(last=False)


class Client(abc.GitHubAPI):
    """A client for one forge's API, which turns every failure into a ForgeError."""

    def __init__(self, site: ForgeHost) -> None:
        super().__init__("gofer", oauth_token=site.token, cache=_ResponseCache(), base_url=site.api)
        self.site = site
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._session: aiohttp.ClientSession | None = None
        self._proxy: str | None = None
        self._limited_until = 0.0
        self._down_until = 0.0
        self._failures = 0
        # Whoever has git trust their own CA means it for the same host's API too.
        self._tls = ssl.create_default_context()
        ca_file = os.environ.get("GIT_SSL_CAINFO", "")
        if os.path.isfile(ca_file):
            self._tls.load_verify_locations(ca_file)

    async def get_one(self, path: str, read: Callable[[Any], T]) -> T:
        """Get the JSON at `path`, and return what `read` makes of it."""
        with self._explain_errors(path):
            return read(await self.getitem(path))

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

    async def create(self, path: str, fields: Mapping[str, Any]) -> str:
        """Post `fields` to `path`, and return the web address of what was created."""
        with self._explain_errors(path, is_write=True):
            return str((await self.post(path, data=fields))["html_url"])

    async def submit(self, path: str, fields: Mapping[str, Any]) -> None:
        """Post `fields` to `path`, where that creates nothing with an address of its own."""
        with self._explain_errors(path, is_write=True):
            await self.post(path, data=fields)

    async def mutate(self, mutation: str, variables: Mapping[str, Any]) -> None:
        """Make a change through GitHub's GraphQL API, which refuses with the status 200."""
        url = f"{self.base_url.removesuffix('/v3')}/graphql"
        with self._explain_errors(url, is_write=True):
            reply = await self.post(url, data={"query": mutation, "variables": variables})
            errors = reply.get("errors")
            if errors:
                is_forbidden = errors[0].get("type") == "FORBIDDEN"
                status = HTTPStatus.FORBIDDEN if is_forbidden else HTTPStatus.UNPROCESSABLE_ENTITY
                raise gidgethub.BadRequest(status, errors[0]["message"])

    async def change(self, path: str, fields: Mapping[str, Any]) -> None:
        with self._explain_errors(path, is_write=True):
            await self.patch(path, data=fields)

    async def download_log(self, path: str) -> bytes:
        """Download a log, keeping only its last `MAX_LOG_BYTES`.

        GitHub redirects to a storage host, which does not get the token.
        """
        headers = sansio.create_headers(self.requester, oauth_token=self.oauth_token)
        with self._explain_errors(path):
            url = sansio.format_url(path, None, base_url=self.base_url)
            status, reply_headers, body = await self._send("GET", url, headers, b"", _SLOW_SECONDS)
            if status != 200:  # gidgethub raises the exception that fits the status.
                sansio.decipher_response(status, reply_headers, body)
            return body

    async def accepts_push(self, repository_path: str) -> bool:
        """Return whether git's server lets the token begin a push to `/owner/name`.

        No API tells what a token may do. This is the first request of a push, and only lists refs.
        """
        url = f"{self.site.root}{repository_path}.git/info/refs?service=git-receive-pack"
        credentials = b64encode(f"x-access-token:{self.oauth_token}".encode()).decode()
        headers = {"Authorization": f"Basic {credentials}"}
        with self._explain_errors(repository_path):
            status, _, _ = await self._send("GET", url, headers, b"", _SLOW_SECONDS)
        if status >= 500:
            raise self._not_answering()
        self._raise_if_paused()
        return status == 200

    def end_outage_pause(self) -> None:
        """End the pause after an outage, since a person wants to try again."""
        self._down_until = 0

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _paged_items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        """Yield the items of every page. `query` ends in `?` or `&`, ready for a parameter."""
        return self.getiter(f"{query}per_page=100", iterable_key=key)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        """Send a request for gidgethub, allowing more time for a write than for a read."""
        seconds = _SLOW_SECONDS if body else _READ_SECONDS
        return await self._send(method, url, headers, body, seconds)

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], data: bytes, seconds: float
    ) -> tuple[int, Mapping[str, str], bytes]:
        """Send one request within `seconds`, and return the status, the headers and the body."""
        # A next page's address comes from the reply, and must not lead the token elsewhere.
        target = URL(url, encoded=True)
        if target.origin() not in (URL(self.base_url).origin(), URL(self.site.root).origin()):
            raise self._wrong_address(f"{self.site.name}'s reply points to another host")
        if self._session is None:
            connector, self._proxy = connector_and_proxy(
                url, ssl=self._tls, keepalive_timeout=_IDLE_SECONDS
            )
            self._session = aiohttp.ClientSession(connector=connector)
        async with self._slots:
            self._raise_if_paused()
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method, target, headers=headers, data=data or None, proxy=self._proxy
                ) as response,
            ):
                if response.status < 500:
                    self._failures = 0
                self._note_rate_limit(response.status, response.headers)
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    del body[:-MAX_LOG_BYTES]
                return response.status, response.headers, bytes(body)

    def _note_rate_limit(self, status: int, headers: Mapping[str, str]) -> None:
        """Remember until when the rate limit is used up, if a response says that it is."""
        wait = headers.get("retry-after", "")
        reset = headers.get("x-ratelimit-reset", "")
        if status in (403, 429) and wait.isdecimal():
            self._limited_until = time.time() + int(wait)
        elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            self._limited_until = int(reset)
        elif status == 429:
            self._limited_until = time.time() + _LIMIT_SECONDS

    def _raise_if_paused(self) -> None:
        """Raise ForgeError while the rate limit is used up or the forge counts as down."""
        wait = self._limited_until - time.time()
        if wait > 0:
            minutes = count(int(wait // 60) + 1, "minute")
            message = f"{self.site.name}'s rate limit is used up for the next {minutes}."
            if not self.oauth_token:
                message += f" Set {self.site.token_variable} for a higher one."
            raise ForgeError(message)
        if time.time() < self._down_until:
            raise self._not_answering()

    def _not_answering(self) -> ForgeError:
        fix = f"Try again in a moment, or check {describe_route(self.base_url)}"
        return ForgeError(f"{self.site.name} is not answering. {fix}.")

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
        except (*UNREACHABLE, gidgethub.GitHubBroken):
            self._failures += 1
            if self._failures >= _MOST_FAILURES:
                self._down_until = time.time() + _DOWN_SECONDS
            raise self._not_answering() from None
        except gidgethub.HTTPException as error:
            # A forge may tell of a rate limit only in its message, and not in the headers.
            if "rate limit" in str(error).lower() and self._limited_until < time.time():
                self._limited_until = time.time() + _LIMIT_SECONDS
            if error.status_code in (403, 429):
                self._raise_if_paused()
            reason = self._explain_refusal(error, path, is_write=is_write)
            raise ForgeError(reason, error.status_code) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            # The reply is not JSON, or lacks the fields that the API always has.
            raise self._wrong_address(
                f"The server's reply does not look like {name}'s API, so the address may be wrong"
            ) from None

    def _wrong_address(self, cause: str) -> ForgeError:
        return ForgeError(f"{cause}. Check {self.site.address_variable}.")

    def _explain_refusal(self, error: gidgethub.HTTPException, path: str, *, is_write: bool) -> str:
        """Return the cause and the fix for an error status that the forge answered with."""
        name = self.site.name
        token = self.site.token_variable
        status = error.status_code
        if not self.oauth_token and status in (401, 403, 404):
            return (
                f"{name} did not find what Gofer asked for, or shows it only with a token. "
                f"Check the name or number, or set {token}."
            )
        if status == 401:
            return f"{self.site.token_refused}."
        # Gitea names the scope that a token lacks, as in `required=[read:issue]`.
        scope = re.search(r"required=\[([\w: ]+)\]", str(error))
        if scope:
            return f"{token} lacks the scope {scope[1]}. Make a token that has it, and set that."
        if is_write:
            reason = shorten(one_line(str(error)), _LONGEST_REASON)
            cause = f"{name} rejected the change ({reason})."
            if status in (403, 404) and "/statuses/" in path:
                return f"{cause} Let {token} write Commit statuses."
            if status in (403, 404):
                return (
                    f"{cause} Let {token} write Pull requests and Issues, "
                    "and check that the repository has them turned on."
                )
            return f"{cause} Fix that, and try again."
        if status == 410 and "/logs" in path:
            return f"{name} no longer keeps that log. Run the workflow again."
        if status in (404, 410):
            return (
                f"{name} did not find what Gofer asked for, or {token} may not read it. "
                "Check the name or number, and the token's access."
            )
        if status == 403:
            needed = "Issues" if "/issues" in path else "Pull requests, Commit statuses and Actions"
            return f"{token} needs to read {needed}."
        return f"{name} answered with status {status}. Try again later."
