"""Passing one outside agent's requests on, with the real key and under the caller's limits."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import httpx2
from aiohttp import web
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.profiles.openai import openai_model_profile

from subagents.base.errors import GoferError, ModelError
from subagents.core.context import BaseContext
from subagents.core.events import ModelCalled
from subagents.core.limits import NoRoomForReply, PlannedCall
from subagents.core.usage import Usage
from subagents.runner.faults import Fault, diagnose, is_billed
from subagents.runner.providers import address_of, reply_room
from subagents.runner.records import record
from subagents.runner.relay.replies import ReplyReader
from subagents.runner.relay.requests import (
    MESSAGES,
    Api,
    BadRequest,
    RequestScreen,
    ScreenedRequest,
)
from subagents.runner.reserving import estimated_usage, plan_call, reserved, usage_of
from subagents.runner.retries import rooms_to_try
from subagents.runner.sending import REPLY_TIMEOUT_FACTOR
from subagents.runner.window import context_share_of
from subagents.secrets.redaction import REDACTED
from subagents.settings.model_names import ModelName, Provider, parse_model

# The relay sets these itself, or they would choose another account than the operator's.
_DROPPED_HEADERS = {
    *("authorization", "x-api-key", "cookie", "openai-organization", "openai-project"),
    *("host", "connection", "upgrade", "expect", "transfer-encoding", "accept-encoding"),
    *("content-length", "content-encoding", "content-type"),
}
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
_STOPPED = Fault("Stopped", "no reply was read")


class WroteRedaction(GoferError):
    """The model wants to use the mark that stands for a secret, which would destroy the secret."""

    def __init__(self) -> None:
        super().__init__(
            f"It was about to write {REDACTED} in the place of a secret, so Gofer stopped it. "
            "Move the secret out of the file, or have the agent leave that line alone."
        )


@dataclass
class _Exchange:
    """One request on its way, and what has come of it."""

    http: web.Request
    request: ScreenedRequest
    call: PlannedCall
    reply: ReplyReader
    # This stands if the agent hangs up, or the run is stopped.
    fault: Fault | None = _STOPPED
    is_billed: bool = True
    # The end of a stream waits until the call is counted, so that the agent's next call finds the
    # limits up to date.
    ending: bytes = b""


class Relay:
    """The way from one run of an outside agent to the providers of `models`.

    The first of `models` is the one that the agent has been told to use.
    """

    def __init__(
        self,
        context: BaseContext,
        models: Sequence[ModelName],
        clients: Mapping[Provider, httpx2.AsyncClient],
        harmless_lines: Collection[str],
    ) -> None:
        self._context = context
        self._models = models
        self._clients = clients
        self._screen = RequestScreen(context.redact, harmless_lines)
        # This is why the latest request for the work itself failed, if it did.
        self.last_failure: str | None = None

    async def count_tokens(self, http: web.Request) -> web.Response:
        """Answer with an estimate, so that nothing reaches a provider without being counted."""
        request = await asyncio.to_thread(self._screen.screen, MESSAGES, await http.read())
        return web.json_response({"input_tokens": request.estimated_tokens})

    async def forward(self, api: Api, http: web.Request) -> web.StreamResponse:
        """Pass a request on, and its reply back as it arrives.

        Raises BadRequest for a request that is refused, and any other GoferError if the run must
        end, as at a budget.
        """
        try:
            request = await asyncio.to_thread(self._screen.screen, api, await http.read())
            self._require_allowed(request.model)
        except BadRequest as refusal:
            self.last_failure = self._context.redact(str(refusal))
            raise
        settings = self._context.settings
        profile = openai_model_profile(request.model.name)
        most_room = request.wanted_room or reply_room(profile, request.model, settings)
        *larger_rooms, least_room = rooms_to_try(settings, most_room)
        for room in larger_rooms:
            with suppress(NoRoomForReply):
                return await self._send(http, request, room, can_shrink=True)
        return await self._send(http, request, least_room, can_shrink=False)

    def _require_allowed(self, model: ModelName) -> None:
        """Raise BadRequest unless the agent may call `model`."""
        if model.provider not in self._clients:
            raise BadRequest(f"Gofer has no {model.provider.upper()}_API_KEY for this agent.")
        allowed = list(map(parse_model, self._context.settings.allowed_models))
        if allowed and model not in (*allowed, *self._models):
            raise BadRequest(f"{model.name} is not in GOFER_ALLOWED_MODELS.")

    async def _send(
        self, http: web.Request, request: ScreenedRequest, room: int, *, can_shrink: bool
    ) -> web.StreamResponse:
        """Reserve, send and record a request whose reply has `room` for that many tokens."""
        context = self._context
        tokens = request.estimated_tokens
        call = plan_call(context, request.model, tokens, room, can_shrink=can_shrink)
        exchange = _Exchange(http, request, call, ReplyReader(request))
        async with reserved(context, call):
            if not request.is_side_call:
                self.last_failure = None
            started = time.monotonic()
            try:
                response = await self._exchange(exchange)
            finally:
                await self._record(exchange, time.monotonic() - started)
        if exchange.fault and not request.is_side_call:
            self.last_failure = context.redact(str(exchange.fault))
        if exchange.fault and exchange.fault.is_of_account:
            raise ModelError(str(exchange.fault))
        if response.prepared:
            await response.write_eof(exchange.ending)
        return response

    async def _exchange(self, exchange: _Exchange) -> web.StreamResponse:
        """Send the request, and return the agent's response. A failure is noted in `exchange`."""
        settings = self._context.settings
        request = exchange.request
        address = address_of(request.model, settings)
        most_seconds = settings.model_timeout * REPLY_TIMEOUT_FACTOR
        sending = self._clients[request.model.provider].stream(
            "POST",
            address.rstrip("/") + request.api.path,
            params=exchange.http.query_string,
            headers=self._headers(request.model, exchange.http.headers),
            content=await asyncio.to_thread(request.encode, exchange.call.max_output_tokens),
            # A reply that is not streamed is silent until its end.
            timeout=settings.model_timeout if request.body.get("stream") else most_seconds,
        )
        try:
            async with asyncio.timeout(most_seconds), sending as upstream:
                if not upstream.is_success:
                    return await self._pass_refusal(exchange, upstream)
                if "event-stream" in upstream.headers.get("content-type", ""):
                    response = await _pass_stream(exchange, upstream)
                else:
                    response = await _pass_document(exchange, upstream)
        except (httpx2.HTTPError, TimeoutError) as error:
            exchange.fault = diagnose(error, request.model, address)
            exchange.is_billed = bool(exchange.reply.text) or is_billed(error)
            return error_response(web.HTTPBadGateway.status_code, str(exchange.fault))
        exchange.fault = None
        return response

    def _headers(self, model: ModelName, given: Mapping[str, str]) -> dict[str, str]:
        """Return the agent's headers, with the real key in the place of the run's token."""
        context = self._context
        headers = {
            name: context.redact(value)
            for name, value in given.items()
            if name.lower() not in _DROPPED_HEADERS and value.isascii()
        }
        headers["content-type"] = "application/json"
        if model.provider == "anthropic":
            headers["x-api-key"] = context.settings.anthropic_api_key or ""
        else:
            headers["authorization"] = f"Bearer {context.settings.openai_api_key or 'unused'}"
        return headers

    async def _pass_refusal(self, exchange: _Exchange, upstream: httpx2.Response) -> web.Response:
        """Return the provider's error, from which the agent learns whether to wait or compact."""
        await upstream.aread()
        model = exchange.request.model
        # An error can quote the key.
        text = self._context.redact(upstream.text)
        body: object = text
        with suppress(ValueError):
            body = upstream.json()
        error = ModelHTTPError(upstream.status_code, model.name, body)
        exchange.fault = diagnose(error, model, address_of(model, self._context.settings))
        exchange.is_billed = False
        headers = _reply_headers(upstream)
        return web.Response(status=upstream.status_code, body=text.encode(), headers=headers)

    async def _record(self, exchange: _Exchange, seconds: float) -> None:
        """Set what the call has used, and write it down."""
        context = self._context
        call = exchange.call
        reply = exchange.reply
        model = exchange.request.model
        reported = reply.usage
        if reply.is_complete and reported.input_tokens:
            call.used = usage_of(model, reported)
        elif exchange.is_billed:
            call.used = estimated_usage(model, call, reported, reply.estimated_tokens)
        else:
            call.used = Usage(model_calls=1)
        # Such an agent sends its whole history again with each step, and Gofer cannot shorten it.
        call.exempt_tokens = reported.cache_read_tokens
        fault = exchange.fault
        event = ModelCalled(
            context.span,
            model=model.name,
            usage=call.used,
            seconds=seconds,
            prompt=exchange.request.new_text,
            reply=context.redact(reply.text),
            error=context.redact(fault.cause) if fault else None,
            context_share=None if fault else context_share_of(call.used, model, context.settings),
        )
        await record(context, event)


async def _pass_stream(exchange: _Exchange, upstream: httpx2.Response) -> web.StreamResponse:
    """Hand each piece of a stream to the agent as it arrives, except for its ending."""
    response = web.StreamResponse(headers=_reply_headers(upstream))
    await response.prepare(exchange.http)
    async for chunk in upstream.aiter_bytes():
        exchange.reply.read_events(chunk)
        _require_no_redaction(exchange)
        if exchange.reply.is_complete:
            exchange.ending += chunk
        else:
            await response.write(chunk)
    if not exchange.reply.is_complete:
        raise httpx2.ReadError("The stream ended before the reply did.")
    return response


async def _pass_document(exchange: _Exchange, upstream: httpx2.Response) -> web.Response:
    """Return a reply that is not streamed."""
    exchange.reply.read_document(await upstream.aread())
    _require_no_redaction(exchange)
    if not exchange.reply.is_complete:
        raise httpx2.DecodingError("That is no reply of a model.")
    return web.Response(body=upstream.content, headers=_reply_headers(upstream))


def _require_no_redaction(exchange: _Exchange) -> None:
    if exchange.request.had_secret and exchange.reply.uses_redaction:
        raise WroteRedaction


def _reply_headers(upstream: httpx2.Response) -> dict[str, str]:
    return {name: upstream.headers[name] for name in _REPLY_HEADERS if name in upstream.headers}


def error_response(status: int, message: str) -> web.Response:
    """Return an error in the form that the clients of both providers read."""
    error = {"type": "error", "error": {"type": "api_error", "message": message}}
    return web.json_response(error, status=status)
