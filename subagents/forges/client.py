"""Requests to a forge: conditional ones, paging, rate limits, and plain words for failures."""

import asyncio
import os
import re
import ssl
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import aiohttp
import gidgethub
from gidgethub import abc, sansio
from yarl import URL

from subagents.base.http import UNREACHABLE, route_to
from subagents.base.proxies import the_way_to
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
# It is down once so many requests in a row have failed. Fewer may be one repository's trouble.
_MOST_FAILURES = 6
# A connection is kept from one round of polling to the next, which spares a handshake.
_IDLE_SECONDS = 150


class _Cache(OrderedDict[str, Any]):
    def __setitem__(self, url: str, entry: Any) -> None:
        super().__setitem__(url, entry)
        self.move_to_end(url)
        if len(self) > _MAX_CACHED:
            self.popitem(last=False)


class Client(abc.GitHubAPI):
    def __init__(self, site: ForgeHost) -> None:
        super().__init__("gofer", oauth_token=site.token, cache=_Cache(), base_url=site.api)
        self.site = site
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._session: aiohttp.ClientSession | None = None
        self._proxy: str | None = None
        self._limited_until = self._down_until = 0.0
        self._failures = 0
        # Whoever has git trust their own CA means it for the same host's API too.
        self._tls = ssl.create_default_context()
        authority = os.environ.get("GIT_SSL_CAINFO", "")
        if os.path.isfile(authority):
            self._tls.load_verify_locations(authority)

    async def one(self, path: str, read: Callable[[Any], T]) -> T:
        with self._in_words(path):
            return read(await self.getitem(path))

    async def many(
        self, path: str, read: Callable[[Any], T], key: str | None = None, most: int = 1000
    ) -> list[T]:
        """The items of every page, which are under `key` where a page is an object."""
        items: list[T] = []
        with self._in_words(path):
            async for item in self._items(f"{path}{'&' if '?' in path else '?'}", key):
                items.append(read(item))
                if len(items) == most:
                    break
        return items

    async def create(self, path: str, fields: Mapping[str, Any]) -> str:
        """The address of what was made."""
        with self._in_words(path, is_write=True):
            return str((await self.post(path, data=fields))["html_url"])

    async def change(self, path: str, fields: Mapping[str, Any]) -> None:
        with self._in_words(path, is_write=True):
            await self.patch(path, data=fields)

    async def log(self, path: str) -> bytes:
        """The end of a download. GitHub redirects to a store, which gets no token."""
        headers = sansio.create_headers(self.requester, oauth_token=self.oauth_token)
        with self._in_words(path):
            url = sansio.format_url(path, None, base_url=self.base_url)
            status, reply_headers, body = await self._send("GET", url, headers, b"", _SLOW_SECONDS)
            if status != 200:
                sansio.decipher_response(status, reply_headers, body)
            return body

    def wake(self) -> None:
        """End the pause after an outage, since a person wants to try again."""
        self._down_until = 0

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        return self.getiter(f"{query}per_page=100", iterable_key=key)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        return await self._send(
            method, url, headers, body, _SLOW_SECONDS if body else _READ_SECONDS
        )

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], data: bytes, seconds: float
    ) -> tuple[int, Mapping[str, str], bytes]:
        # A next page's address comes from the reply, and must not lead the token elsewhere.
        target = URL(url, encoded=True)
        if target.origin() != URL(self.base_url).origin():
            raise self._misdirected(f"{self.site.name}'s reply points to another host")
        if self._session is None:
            connector, self._proxy = route_to(url, ssl=self._tls, keepalive_timeout=_IDLE_SECONDS)
            self._session = aiohttp.ClientSession(connector=connector)
        async with self._slots:
            self._check_pause()
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method, target, headers=headers, data=data or None, proxy=self._proxy
                ) as response,
            ):
                if response.status < 500:
                    self._failures = 0
                self._note_limit(response.status, response.headers)
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    del body[:-MAX_LOG_BYTES]
                return response.status, response.headers, bytes(body)

    def _note_limit(self, status: int, headers: Mapping[str, str]) -> None:
        wait = headers.get("retry-after", "")
        reset = headers.get("x-ratelimit-reset", "")
        if status in (403, 429) and wait.isdecimal():
            self._limited_until = time.time() + int(wait)
        elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            self._limited_until = int(reset)
        elif status == 429:
            self._limited_until = time.time() + _LIMIT_SECONDS

    def _check_pause(self) -> None:
        name = self.site.name
        wait = self._limited_until - time.time()
        if wait > 0:
            advice = (
                "" if self.oauth_token else f" Set {self.site.token_variable} for a higher one."
            )
            minutes = count(int(wait // 60) + 1, "minute")
            raise ForgeError(f"{name}'s rate limit is used up for the next {minutes}.{advice}")
        if time.time() < self._down_until:
            raise self._silence()

    def _silence(self) -> ForgeError:
        fix = f"Try again in a moment, or check {the_way_to(self.base_url)}"
        return ForgeError(f"{self.site.name} is not answering. {fix}.")

    @contextmanager
    def _in_words(self, path: str, *, is_write: bool = False) -> Iterator[None]:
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
            raise self._silence() from None
        except gidgethub.HTTPException as error:
            if "rate limit" in str(error).lower() and self._limited_until < time.time():
                self._limited_until = time.time() + _LIMIT_SECONDS
            if error.status_code in (403, 429):
                self._check_pause()
            raise ForgeError(self._refusal(error, path, is_write), error.status_code) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._misdirected(f"That is not {name}'s API answering") from None

    def _misdirected(self, cause: str) -> ForgeError:
        return ForgeError(f"{cause}. Check {self.site.address_variable}.")

    def _refusal(self, error: gidgethub.HTTPException, path: str, is_write: bool) -> str:
        name = self.site.name
        token = self.site.token_variable
        status = error.status_code
        if not self.oauth_token and status in (401, 403, 404):
            return f"{name} shows strangers no such thing. Check the name, or set {token}."
        if status == 401:
            return f"{self.site.token_refused}."
        scope = re.search(r"required=\[([\w: ]+)\]", str(error))
        if scope:
            return f"{token} lacks the scope {scope[1]}. Make a token that has it, and set that."
        if is_write:
            is_forbidden = status in (403, 404)
            fix = "Mend that first"
            if is_forbidden:
                fix = (
                    f"Let {token} write Pull requests and Issues, and check that they are on there"
                )
            return f"{name} did not take it ({shorten(one_line(str(error)), 150)}). {fix}."
        wanted = "Issues" if "/issues" in path else "Pull requests, Commit statuses and Actions"
        if status == 410 and "/logs" in path:
            return f"{name} no longer keeps that log. Run the workflow again."
        if status in (404, 410):
            return f"{name} has no such thing, or {token} may not read it. Check both."
        if status == 403:
            return f"{token} needs to read {wanted}."
        return f"{name} answered with status {status}. Try again later."
