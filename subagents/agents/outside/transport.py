"""The lines of JSON that Gofer and an outside agent exchange, with limits on the agent's."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from subagents.base.errors import GoferError
from subagents.base.text import one_line, shorten
from subagents.secrets.redaction import Redactor

LONGEST_LINE_BYTES = 16_000_000
MOST_OUTPUT_BYTES = 200_000_000
MOST_MESSAGES = 200_000
_LONGEST_QUOTE = 120
# This much of a line is redacted before its start is quoted.
_QUOTE_SOURCE_BYTES = 20_000


class Flood(GoferError):
    """An agent has sent more than any real work needs."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"It flooded its output with {what}, so Gofer stopped it. Give it less to do at once."
        )


class LineTransport:
    """The ACP library's transport for one agent. The library's own has no limits.

    An agent that floods or speaks nonsense is reported to `fail`, and is not heard any more.
    """

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        redact: Redactor,
        fail: Callable[[Exception], None],
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._redact = redact
        self._fail = fail
        self._bytes = 0
        self._messages = 0

    async def send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")
        await self._writer.drain()

    async def receive(self) -> dict[str, Any] | None:
        """Return the agent's next message, or None if there will be no more."""
        try:
            line = await self._next_line()
            return self._parse(line) if line else None
        except GoferError as error:
            self._fail(error)
        except ConnectionError:
            pass
        return None

    async def close(self) -> None:
        self._writer.close()

    async def _next_line(self) -> bytes:
        """Return the next line that is not blank, or nothing at the end."""
        while True:
            # Reading a line that has arrived does not wait, so a flood would hold up the whole bot.
            await asyncio.sleep(0)
            try:
                line = await self._reader.readline()
            except ValueError:
                raise Flood(f"a line of over {LONGEST_LINE_BYTES // 10**6} MB") from None
            self._bytes += len(line)
            self._messages += 1
            if self._bytes > MOST_OUTPUT_BYTES:
                raise Flood(f"over {MOST_OUTPUT_BYTES // 10**6} MB")
            if self._messages > MOST_MESSAGES:
                raise Flood(f"over {MOST_MESSAGES:,} messages")
            if not line.isspace():
                return line

    def _parse(self, line: bytes) -> dict[str, Any]:
        """Return a line as a JSON-RPC message, or raise GoferError."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        match message:
            case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": {}}:
                return dict(message)
        text = self._redact(line[:_QUOTE_SOURCE_BYTES].decode(errors="replace").strip())
        raise GoferError(
            f"It wrote something that is not ACP: “{shorten(one_line(text), _LONGEST_QUOTE)}”. "
            "Check that its command starts it as an ACP agent."
        )
