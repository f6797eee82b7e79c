"""The GitHub API: conditional requests, paging, rate limits, and plain words for failures."""

import asyncio
import os
import ssl
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import aiohttp
import gidgethub
from gidgethub import abc, sansio
from yarl import URL

from subagents.base.http import UNREACHABLE, route_to
from subagents.base.proxies import the_way_to
from subagents.base.text import count
from subagents.forges.github.api import TOKEN_REFUSED, GitHubError
from subagents.settings import Settings

T = TypeVar("T")

MAX_LOG_BYTES = 32_000_000
_MAX_CACHED, _CONCURRENCY = 2000, 6
_REQUEST_SECONDS, _LOG_SECONDS = 10, 60
# How long GitHub is left alone after it was down, or after a limit that names no time.
_DOWN_SECONDS, _LIMIT_SECONDS = 15, 60


class _Cache(OrderedDict[str, Any]):
    def __setitem__(self, url: str, entry: Any) -> None:
        super().__setitem__(url, entry)
        self.move_to_end(url)
        if len(self) > _MAX_CACHED:
            self.popitem(last=False)


class Client(abc.GitHubAPI):
    def __init__(self, settings: Settings) -> None:
        super().__init__(
            "gofer", oauth_token=settings.github_token, cache=_Cache(), base_url=settings.github_api
        )
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._session: aiohttp.ClientSession | None = None
        self._proxy: str | None = None
        self._limited_until = self._down_until = 0.0
        # Whoever has git trust their own CA means it for the same host's API too.
        self._tls = ssl.create_default_context()
        if os.path.isfile(authority := os.environ.get("GIT_SSL_CAINFO", "")):
            self._tls.load_verify_locations(authority)

    async def one(self, path: str, read: Callable[[Any], T]) -> T:
        with self._in_words():
            return read(await self.getitem(path))

    async def many(
        self, path: str, read: Callable[[Any], T], key: str | None = None, most: int = 1000
    ) -> list[T]:
        """The items of every page, which are under `key` where a page is an object."""
        items: list[T] = []
        with self._in_words():
            paged = f"{path}{'&' if '?' in path else '?'}per_page=100"
            async for item in self.getiter(paged, iterable_key=key):
                items.append(read(item))
                if len(items) == most:
                    break
        return items

    async def log(self, path: str) -> bytes:
        """The end of a download. GitHub redirects to a store, which gets no token."""
        headers = sansio.create_headers(self.requester, oauth_token=self.oauth_token)
        with self._in_words():
            url = sansio.format_url(path, None, base_url=self.base_url)
            status, reply_headers, body = await self._get(url, headers, _LOG_SECONDS)
            if status != 200:
                sansio.decipher_response(status, reply_headers, body)
            return body

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        return await self._get(url, headers, _REQUEST_SECONDS)

    async def _get(
        self, url: str, headers: Mapping[str, str], seconds: float
    ) -> tuple[int, Mapping[str, str], bytes]:
        # A next page's address comes from the reply, and must not lead the token elsewhere.
        target = URL(url, encoded=True)
        if target.origin() != URL(self.base_url).origin():
            raise GitHubError("GitHub's reply points to another host. Check GITHUB_API_URL.")
        if self._session is None:
            connector, self._proxy = route_to(url, ssl=self._tls)
            self._session = aiohttp.ClientSession(connector=connector)
        async with self._slots:
            self._check_pause()
            async with (
                asyncio.timeout(seconds),
                self._session.get(target, headers=headers, proxy=self._proxy) as response,
            ):
                self._note_limit(response.status, response.headers)
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    del body[:-MAX_LOG_BYTES]
                return response.status, response.headers, bytes(body)

    def _note_limit(self, status: int, headers: Mapping[str, str]) -> None:
        wait, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        if status in (403, 429) and wait.isdecimal():
            self._limited_until = time.time() + int(wait)
        elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            self._limited_until = int(reset)
        elif status == 429:
            self._limited_until = time.time() + _LIMIT_SECONDS

    def _check_pause(self) -> None:
        if (wait := self._limited_until - time.time()) > 0:
            advice = "" if self.oauth_token else " Set GITHUB_TOKEN for a higher one."
            minutes = count(int(wait // 60) + 1, "minute")
            raise GitHubError(f"GitHub's rate limit is used up for the next {minutes}.{advice}")
        if time.time() < self._down_until:
            way = the_way_to(self.base_url)
            raise GitHubError(f"GitHub is not answering. Try again in a moment, or check {way}.")

    @contextmanager
    def _in_words(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientSSLError:
            raise GitHubError(
                "GitHub's TLS certificate is not trusted. Set GIT_SSL_CAINFO to your CA's file."
            ) from None
        except (*UNREACHABLE, gidgethub.GitHubBroken):
            self._down_until = time.time() + _DOWN_SECONDS
            self._check_pause()
        except gidgethub.HTTPException as error:
            if "rate limit" in str(error).lower() and self._limited_until < time.time():
                self._limited_until = time.time() + _LIMIT_SECONDS
            if error.status_code in (403, 429):
                self._check_pause()
            raise GitHubError(self._refusal(error.status_code), error.status_code) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise GitHubError("That is not GitHub's API answering. Check GITHUB_API_URL.") from None

    def _refusal(self, status: int) -> str:
        if not self.oauth_token and status in (401, 403, 404):
            return "GitHub shows strangers no such thing. Check the name, or set GITHUB_TOKEN."
        return {
            401: f"{TOKEN_REFUSED}.",
            403: "GITHUB_TOKEN needs to read Pull requests, Commit statuses and Actions.",
            404: "GitHub has no such thing, or GITHUB_TOKEN may not read it. Check both.",
            410: "GitHub no longer keeps that log. Run the workflow again.",
        }.get(status, f"GitHub answered with status {status}. Try again later.")
