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
    """Its provider is not the global one, so no library can add prompts to what is sent."""

    def __init__(self, endpoint: str) -> None:
        address = endpoint.rstrip("/").removesuffix("/v1/traces")
        exporter = OTLPSpanExporter(f"{address}/v1/traces", timeout=_EXPORT_SECONDS)
        service = {"service.name": "gofer", "service.version": version("goferbot")}
        self._provider = TracerProvider(resource=Resource.create(service))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("gofer")
        self._spans: WeakKeyDictionary[Span, trace.Span] = WeakKeyDictionary()

    def __call__(self, caller: Caller, event: Event) -> None:
        step = event.span
        if isinstance(event, Started):
            whose = {"gofer.guild_id": caller.guild_id, "gofer.user_id": caller.user_id}
            facts = whose | {"gofer.trace": step.root.id}
            self._spans[step] = self._start(step.name, step.parent, facts)
        elif isinstance(event, Finished) and (span := self._spans.get(step)):
            span.set_attribute("gofer.ending", event.ending)
            _end(span, failed=event.ending == "error")
        elif isinstance(event, ModelCalled):
            used = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": event.model,
                "gen_ai.usage.input_tokens": event.usage.input_tokens,
                "gen_ai.usage.output_tokens": event.usage.output_tokens,
                "gofer.cost_usd": event.usage.cost_usd,
                "gofer.cached": event.usage.cached,
            }
            span = self._start(f"chat {event.model}", step, used, event.seconds)
            _end(span, failed=bool(event.error))
        elif isinstance(event, ToolFinished):
            tool = {"gen_ai.tool.name": event.tool, "gofer.status": event.status}
            span = self._start(f"execute_tool {event.tool}", step, tool, event.seconds)
            _end(span, failed=event.status == "error")

    async def aclose(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    def _start(
        self, name: str, parent: Span | None, facts: dict[str, Any], seconds_ago: float = 0
    ) -> trace.Span:
        above = self._spans.get(parent) if parent else None
        return self._tracer.start_span(
            name,
            trace.set_span_in_context(above) if above else Context(),
            attributes={key: value for key, value in facts.items() if value is not None},
            start_time=time.time_ns() - int(seconds_ago * 1e9),
        )


def _end(span: trace.Span, *, failed: bool) -> None:
    if failed:
        span.set_status(trace.StatusCode.ERROR)
    span.end()
