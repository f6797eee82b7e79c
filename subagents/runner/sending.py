"""One request to a model: reserved against the limits, sent, streamed and recorded."""

import asyncio
import json
import time
from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings

from subagents.base.text import estimate_tokens
from subagents.core.context import BaseContext
from subagents.core.events import ModelAsked, ModelCalled, TextArrived
from subagents.core.limits import PlannedCall
from subagents.core.usage import Usage
from subagents.runner.faults import Fault, diagnose, fault_in, is_billed
from subagents.runner.messages import (
    count_images,
    instructions_of,
    text_of,
    valid_unicode,
    with_valid_unicode,
)
from subagents.runner.providers import address_of
from subagents.runner.records import record
from subagents.runner.reserving import estimated_usage, plan_call, reserved, usage_of
from subagents.runner.sizing import IMAGE_TOKENS
from subagents.runner.valid_history import with_plain_failures
from subagents.runner.window import context_share_of, cut_notice
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local

# A reply that keeps coming is ended after this many times the limit on silence.
REPLY_TIMEOUT_FACTOR = 30
_STREAM_EVERY_SECONDS = 0.05


@dataclass(frozen=True)
class Request:
    """What a model is asked, redacted."""

    messages: list[ModelMessage]
    settings: ModelSettings
    parameters: ModelRequestParameters
    # The start of the answer, if it was cut off and this request asks for the rest.
    text_so_far: str = ""

    @property
    def is_from_agent(self) -> bool:
        """Whether the reply is text and tool calls. An errand asks for a typed answer instead."""
        return self.parameters.output_mode == "text"

    def with_room(self, max_tokens: int) -> "Request":
        """Return this request with room for a reply of `max_tokens` tokens."""
        return replace(self, settings={**self.settings, "max_tokens": max_tokens})


@dataclass
class _PartialReply:
    """What has arrived of a reply, from which a failed or stopped request's cost is estimated."""

    stream: StreamedResponse | None = None
    is_billed: bool = True

    def estimate(self, name: ModelName, call: PlannedCall) -> Usage:
        """Estimate the usage of a request that ended before the provider reported it."""
        if not self.is_billed:
            return Usage(model_calls=1)
        response = self.stream.get() if self.stream else ModelResponse([])
        text = text_of(response) + (response.thinking or "")
        tokens_so_far = estimate_tokens(text) if response.parts else 0
        return estimated_usage(name, call, response.usage, tokens_so_far)


class Sender:
    """The sender of one run's requests to one model.

    With `stream`, the text of a reply is emitted as events while it arrives.
    """

    def __init__(
        self, context: BaseContext, name: ModelName, client: Model, *, stream: bool
    ) -> None:
        self._context = context
        self._stream = stream
        self.name = name
        self.client = client
        # Whether a local server has dropped part of a prompt.
        self.was_cut = False
        # The room for a reply that is left to try, once the provider has refused more.
        self.most_room: int | None = None

    async def send(self, request: Request, *, can_shrink: bool = False) -> ModelResponse | Fault:
        """Make one request, and return the reply or the fault. A limit raises LimitError.

        With `can_shrink`, a limit that would hold a shorter reply raises NoRoomForReply.
        """
        context = self._context
        call = self._plan(request, can_shrink=can_shrink)
        request = request.with_room(call.max_output_tokens)
        async with reserved(context, call):
            answer = await self._send_and_record(call, request)
        if isinstance(answer, ModelResponse) and is_local(context.settings, self.name):
            notice = cut_notice(call, _prompt_text(request), context.settings)
            if notice:
                self.was_cut = True
                context.span.notice(notice)
        return answer

    def _plan(self, request: Request, *, can_shrink: bool) -> PlannedCall:
        """Estimate a request's input tokens and its highest cost, for the limits to reserve."""
        offered = (*request.parameters.function_tools, *request.parameters.output_tools)
        schemas = [(tool.description, tool.parameters_json_schema) for tool in offered]
        tokens = estimate_tokens(json.dumps(schemas)) + estimate_tokens(_prompt_text(request))
        tokens += count_images(request.messages) * IMAGE_TOKENS
        room = request.settings["max_tokens"]
        return plan_call(self._context, self.name, tokens, room, can_shrink=can_shrink)

    async def _send_and_record(self, call: PlannedCall, request: Request) -> ModelResponse | Fault:
        """Send a request, then set `call.used` and record it, even if it fails or is stopped."""
        context = self._context
        name = self.name
        started = time.monotonic()
        response = None
        partial_reply = _PartialReply()
        # This fault is what gets recorded if the request is cancelled.
        fault: Fault | None = Fault("Stopped", "no reply was read")
        context.emit(ModelAsked(context.span, name.name))
        try:
            async with asyncio.timeout(context.settings.model_timeout * REPLY_TIMEOUT_FACTOR):
                response = await self._read_reply(request, partial_reply)
            fault = fault_in(response, name)
        except Exception as error:  # A server that is not what it claims can raise anything.
            fault = diagnose(error, name, address_of(name, context.settings))
            partial_reply.is_billed = bool(partial_reply.stream) or is_billed(error)
        finally:
            call.used = (
                usage_of(name, response.usage) if response else partial_reply.estimate(name, call)
            )
            event = ModelCalled(
                context.span,
                model=name.name,
                usage=call.used,
                seconds=time.monotonic() - started,
                prompt=_new_prompt_text(request),
                reply=context.redact(text_of(response)) if response else "",
                reasoning=context.redact(response.thinking or "") if response else "",
                error=context.redact(fault.cause) if fault else None,
                context_share=None
                if fault
                else context_share_of(call.used, name, context.settings),
            )
            await record(context, event)
        if fault:
            return fault
        assert response
        return response

    async def _read_reply(self, request: Request, partial_reply: _PartialReply) -> ModelResponse:
        """Send a request and return the whole reply, emitting its text as it arrives.

        The reply is always streamed, since nothing else tells a long reply from silence.
        """
        settings: ModelSettings = {
            **request.settings,
            "timeout": self._context.settings.model_timeout,
        }
        messages = request.messages
        if self.name.provider == "openai":
            messages = with_plain_failures(messages)
        async with self.client.request_stream(messages, settings, request.parameters) as stream:
            partial_reply.stream = stream
            last_emitted_at = 0.0
            async for _ in stream:
                if self._stream and time.monotonic() - last_emitted_at > _STREAM_EVERY_SECONDS:
                    last_emitted_at = time.monotonic()
                    text = request.text_so_far + (stream.get().text or "")
                    # The last word waits: half a secret would not be recognised.
                    self._emit_text(text.rpartition(" ")[0])
            response = stream.get()
        if response.finish_reason is None:
            raise EOFError("the stream ended before the reply did")
        response = with_valid_unicode(response)
        if response.finish_reason != "length":
            self._emit_text(request.text_so_far + (response.text or ""))
        return response

    def _emit_text(self, text: str) -> None:
        if text and self._stream:
            redacted = self._context.redact(valid_unicode(text))
            self._context.emit(TextArrived(self._context.span, redacted))


def _new_prompt_text(request: Request) -> str:
    """Return what is new since the model last spoke. At first that includes the instructions."""
    latest = text_of(request.messages[-1])
    if len(request.messages) > 1:
        return latest
    return f"{instructions_of(request.parameters)}\n\n{latest}"


def _prompt_text(request: Request) -> str:
    """Return the instructions and all messages as one text."""
    return "\n".join([instructions_of(request.parameters), *map(text_of, request.messages)])
