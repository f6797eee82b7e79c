"""A run's events as OpenTelemetry spans: names, times, tokens and cost, and never any text."""

import asyncio
import time
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from subagents.core.caller import Caller
from subagents.core.events import Event, Finished, ModelCalled, Span, Started, ToolFinished

# The longest that a collector which is down can hold up an exit.
_EXPORT_SECONDS = 3


class Telemetry:
    """An event listener that exports spans to an OTLP collector.

    Its tracer provider is not the global one, so no library can add prompts to what is sent.
    """

    def __init__(self, endpoint: str) -> None:
        address = endpoint.rstrip("/").removesuffix("/v1/traces")
        exporter = OTLPSpanExporter(f"{address}/v1/traces", timeout=_EXPORT_SECONDS)
        service = {"service.name": "gofer", "service.version": version("goferbot")}
        self._provider = TracerProvider(resource=Resource.create(service))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("gofer")
        self._spans: WeakKeyDictionary[Span, trace.Span] = WeakKeyDictionary()

    def __call__(self, caller: Caller, event: Event) -> None:
        """Start or end a step's span, or export a model call or a tool call that has ended."""
        step = event.span
        if isinstance(event, Started):
            attributes = {
                "gofer.guild_id": caller.guild_id,
                "gofer.user_id": caller.user_id,
                "gofer.trace": step.root.id,
            }
            self._spans[step] = self._start_span(step.name, step.parent, attributes)
        elif isinstance(event, Finished):
            span = self._spans.get(step)
            if span:
                span.set_attribute("gofer.ending", event.ending)
                _end_span(span, failed=event.ending == "error")
        elif isinstance(event, ModelCalled):
            self._export_model_call(event)
        elif isinstance(event, ToolFinished):
            self._export_tool_call(event)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    def _export_model_call(self, event: ModelCalled) -> None:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": event.model,
            "gen_ai.usage.input_tokens": event.usage.input_tokens,
            "gen_ai.usage.output_tokens": event.usage.output_tokens,
            "gofer.cost_usd": event.usage.cost_usd,
            "gofer.cached": event.usage.cached,
        }
        span = self._start_span(f"chat {event.model}", event.span, attributes, event.seconds)
        _end_span(span, failed=bool(event.error))

    def _export_tool_call(self, event: ToolFinished) -> None:
        attributes = {"gen_ai.tool.name": event.tool, "gofer.status": event.status}
        span = self._start_span(f"execute_tool {event.tool}", event.span, attributes, event.seconds)
        _end_span(span, failed=event.status == "error")

    def _start_span(
        self, name: str, parent: Span | None, attributes: dict[str, Any], seconds_ago: float = 0
    ) -> trace.Span:
        """Start a span inside the span of the step `parent`, dated `seconds_ago` back."""
        parent_span = self._spans.get(parent) if parent else None
        return self._tracer.start_span(
            name,
            # An empty context makes a root span. With None, it would join any current span.
            trace.set_span_in_context(parent_span) if parent_span else Context(),
            attributes={key: value for key, value in attributes.items() if value is not None},
            start_time=time.time_ns() - int(seconds_ago * 1e9),
        )


def _end_span(span: trace.Span, *, failed: bool) -> None:
    if failed:
        span.set_status(trace.StatusCode.ERROR)
    span.end()
