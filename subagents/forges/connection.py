"""The HTTP connection to one forge, which is left alone while it is down or its limit is used."""

import asyncio
import os
import ssl
import time
from collections.abc import Mapping

import aiohttp
from yarl import URL

from subagents.base.http import connector_and_proxy
from subagents.base.proxies import describe_route
from subagents.base.text import count
from subagents.forges.facts import ForgeError
from subagents.forges.kind import ForgeHost
from subagents.forges.timeouts import is_hanging, note_answer, note_timeout
from subagents.git import silence

MAX_LOG_BYTES = 32_000_000
_CONCURRENCY = 6
# A write may take longer than a read, and a download that keeps arriving longer still.
_WRITE_SECONDS = 15
_DOWNLOAD_SECONDS = 600
# How long a forge is left alone after it was down, or after a limit that names no time.
_DOWN_SECONDS = 15
_LIMIT_SECONDS = 60
# A forge is down after this many failures in a row, unless they are all one repository's.
_MOST_FAILURES = 6
# A connection is kept from one round of polling to the next, which spares a handshake.
_IDLE_SECONDS = 150

Response = tuple[int, Mapping[str, str], bytes]


class ForgeConnection:
    """Sends requests to one forge, and to no other host."""

    def __init__(self, site: ForgeHost) -> None:
        self.site = site
        # Whether the latest request had a token.
        self.is_signed_in = False
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._session: aiohttp.ClientSession | None = None
        self._proxy: str | None = None
        self._limited_until = 0.0
        self._down_until = 0.0
        self._failures = 0
        self._failing_repositories: set[str | None] = set()
        # Whoever has git trust their own CA means it for the same host's API too.
        self._tls = ssl.create_default_context()
        ca_file = os.environ.get("GIT_SSL_CAINFO", "")
        if os.path.isfile(ca_file):
            self._tls.load_verify_locations(ca_file)

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        data: bytes = b"",
        *,
        is_download: bool = False,
    ) -> Response:
        """Send one request, and return the status, the headers and the body.

        The time limit is for the whole reply, or with `is_download` for each piece of it.
        """
        # A next page's address comes from the reply, and must not lead the token elsewhere.
        target = URL(url, encoded=True)
        if target.origin() not in (URL(self.site.api).origin(), URL(self.site.root).origin()):
            raise self.wrong_address(f"{self.site.name}'s reply points to another host")
        self.is_signed_in = "authorization" in headers
        if self._session is None:
            connector, self._proxy = connector_and_proxy(
                url, ssl=self._tls, keepalive_timeout=_IDLE_SECONDS
            )
            longest = aiohttp.ClientTimeout(total=_DOWNLOAD_SECONDS)
            self._session = aiohttp.ClientSession(connector=connector, timeout=longest)
        is_read = method == "GET"
        seconds = silence.SILENT_SECONDS if is_read else _WRITE_SECONDS
        async with self._slots:
            self.raise_if_paused()
            request = self._session.request(
                method, target, headers=headers, data=data or None, proxy=self._proxy
            )
            body = bytearray()
            try:
                async with asyncio.timeout(seconds) as limit, request as response:
                    self._note_rate_limit(response.status, response.headers)
                    async for piece in response.content.iter_any():
                        body += piece
                        del body[:-MAX_LOG_BYTES]
                        if is_download:
                            limit.reschedule(asyncio.get_running_loop().time() + seconds)
            except TimeoutError:
                if is_read:
                    note_timeout(self.site.root, "api")
                raise self._timed_out() from None
        note_answer(self.site.root, "api")
        if response.status < 500:
            self._failures = 0
            self._failing_repositories.clear()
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

    def raise_if_paused(self) -> None:
        """Raise ForgeError while the rate limit is used up or the forge counts as down."""
        wait = self._limited_until - time.time()
        if wait > 0:
            minutes = count(int(wait // 60) + 1, "minute")
            message = f"{self.site.name}'s rate limit is used up for the next {minutes}."
            if not self.is_signed_in:
                message += f" For a higher one, {self.site.how_to_sign_in}."
            raise ForgeError(message)
        if time.time() < self._down_until:
            raise self.not_answering()
        if is_hanging(self.site.root):
            raise self._timed_out()

    def _timed_out(self) -> ForgeError:
        fix = f"Try again in a minute, or check {describe_route(self.site.api)}"
        return ForgeError(f"{self.site.name} is not answering, and timed out. {fix}.")

    def not_answering(self) -> ForgeError:
        fix = f"Try again in a moment, or check {describe_route(self.site.api)}"
        return ForgeError(f"{self.site.name} is not answering. {fix}.")

    def wrong_address(self, cause: str) -> ForgeError:
        return ForgeError(f"{cause}. Check {self.site.address_variable}.")

    def note_failure(self, repository: str | None) -> None:
        """Count a failed connection, or a server's error, for a request about `repository`."""
        self._failures += 1
        self._failing_repositories.add(repository)
        if self._failures >= _MOST_FAILURES and len(self._failing_repositories) > 1:
            self._down_until = time.time() + _DOWN_SECONDS

    def note_limit_without_time(self) -> None:
        """Pause for a rate limit that a forge tells of only in its message."""
        if self._limited_until < time.time():
            self._limited_until = time.time() + _LIMIT_SECONDS

    def end_outage_pause(self) -> None:
        """End the pause after an outage, since a person wants to try again."""
        self._down_until = 0

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
