"""Gofer's requests to an outside agent: the greeting, its session, prompts and the goodbye."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

from subagents.agents.outside.adapters import SERVER_NAME
from subagents.agents.outside.process import PYTHON, AgentProcess
from subagents.agents.outside.transport import Flood, LineTransport
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError

T = TypeVar("T")
Block = schema.TextContentBlock | schema.ImageContentBlock

START_SECONDS = 60
# An agent gets this long to save its session before it is killed.
_SAVING_SECONDS = 2
_SIGN_IN_NEEDED = acp.RequestError.auth_required().code
_GOFER = schema.Implementation(name="gofer", version=version("goferbot"))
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


class _Refusal(GoferError):
    """The agent has answered a request with an error."""


class AgentSession:
    """The talk with one agent that is running.

    `client` has those methods of `acp.Client` that the agent may call.
    """

    def __init__(self, process: AgentProcess, transport: LineTransport, client: object) -> None:
        self._process = process
        self._connection = acp.connect_to_agent(cast(acp.Client, client), transport)
        self.abilities = schema.AgentCapabilities()
        # This is the agent's own name and version, if it tells them.
        self.title = ""
        self.id = ""

    @asynccontextmanager
    async def opened(self, folder: Path, earlier_id: str = "") -> AsyncIterator[None]:
        """Hold a session in `folder`. It is `earlier_id` if the agent can reload that."""
        try:
            await self._greet()
            self.id = await self._reload_or_begin(str(folder), earlier_id)
            yield
        except (Denied, Flood):
            self.id = ""  # It gets no time to save its session, in which its commands would go on.
            raise
        finally:
            await finish_even_if_cancelled(self._say_goodbye())

    async def prompt(self, blocks: list[Block]) -> str:
        """Give the agent something to do, and return the protocol's word for why it stopped."""
        response = await self._answer_to(self._connection.prompt(self.id, [*blocks]))
        return response.stop_reason

    async def interrupt(self) -> None:
        """Ask the agent to end the prompt that it is working on."""
        with suppress(ConnectionError):
            await self._connection.cancel(self.id)

    async def _greet(self) -> None:
        """Agree on the protocol's version, and learn what the agent can do."""
        greeting = self._connection.initialize(acp.PROTOCOL_VERSION, client_info=_GOFER)
        answer = await self._at_start(greeting)
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise GoferError(
                f"It speaks version {answer.protocol_version} of ACP, and Gofer version "
                f"{acp.PROTOCOL_VERSION}. Install another release of it."
            )
        self.abilities = answer.agent_capabilities or self.abilities
        about = answer.agent_info
        if about:
            self.title = self._process.quote(f"{about.title or about.name} {about.version}")

    async def _reload_or_begin(self, folder: str, earlier_id: str) -> str:
        """Return the id of the session that the agent has reloaded, or else of a new one."""
        tools = self._tool_server()
        reload = self._way_to_reload()
        if earlier_id and reload:
            with suppress(_Refusal):
                await self._at_start(reload(cwd=folder, session_id=earlier_id, mcp_servers=[tools]))
                return earlier_id
        session = await self._at_start(self._connection.new_session(folder, mcp_servers=[tools]))
        return session.session_id

    def _way_to_reload(self) -> Callable[..., Awaitable[object]] | None:
        """Return the request that reloads a session. Resuming is quicker, as it replays nothing."""
        sessions = self.abilities.session_capabilities
        if sessions and sessions.resume:
            return self._connection.resume_session
        return self._connection.load_session if self.abilities.load_session else None

    def _tool_server(self) -> schema.HttpMcpServer | schema.McpServerStdio:
        """Return how the agent reaches Gofer's tools."""
        gateway = self._process.gateway
        url = f"{gateway.url}/mcp"
        if self.abilities.mcp_capabilities and self.abilities.mcp_capabilities.http:
            key = schema.HttpHeader(name="x-api-key", value=gateway.token)
            return schema.HttpMcpServer(type="http", name=SERVER_NAME, url=url, headers=[key])
        return schema.McpServerStdio(
            name=SERVER_NAME,
            command=PYTHON,
            args=["-I", "-S", "-c", _CALL_TOOLS_OVER_HTTP, url],
            env=[schema.EnvVariable(name="GOFER_RUN_TOKEN", value=gateway.token)],
        )

    async def _at_start(self, request: Awaitable[T]) -> T:
        """Return the answer to a request that needs no model, and so has to come soon."""
        process = self._process
        try:
            async with asyncio.timeout(START_SECONDS):
                return await self._answer_to(request)
        except TimeoutError:
            advice = f"Check that {process.table} starts an ACP agent that needs no network."
            message = f"It did not start within {START_SECONDS} s. {advice} {process.last_words()}"
            raise GoferError(message.strip()) from None

    async def _answer_to(self, request: Awaitable[T]) -> T:
        """Return the agent's answer to a request, or raise GoferError with what went wrong."""
        try:
            return await self._process.unless_failed(request)
        except ConnectionError:
            raise await self._process.why_it_ended(has_started=bool(self.id)) from None
        except ValidationError:
            raise GoferError("Its answer is not valid ACP. Install another release.") from None
        except acp.RequestError as error:
            raise _Refusal(self._describe_refusal(error)) from None

    def _describe_refusal(self, error: acp.RequestError) -> str:
        if error.code == _SIGN_IN_NEEDED:
            return (
                "It wants to sign in to a provider that Gofer lacks. Have it use "
                "ANTHROPIC_BASE_URL or OPENAI_BASE_URL, which Gofer sets with their keys."
            )
        said = self._process.quote(f"{error} {error.data or ''}")
        return self._process.gateway.model_failure or f"It answered with an error: {said}"

    async def _say_goodbye(self) -> None:
        """Give the agent a moment to save its session, and hang up."""
        self._process.gateway.is_open = False
        sessions = self.abilities.session_capabilities
        can_close = bool(sessions and sessions.close)
        if self.id and can_close:
            with suppress(OSError, acp.RequestError, ValidationError):
                async with asyncio.timeout(_SAVING_SECONDS):
                    await self._connection.close_session(self.id)
        await self._connection.close()
        if self.id and not can_close:
            with suppress(GoferError, TimeoutError):  # The run's own ending is what counts.
                await self._process.wait_for_exit()
