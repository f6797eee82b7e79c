"""An outside agent's only network: one server, with the model's APIs and Gofer's tools."""

import asyncio
import hmac
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.imports import import_heavy
from subagents.engine import Context
from subagents.runner.relay.forwarding import Relay, error_response
from subagents.runner.relay.requests import CHAT_COMPLETIONS, MESSAGES, RESPONSES, Api, BadRequest
from subagents.sandbox.command import LoopbackServer
from subagents.sandbox.sandbox import free_port
from subagents.settings.model_names import ModelName

_APIS = {
    "/v1/messages": MESSAGES,
    "/v1/chat/completions": CHAT_COMPLETIONS,
    "/v1/responses": RESPONSES,
}
# Anthropic takes no larger request.
_MOST_REQUEST_BYTES = 32_000_000
_SHUTDOWN_SECONDS = 0.01

# What is wrong with a request is for the agent to read, and not for the operator's log.
_quiet_log = logging.getLogger(f"{__name__}.http")
_quiet_log.disabled = True


class Gateway:
    """The server for one run, which may call the providers of `models`.

    `before_call` is called before each request to a model, and may refuse it with an error. Such
    an error, like that of a spent budget, goes to `fail`, which ends the run.
    """

    def __init__(
        self,
        context: Context,
        models: Sequence[ModelName],
        before_call: Callable[[], Awaitable[None]],
        fail: Callable[[Exception], None],
    ) -> None:
        self._context = context
        self._models = models
        self._before_call = before_call
        self._fail = fail
        self._relay: Relay | None = None
        # These lines keep their values, even in what looks like a `.env`.
        self.harmless_lines: Collection[str] = ()
        # An agent that is being ended gets nothing more.
        self.is_open = True
        self.server = LoopbackServer(free_port(), self._serve)
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.token = f"gofer-run-{os.urandom(24).hex()}"

    @property
    def model_failure(self) -> str | None:
        """Return why the agent's latest request to its model failed, if it did."""
        return self._relay.last_failure if self._relay else None

    async def _serve(self, listener: socket.socket) -> None:
        """Serve the connections that come to `listener`, until this is cancelled."""
        try:
            async with AsyncExitStack() as stack:
                app = web.Application(
                    middlewares=[self._admit, self._errors_as_responses],
                    client_max_size=_MOST_REQUEST_BYTES,
                )
                await self._add_models(app)
                await self._add_tools(app, stack)
                runner = web.AppRunner(
                    app,
                    access_log=None,
                    logger=_quiet_log,
                    handler_cancellation=True,
                    shutdown_timeout=_SHUTDOWN_SECONDS,
                )
                await runner.setup()
                stack.push_async_callback(lambda: finish_even_if_cancelled(runner.cleanup()))
                await web.SockSite(runner, listener).start()
                await asyncio.Event().wait()
        except Exception as error:
            self._fail(error)

    async def _add_models(self, app: web.Application) -> None:
        runner = self._context.engine.runner
        relay = await runner.relay(self._context, self._models, self.harmless_lines)
        self._relay = relay
        for path, api in _APIS.items():
            app.router.add_post(path, partial(self._call_model, relay, api))
        app.router.add_post("/v1/messages/count_tokens", relay.count_tokens)

    async def _add_tools(self, app: web.Application, stack: AsyncExitStack) -> None:
        await asyncio.to_thread(import_heavy, "subagents.agents.outside.tool_server")
        from subagents.agents.outside.tool_server import serve_tools

        app.router.add_route(
            "*", "/mcp", await stack.enter_async_context(serve_tools(self._context))
        )

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Admit only requests with the run's token, and only while the run lasts."""
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        given = key.removeprefix("Bearer ").encode(errors="replace")
        if not hmac.compare_digest(given, self.token.encode()):
            return error_response(web.HTTPUnauthorized.status_code, "That is not this run's token.")
        if not self.is_open:
            return error_response(web.HTTPPaymentRequired.status_code, "This run has ended.")
        return await handler(request)

    @web.middleware
    async def _errors_as_responses(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        """Answer a refused request with the reason. Any other error also ends the run."""
        try:
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except BadRequest as error:
            response = error_response(web.HTTPBadRequest.status_code, str(error))
        except Exception as error:
            self._fail(error)
            response = error_response(web.HTTPPaymentRequired.status_code, "This run has ended.")
        # No error can follow a stream that has begun, so that is broken off.
        has_begun = request.writer.output_size > 0
        if has_begun and request.transport:
            request.transport.close()
        return response

    async def _call_model(self, relay: Relay, api: Api, request: web.Request) -> web.StreamResponse:
        await self._before_call()
        return await relay.forward(api, request)
