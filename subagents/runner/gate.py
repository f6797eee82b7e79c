"""The model as agents see it: each request is redacted, limited, retried and recorded."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from subagents.base.errors import ModelError
from subagents.base.text import estimate_tokens
from subagents.core.context import BaseContext
from subagents.core.events import ModelCalled, Span, TextArrived
from subagents.core.limits import PlannedCall
from subagents.core.usage import Usage
from subagents.runner.faults import Fault, cut_off_fault, diagnose, is_billed, refusal_fault
from subagents.runner.messages import (
    count_images,
    instructions_of,
    redact_reply,
    redact_request,
    text_of,
)
from subagents.runner.prices import price
from subagents.runner.providers import address_of
from subagents.runner.records import record
from subagents.runner.sizing import IMAGE_TOKENS
from subagents.runner.window import context_share_of, cut_notice, within_window
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local, window_of

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.3
# A provider that asks for a longer wait than this is treated as down.
LONGEST_PAUSE_SECONDS = 10.0
DEFAULT_MAX_TOKENS = 4096
# A model that cannot be kept from thinking gets this many tokens on top of the answer's.
THINKING_TOKENS = 4096
# A reply that keeps coming is ended after this many times the limit on silence.
_REPLY_TIMEOUT_FACTOR = 30
_STREAM_EVERY_SECONDS = 0.05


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
        output_tokens_so_far = 0
        if response.parts:
            text = text_of(response) + (response.thinking or "")
            output_tokens_so_far = min(estimate_tokens(text), call.max_output_tokens)
        usage = replace(
            response.usage,
            input_tokens=response.usage.input_tokens or call.estimated_input_tokens,
            output_tokens=max(response.usage.output_tokens, output_tokens_so_far),
        )
        return _usage_of(name, replace(response, usage=usage))


class ModelGate(WrapperModel):
    """The model that one run's agent is given. It raises only ModelError and LimitError.

    `names` are the model and its stand-in. `first` is the client of the first, and `connect` opens
    the client of the stand-in when that is needed.
    """

    def __init__(
        self,
        context: BaseContext,
        names: list[ModelName],
        first: Model,
        connect: Callable[[ModelName], Awaitable[Model]],
        *,
        stream: bool,
    ) -> None:
        super().__init__(first)
        self._context = context
        self._names = names
        self._connect = connect
        self._stream = stream
        # Whether a local server has dropped part of a prompt.
        self.was_cut = False

    @property
    def answering(self) -> ModelName:
        """Return the model in use. After a fallback the run stays with the stand-in."""
        return self._names[0]

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Redact and send a request, and fall back to the stand-in if the model is down."""
        redact = self._context.redact
        messages, parameters = redact_request(messages, model_request_parameters, redact)
        settings: ModelSettings = {"max_tokens": DEFAULT_MAX_TOKENS, **(model_settings or {})}
        faults: list[Fault] = []
        while True:
            answer = await self._request_with_retries(messages, settings, parameters)
            if not isinstance(answer, Fault):
                break
            faults.append(answer)
            has_stand_in = len(self._names) > 1
            if not (answer.may_fall_back and has_stand_in):
                raise ModelError(redact(" ".join(map(str, faults))))
            self._names = self._names[1:]
            self.wrapped = await self._connect(self.answering)
        if faults:
            self._context.span.notice(f"{faults[0].cause}, so {self.answering.name} answered.")
        return answer

    async def _request_with_retries(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse | Fault:
        """Ask the current model, and ask again after a transient fault, up to `ATTEMPTS` times."""
        with_room_to_think = settings.copy()
        with_room_to_think["max_tokens"] += THINKING_TOKENS
        if settings.get("thinking") or self.wrapped.profile.get("thinking_always_enabled"):
            settings = with_room_to_think
        for attempt in range(1, ATTEMPTS + 1):
            answer = await self._attempt(messages, settings, parameters)
            ran_out_thinking = isinstance(answer, Fault) and answer.needs_more_tokens
            # A model that thought unasked is tried again with room to think, unless it had that.
            if ran_out_thinking and settings["max_tokens"] < THINKING_TOKENS:
                settings = with_room_to_think
                answer = await self._attempt(messages, settings, parameters)
            if not isinstance(answer, Fault) or not answer.is_transient or attempt == ATTEMPTS:
                break
            wait = answer.retry_after or FIRST_PAUSE_SECONDS * attempt * random.uniform(1, 1.5)
            if wait > LONGEST_PAUSE_SECONDS:
                break
            await asyncio.sleep(wait)
        return answer

    async def _attempt(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse | Fault:
        """Make one request within the run's limits, and return the redacted reply or the fault."""
        context = self._context
        name = self.answering
        call = _plan_call(context.span, name, messages, settings["max_tokens"], parameters)
        call = within_window(call, window_of(context.settings, name))
        settings = {
            **settings,
            "max_tokens": call.max_output_tokens,
            "timeout": context.settings.model_timeout,
        }
        async with AsyncExitStack() as reservations:
            for limit in context.limits:
                await reservations.enter_async_context(limit.hold(call))
            answer = await self._send_and_record(call, messages, settings, parameters)
        if isinstance(answer, Fault):
            return answer
        if is_local(context.settings, name):
            notice = cut_notice(call, _prompt_text(messages, parameters), context.settings)
            if notice:
                self.was_cut = True
                context.span.notice(notice)
        return redact_reply(answer, context.redact)

    async def _send_and_record(
        self,
        call: PlannedCall,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse | Fault:
        """Send a request, then set `call.used` and record it, even if it fails or is stopped."""
        context = self._context
        name = self.answering
        started = time.monotonic()
        response = None
        partial_reply = _PartialReply()
        # This fault is what gets recorded if the request is cancelled.
        fault: Fault | None = Fault("Stopped", "no reply was read")
        try:
            async with asyncio.timeout(context.settings.model_timeout * _REPLY_TIMEOUT_FACTOR):
                response = await self._send(messages, settings, parameters, partial_reply)
            fault = _fault_in(response, name)
        except Exception as error:  # A server that is not what it claims can raise anything.
            fault = diagnose(error, name, address_of(name, context.settings))
            partial_reply.is_billed = bool(partial_reply.stream) or is_billed(error)
        finally:
            call.used = (
                _usage_of(name, response) if response else partial_reply.estimate(name, call)
            )
            event = ModelCalled(
                context.span,
                model=name.name,
                usage=call.used,
                seconds=time.monotonic() - started,
                prompt=_new_prompt_text(messages, parameters),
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

    async def _send(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        partial_reply: _PartialReply,
    ) -> ModelResponse:
        """Send a request and return the whole reply, emitting its text as it arrives.

        The reply is always streamed, since nothing else tells a long reply from silence.
        """
        async with self.wrapped.request_stream(messages, settings, parameters) as stream:
            partial_reply.stream = stream
            last_emitted_at = 0.0
            async for _ in stream:
                if self._stream and time.monotonic() - last_emitted_at > _STREAM_EVERY_SECONDS:
                    last_emitted_at = time.monotonic()
                    # The last word waits: half a secret would not be recognised.
                    self._emit_text((stream.get().text or "").rpartition(" ")[0])
            response = stream.get()
        if response.finish_reason is None:
            raise EOFError("the stream ended before the reply did")
        self._emit_text(response.text or "")
        return response

    def _emit_text(self, text: str) -> None:
        if text and self._stream:
            self._context.emit(TextArrived(self._context.span, self._context.redact(text)))


def _plan_call(
    span: Span,
    name: ModelName,
    messages: list[ModelMessage],
    max_tokens: int,
    parameters: ModelRequestParameters,
) -> PlannedCall:
    """Estimate a request's input tokens and its highest cost, for the limits to reserve."""
    offered = (*parameters.function_tools, *parameters.output_tools)
    schemas = [(tool.description, tool.parameters_json_schema) for tool in offered]
    tokens = estimate_tokens(json.dumps(schemas)) + estimate_tokens(
        _prompt_text(messages, parameters)
    )
    tokens += count_images(messages) * IMAGE_TOKENS
    return PlannedCall(name.name, tokens, max_tokens, price(name, tokens, max_tokens), span)


def _new_prompt_text(messages: list[ModelMessage], parameters: ModelRequestParameters) -> str:
    """Return what is new since the model last spoke. At first that includes the instructions."""
    latest = text_of(messages[-1])
    if len(messages) > 1:
        return latest
    return f"{instructions_of(parameters)}\n\n{latest}"


def _prompt_text(messages: list[ModelMessage], parameters: ModelRequestParameters) -> str:
    """Return the instructions and all messages as one text."""
    return "\n".join([instructions_of(parameters), *map(text_of, messages)])


def _usage_of(name: ModelName, response: ModelResponse) -> Usage:
    """Return the tokens that `response` reports, with their price."""
    reported = response.usage
    cost = price(
        name,
        reported.input_tokens,
        reported.output_tokens,
        cache_read_tokens=reported.cache_read_tokens,
        cache_write_tokens=reported.cache_write_tokens,
    )
    # A server that reports no tokens has not said that the call was free.
    return Usage(
        model=name.name,
        model_calls=1,
        input_tokens=reported.input_tokens,
        output_tokens=reported.output_tokens,
        cost_usd=cost if reported.input_tokens else None,
    )


def _fault_in(response: ModelResponse, name: ModelName) -> Fault | None:
    """Return the Fault of a reply that was refused or cut off, or None for a complete one."""
    if response.finish_reason == "content_filter":
        return refusal_fault(name)
    if response.finish_reason != "length":
        return None
    # A provider may withhold the thoughts, or send them as plain text before an errand's JSON. So a
    # reply whose answer has not begun counts as cut off while thinking too.
    has_begun_answer = response.tool_calls or "{" in (response.text or "")
    return cut_off_fault(name, by_thinking=bool(response.thinking) or not has_begun_answer)
