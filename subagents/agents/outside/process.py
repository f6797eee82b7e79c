"""An outside agent's process: started in the sandbox, spoken to, and ended with its children."""

import asyncio
import logging
import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any, TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

from subagents.agents.outside.adapters import Endpoint, adapter_for, models_for
from subagents.agents.outside.gateway import Gateway
from subagents.agents.outside.transport import LONGEST_LINE_BYTES, Flood, LineTransport
from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line, shorten, strip_colours
from subagents.engine import Context
from subagents.sandbox.command import Command, CommandResult
from subagents.settings.models import is_local
from subagents.tools.served import SERVER_NAME

T = TypeVar("T")

START_SECONDS = 60
# An agent gets this long to save its session before it is killed.
_SAVING_SECONDS = 2
_MOST_ERROR_BYTES = 20_000_000
_KEPT_ERROR_BYTES = 20_000
_LONGEST_LAST_WORDS = 300
_SIGN_IN_NEEDED = acp.RequestError.auth_required().code
_NOT_FOUND_EXIT_CODE = 127
_ERROR_LINE = re.compile(r"(?i)\w*error\b.{0,40}:")
_PYTHON = os.path.realpath(sys.executable)
# Every agent can start an MCP server, but not all can call one. This program calls for them.
_CALL_TOOLS_OVER_HTTP = """
import os, sys, urllib.request
headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
headers["x-api-key"] = os.environ["GOFER_RUN_TOKEN"]
for line in sys.stdin.buffer:
    try:
        answer = urllib.request.urlopen(urllib.request.Request(sys.argv[1], line, headers))
    except urllib.error.HTTPError as error:
        answer = error
    body = answer.read()
    if body:
        print(body.decode(), flush=True)
"""

# The library logs a traceback for each kind of update that is newer than it is.
logging.getLogger("acp").setLevel(logging.CRITICAL)


class AgentProcess:
    """One start of the agent of `[agents.NAME]`, whose model calls are charged to `context`.

    `before_call` may refuse a model call by raising an error, which ends the run. Creating this
    raises UsageError if the agent cannot be started here.
    """

    def __init__(self, context: Context, name: str, before_call: Callable[[], None]) -> None:
        settings = context.settings
        self._context = context
        self._table = f"[agents.{name}] in gofer.toml"
        words = settings.agents[name].command
        self._adapter = adapter_for(words)
        self.models = models_for(settings, self._adapter, context.model or context.models.get(name))
        program = shutil.which(os.path.expanduser(words[0]))
        if not program:
            raise UsageError(
                f"{os.path.basename(words[0])} is not installed, or is not on Gofer's PATH. "
                f"Install it, or correct the command under {self._table}."
            )
        self._words = [os.path.abspath(program), *(words[1:] or self._adapter.arguments)]
        self.gateway = Gateway(context, self.models, before_call, self.fail)
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._errors = b""
        self._error_bytes = 0
        # These are set once it has started.
        self._running: asyncio.Task[CommandResult]
        self._connection: acp.core.ClientSideConnection
        self._folder = ""
        self.abilities = schema.AgentCapabilities()
        self.title = self._adapter.title
        self.session_id = ""

    def fail(self, error: Exception) -> None:
        """End the run: whatever waits for the agent raises `error`."""
        if not self._failure.done():
            self._failure.set_result(error)

    @asynccontextmanager
    async def started(self, command: Command, client: object) -> AsyncIterator[None]:
        """Run the agent during the block, after the script of `command`, and greet it.

        `client` has those methods of `acp.Client` that the agent may call.
        """
        stack = AsyncExitStack()
        try:
            transport = await self._launch(command, stack)
            self._connection = acp.connect_to_agent(cast(acp.Client, client), transport)
            stack.push_async_callback(self._say_goodbye)
            await self._greet()
            yield
        finally:
            await finish_even_if_cancelled(stack.aclose())

    async def open_session(self, earlier_id: str = "") -> bool:
        """Reload the session `earlier_id` if the agent can, or else begin one. Say if it could."""
        servers = [self._tool_server()]
        reload = self._way_to_reload()
        if earlier_id and reload:
            with suppress(_Refusal):
                await self._at_start(
                    reload(cwd=self._folder, session_id=earlier_id, mcp_servers=servers)
                )
                self.session_id = earlier_id
                return True
        session = await self._at_start(self._connection.new_session(self._folder, None, [*servers]))
        self.session_id = session.session_id
        return False

    async def prompt(self, blocks: list[schema.TextContentBlock | schema.ImageContentBlock]) -> str:
        """Give the agent something to do, and return the protocol's word for why it stopped."""
        response = await self._answer_to(self._connection.prompt(self.session_id, [*blocks]))
        return response.stop_reason

    async def interrupt(self) -> None:
        """Ask the agent to end the prompt that it is working on."""
        with suppress(ConnectionError):
            await self._connection.cancel(self.session_id)

    async def _launch(self, base: Command, stack: AsyncExitStack) -> LineTransport:
        """Start the agent in the sandbox, and return the way to talk to it."""
        sandbox = self._context.engine.sandbox
        our_input, their_input = map(stack.enter_context, socket.socketpair())
        our_output, their_output = map(stack.enter_context, socket.socketpair())
        program_mounts = await asyncio.to_thread(sandbox.program_mounts, [*self._words, _PYTHON])
        command = replace(
            base,
            script=f"{base.script}\nexec {shlex.join(self._words)}",
            mounts=[*program_mounts, *base.mounts],
            variables={**base.variables, **self._variables()},
            server=self.gateway.server,
            dialogue=(their_input.fileno(), their_output.fileno()),
        )
        self._folder = str(command.folder)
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

    async def _greet(self) -> None:
        """Agree on the protocol's version, and learn what the agent can do."""
        gofer = schema.Implementation(name=SERVER_NAME, version=version("goferbot"))
        greeting = self._connection.initialize(acp.PROTOCOL_VERSION, client_info=gofer)
        answer = await self._at_start(greeting)
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise GoferError(
                f"It speaks version {answer.protocol_version} of ACP, and Gofer version "
                f"{acp.PROTOCOL_VERSION}. Install another release of it."
            )
        self.abilities = answer.agent_capabilities or self.abilities
        about = answer.agent_info
        if about:
            self.title = shorten(one_line(f"{about.title or about.name} {about.version}"), 80)

    def _way_to_reload(self) -> Callable[..., Awaitable[object]] | None:
        """Return the request that reloads a session. Resuming is quicker, as it replays nothing."""
        sessions = self.abilities.session_capabilities
        if sessions and sessions.resume:
            return self._connection.resume_session
        return self._connection.load_session if self.abilities.load_session else None

    def _tool_server(self) -> schema.HttpMcpServer | schema.McpServerStdio:
        """Return how the agent reaches Gofer's tools."""
        url = f"{self.gateway.url}/mcp"
        token = self.gateway.token
        if self.abilities.mcp_capabilities and self.abilities.mcp_capabilities.http:
            key = schema.HttpHeader(name="x-api-key", value=token)
            return schema.HttpMcpServer(type="http", name=SERVER_NAME, url=url, headers=[key])
        return schema.McpServerStdio(
            name=SERVER_NAME,
            command=_PYTHON,
            args=["-I", "-S", "-c", _CALL_TOOLS_OVER_HTTP, url],
            env=[schema.EnvVariable(name="GOFER_RUN_TOKEN", value=token)],
        )

    async def _at_start(self, request: Awaitable[T]) -> T:
        """Return the answer to a request that needs no model, and so has to come soon."""
        try:
            async with asyncio.timeout(START_SECONDS):
                return await self._answer_to(request)
        except TimeoutError:
            advice = f"Check that {self._table} starts an ACP agent that needs no network."
            message = f"It did not start within {START_SECONDS} s. {advice} {self._last_words()}"
            raise GoferError(message.strip()) from None

    async def _answer_to(self, request: Awaitable[T]) -> T:
        """Return the agent's answer to a request, or raise GoferError with what went wrong."""
        waiting = asyncio.ensure_future(request)
        try:
            either: list[asyncio.Future[Any]] = [waiting, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_all([waiting])
        if self._failure.done():
            raise self._failure.result()
        try:
            return waiting.result()
        except ConnectionError:
            raise await self._why_it_ended() from None
        except ValidationError:
            raise GoferError(
                "Its answer is not valid ACP. Install another release of it."
            ) from None
        except acp.RequestError as error:
            raise _Refusal(self._describe_refusal(error)) from None

    def _describe_refusal(self, error: acp.RequestError) -> str:
        if error.code == _SIGN_IN_NEEDED:
            return (
                "It wants to sign in to a provider that Gofer lacks. Have it use "
                "ANTHROPIC_BASE_URL or OPENAI_BASE_URL, which Gofer sets with their keys."
            )
        said = self._quote(f"{error} {error.data or ''}")
        return self.gateway.model_failure or f"It answered with an error: {said}"

    async def _why_it_ended(self) -> GoferError:
        """Return the error for an agent that has gone. The sandbox's own error is raised."""
        await asyncio.wait([self._running], timeout=_SAVING_SECONDS)
        if not self._running.done():
            return GoferError("It stopped listening before it was done. Run gofer doctor.")
        ending = self._running.result()
        if ending.is_truncated:
            return Flood(f"over {_MOST_ERROR_BYTES // 10**6} MB of errors")
        advice = f"Check the command under {self._table}."
        if ending.code == _NOT_FOUND_EXIT_CODE:
            advice = "Put what it needs on Gofer's PATH, or in GOFER_SANDBOX_PATHS."
        elif self.session_id:
            advice = "Ask it to go on."
        return GoferError(
            f"It exited with code {ending.code}. {advice} {self._last_words()}".strip()
        )

    def _keep_errors(self, data: bytes) -> bool:
        """Keep the end of the agent's standard error, and return whether there may be more."""
        self._errors = (self._errors + data)[-_KEPT_ERROR_BYTES:]
        self._error_bytes += len(data)
        return self._error_bytes <= _MOST_ERROR_BYTES

    def _last_words(self) -> str:
        """Return a sentence with the last error that the agent wrote, or else its last line."""
        text = self._context.redact(strip_colours(self._errors.decode(errors="replace")))
        lines = [line for line in text.splitlines() if line.strip()]
        errors = [line for line in lines if _ERROR_LINE.match(line)]
        return f"It wrote: {self._quote((errors or lines)[-1])}" if lines else ""

    def _quote(self, text: str) -> str:
        redacted = self._context.redact(text[:_KEPT_ERROR_BYTES])
        return shorten(one_line(redacted.strip()), _LONGEST_LAST_WORDS)

    async def _say_goodbye(self) -> None:
        """Give the agent a moment to save its session, and hang up."""
        sessions = self.abilities.session_capabilities
        can_close = bool(self.session_id and sessions and sessions.close)
        with suppress(TimeoutError, ConnectionError, acp.RequestError, ValidationError):
            async with asyncio.timeout(_SAVING_SECONDS):
                if can_close:
                    await self._connection.close_session(self.session_id)
        await self._connection.close()
        if self.session_id and not can_close:
            await asyncio.wait([self._running], timeout=_SAVING_SECONDS)


class _Refusal(GoferError):
    """The agent has answered a request with an error."""
