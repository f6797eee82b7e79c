"""An outside agent's process: started in the sandbox, and ended with all its children."""

import asyncio
import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from subagents.agents.outside.adapters import Endpoint, adapter_for, models_for
from subagents.agents.outside.gateway import Gateway
from subagents.agents.outside.transport import LONGEST_LINE_BYTES, Flood, LineTransport
from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line, shorten, strip_colours
from subagents.engine import Context
from subagents.sandbox.command import Command, CommandResult
from subagents.settings.models import is_local

T = TypeVar("T")

# The agent can start this Python, too.
PYTHON = os.path.realpath(sys.executable)
_EXIT_SECONDS = 2
_MOST_ERROR_BYTES = 20_000_000
_KEPT_ERROR_BYTES = 20_000
_LONGEST_QUOTE = 300
_NOT_FOUND_EXIT_CODE = 127
_ERROR_LINE = re.compile(r"(?i)\w*error\b.{0,40}:")


class AgentProcess:
    """One start of the agent of `[agents.NAME]`, whose model calls are charged to `context`.

    `before_call` may refuse a model call by raising an error, which ends the run. Creating this
    raises UsageError if the agent cannot be started here.
    """

    def __init__(
        self, context: Context, name: str, before_call: Callable[[], Awaitable[None]]
    ) -> None:
        settings = context.settings
        self._context = context
        self.table = f"[agents.{name}] in gofer.toml"
        words = settings.agents[name].command
        self._adapter = adapter_for(words)
        self.models = models_for(settings, self._adapter, context.model or context.models.get(name))
        program = shutil.which(os.path.expanduser(words[0]))
        if not program:
            raise UsageError(
                f"{os.path.basename(words[0])} is not installed, or is not on Gofer's PATH. "
                f"Install it, or correct the command under {self.table}."
            )
        self._words = [os.path.abspath(program), *(words[1:] or self._adapter.arguments)]
        self.gateway = Gateway(context, self.models, before_call, self.fail)
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._errors = b""
        self._error_bytes = 0
        self._running: asyncio.Task[CommandResult] | None = None

    @asynccontextmanager
    async def started(self, command: Command) -> AsyncIterator[LineTransport]:
        """Run the agent during the block, after the script of `command`, and yield its lines."""
        stack = AsyncExitStack()
        try:
            yield await self._launch(command, stack)
        finally:
            await finish_even_if_cancelled(stack.aclose())

    def fail(self, error: Exception) -> None:
        """End the run: whatever waits for the agent raises `error`."""
        self.gateway.is_open = False
        if not self._failure.done():
            self._failure.set_result(error)

    async def unless_failed(self, work: Awaitable[T]) -> T:
        """Return the result of `work`, or raise the error with which the run has failed."""
        waiting = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [waiting, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_all([waiting])
        if self._failure.done():
            raise self._failure.result()
        return waiting.result()

    async def wait_for_exit(self) -> CommandResult | None:
        """Give the agent a moment to exit, and return how it has. Raises the sandbox's error."""
        assert self._running
        await asyncio.wait([self._running], timeout=_EXIT_SECONDS)
        return self._running.result() if self._running.done() else None

    async def why_it_ended(self, *, has_started: bool) -> GoferError:
        """Return the error for an agent that has hung up before it was done."""
        ending = await self.wait_for_exit()
        if ending is None:
            return GoferError("It stopped listening before it was done. Run gofer doctor.")
        if ending.is_truncated:
            return Flood(f"over {_MOST_ERROR_BYTES // 10**6} MB of errors")
        if has_started:
            advice = "Ask it to go on."
        elif ending.code == _NOT_FOUND_EXIT_CODE:
            advice = "Put what it needs on Gofer's PATH, or in GOFER_SANDBOX_PATHS."
        else:
            advice = self._adapter.requirement or f"Check the command under {self.table}."
        return GoferError(
            f"It exited with code {ending.code}. {advice} {self.last_words()}".strip()
        )

    def last_words(self) -> str:
        """Return a sentence with the last error that the agent wrote, or else its last line."""
        text = self._context.redact(strip_colours(self._errors.decode(errors="replace")))
        lines = [line for line in text.splitlines() if line.strip()]
        errors = [line for line in lines if _ERROR_LINE.match(line)]
        return f"It wrote: {self.quote((errors or lines)[-1])}" if lines else ""

    def quote(self, text: str) -> str:
        """Return some of the agent's words as they may be shown in an error."""
        redacted = self._context.redact(text[:_KEPT_ERROR_BYTES])
        return shorten(one_line(redacted.strip()), _LONGEST_QUOTE)

    async def _launch(self, base: Command, stack: AsyncExitStack) -> LineTransport:
        """Start the agent in the sandbox. Closing `stack` ends it."""
        sandbox = self._context.engine.sandbox
        our_input, their_input = map(stack.enter_context, socket.socketpair())
        our_output, their_output = map(stack.enter_context, socket.socketpair())
        program_mounts = await asyncio.to_thread(sandbox.program_mounts, (*self._words, PYTHON))
        command = replace(
            base,
            script=f"{base.script}\nexec {shlex.join(self._words)}",
            mounts=[*program_mounts, *base.mounts],
            variables={**base.variables, **self._variables()},
            server=self.gateway.server,
            dialogue=(their_input.fileno(), their_output.fileno()),
        )
        _unused, writer = await asyncio.open_connection(sock=our_input)
        stack.callback(writer.transport.abort)
        reader, closer = await asyncio.open_connection(sock=our_output, limit=LONGEST_LINE_BYTES)
        stack.callback(closer.close)

        async def run() -> CommandResult:
            # Closing the agent's ends lets Gofer's own see that it has gone.
            with their_input, their_output:
                return await sandbox.run(command, self._keep_errors)

        self._running = asyncio.create_task(run())
        stack.push_async_callback(cancel_all, [self._running])
        return LineTransport(reader, writer, self._context.redact, self.fail)

    def _variables(self) -> dict[str, str]:
        """Return the variables that send the agent to the gateway, with the run's token as key."""
        gateway = self.gateway
        variables = {}
        for model in self.models:
            prefix = model.provider.upper()
            path = "/v1" if model.provider == "openai" else ""
            variables[f"{prefix}_BASE_URL"] = gateway.url + path
            variables[f"{prefix}_API_KEY"] = gateway.token
            variables[f"{prefix}_MODEL"] = model.name
        model = self.models[0]
        endpoint = Endpoint(
            gateway.url, gateway.token, model, is_local(self._context.settings, model)
        )
        return variables | self._adapter.variables(endpoint)

    def _keep_errors(self, data: bytes) -> bool:
        """Keep the end of the agent's standard error, and return whether there may be more."""
        self._errors = (self._errors + data)[-_KEPT_ERROR_BYTES:]
        self._error_bytes += len(data)
        return self._error_bytes <= _MOST_ERROR_BYTES
