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
from subagents.core.limits import Call
from subagents.core.usage import Usage
from subagents.runner.faults import Fault, cut_off, diagnose, is_billed, refusal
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
from subagents.runner.window import cut_notice, share_of, within_window
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local, window_of

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.3
# A provider that asks for a longer wait than this is treated as down.
LONGEST_PAUSE_SECONDS = 10.0
DEFAULT_MAX_TOKENS = 4096
# On top of the answer's, for a model that cannot be kept from thinking.
THINKING_TOKENS = 4096
# A reply that keeps coming is ended after this many times the limit on silence.
_LONGEST_REPLY = 30
_STREAM_EVERY_SECONDS = 0.05


@dataclass
class _Heard:
    """What came of a request that gave no whole reply. One that is stopped is billed too."""

    stream: StreamedResponse | None = None
    is_billed: bool = True

    def estimate(self, name: ModelName, call: Call) -> Usage:
        if not self.is_billed:
            return Usage(model_calls=1)
        part = self.stream.get() if self.stream else ModelResponse([])
        written = estimate_tokens(text_of(part) + (part.thinking or "")) if part.parts else 0
        used = replace(
            part.usage,
            input_tokens=part.usage.input_tokens or call.estimated_input_tokens,
            output_tokens=max(part.usage.output_tokens, min(written, call.max_output_tokens)),
        )
        return _usage(name, replace(part, usage=used))


class ModelGate(WrapperModel):
    """One run's way to a model. It raises only ModelError and LimitError."""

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
        """The model in use. After a fallback the run stays with the stand-in."""
        return self._names[0]

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        redact = self._context.redact
        messages, parameters = redact_request(messages, model_request_parameters, redact)
        settings: ModelSettings = {"max_tokens": DEFAULT_MAX_TOKENS, **(model_settings or {})}
        faults: list[Fault] = []
        while isinstance(answer := await self._persist(messages, settings, parameters), Fault):
            faults.append(answer)
            if not (answer.outage and self._names[1:]):
                raise ModelError(redact(" ".join(map(str, faults))))
            self._names = self._names[1:]
            self.wrapped = await self._connect(self.answering)
        if faults:
            self._context.span.notice(f"{faults[0].cause}, so {self.answering.name} answered.")
        return answer

    async def _persist(
        self, messages: list[ModelMessage], settings: ModelSettings, tools: ModelRequestParameters
    ) -> ModelResponse | Fault:
        roomy: ModelSettings = {**settings, "max_tokens": settings["max_tokens"] + THINKING_TOKENS}
        if settings.get("thinking") or self.wrapped.profile.get("thinking_always_enabled"):
            settings = roomy
        for attempt in range(1, ATTEMPTS + 1):
            answer = await self._attempt(messages, settings, tools)
            is_cramped = isinstance(answer, Fault) and answer.needs_room
            if is_cramped and settings["max_tokens"] < THINKING_TOKENS:
                answer = await self._attempt(messages, settings := roomy, tools)
            if not isinstance(answer, Fault) or not answer.passing or attempt == ATTEMPTS:
                break
            wait = answer.retry_after or FIRST_PAUSE_SECONDS * attempt * random.uniform(1, 1.5)
            if wait > LONGEST_PAUSE_SECONDS:
                break
            await asyncio.sleep(wait)
        return answer

    async def _attempt(
        self, messages: list[ModelMessage], settings: ModelSettings, tools: ModelRequestParameters
    ) -> ModelResponse | Fault:
        context = self._context
        name = self.answering
        call = _plan(context.span, name, messages, settings["max_tokens"], tools)
        silence = context.settings.model_timeout
        call = within_window(call, window_of(context.settings, name))
        settings = {**settings, "max_tokens": call.max_output_tokens, "timeout": silence}
        async with AsyncExitStack() as held:
            for limit in context.limits:
                await held.enter_async_context(limit.hold(call))
            started = time.monotonic()
            response = None
            heard = _Heard()
            fault: Fault | None = Fault("Stopped", "no reply was read")
            try:
                async with asyncio.timeout(silence * _LONGEST_REPLY):
                    response = await self._send(messages, settings, tools, heard)
                fault = _fault_in(response, name)
            except Exception as error:  # A server that is not what it claims can raise anything.
                fault = diagnose(error, name, address_of(name, context.settings))
                heard.is_billed = bool(heard.stream) or is_billed(error)
            finally:
                call.used = _usage(name, response) if response else heard.estimate(name, call)
                prompt = text_of(messages[-1])
                redact = context.redact
                event = ModelCalled(
                    context.span,
                    model=name.name,
                    usage=call.used,
                    seconds=time.monotonic() - started,
                    prompt=prompt if messages[1:] else f"{instructions_of(tools)}\n\n{prompt}",
                    reply=redact(text_of(response)) if response else "",
                    reasoning=redact(response.thinking or "") if response else "",
                    error=redact(fault.cause) if fault else None,
                    context_share=None if fault else share_of(call.used, name, context.settings),
                )
                await record(context, event)
        if fault:
            return fault
        assert response
        if is_local(context.settings, name) and (
            notice := cut_notice(call, _prompt_text(messages, tools), context.settings)
        ):
            self.was_cut = True
            context.span.notice(notice)
        return redact_reply(response, redact)

    async def _send(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        tools: ModelRequestParameters,
        heard: _Heard,
    ) -> ModelResponse:
        """Always as a stream, since nothing else tells a long reply from silence."""
        async with self.wrapped.request_stream(messages, settings, tools) as stream:
            heard.stream = stream
            shown = 0.0
            async for _ in stream:
                if self._stream and time.monotonic() - shown > _STREAM_EVERY_SECONDS:
                    shown = time.monotonic()
                    # The last word waits: half a secret would not be recognised.
                    self._show((stream.get().text or "").rpartition(" ")[0])
            response = stream.get()
        if response.finish_reason is None:
            raise EOFError("the stream ended before the reply did")
        self._show(response.text or "")
        return response

    def _show(self, text: str) -> None:
        if text and self._stream:
            self._context.emit(TextArrived(self._context.span, self._context.redact(text)))


def _plan(
    span: Span,
    name: ModelName,
    messages: list[ModelMessage],
    max_tokens: int,
    tools: ModelRequestParameters,
) -> Call:
    offered = (*tools.function_tools, *tools.output_tools)
    schemas = [(tool.description, tool.parameters_json_schema) for tool in offered]
    tokens = estimate_tokens(json.dumps(schemas)) + estimate_tokens(_prompt_text(messages, tools))
    tokens += count_images(messages) * IMAGE_TOKENS
    return Call(name.name, tokens, max_tokens, price(name, tokens, max_tokens), span)


def _prompt_text(messages: list[ModelMessage], tools: ModelRequestParameters) -> str:
    return "\n".join([instructions_of(tools), *map(text_of, messages)])


def _usage(name: ModelName, response: ModelResponse) -> Usage:
    used = response.usage
    cost = price(
        name,
        used.input_tokens,
        used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    # A server that reports no tokens has not said that the call was free.
    return Usage(
        name.name, 1, used.input_tokens, used.output_tokens, cost if used.input_tokens else None
    )


def _fault_in(response: ModelResponse, name: ModelName) -> Fault | None:
    if response.finish_reason == "content_filter":
        return refusal(name)
    if response.finish_reason != "length":
        return None
    # Thoughts can also be withheld, or come as plain text before an errand's JSON.
    has_begun = response.tool_calls or "{" in (response.text or "")
    return cut_off(name, by_thinking=bool(response.thinking) or not has_begun)
