"""What an operator learns of every run: a line in the log, and spans if they collect them."""

from __future__ import annotations

import asyncio
import logging
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from subagents.errors import UsageError
from subagents.events import Event, Finished, Listener
from subagents.serial import to_json

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine
    from subagents.monitoring.telemetry import Telemetry

log = logging.getLogger(__name__)


async def monitors(engine: Engine, caller: Caller) -> tuple[Listener, ...]:
    """The listeners that every run starts with."""
    logger = partial(_log_run, caller)
    if not engine.settings.otlp_endpoint:
        return (logger,)
    return (logger, partial(await connect_telemetry(engine), caller))


async def connect_telemetry(engine: Engine) -> Telemetry:
    try:
        module = await asyncio.to_thread(import_module, "subagents.monitoring.telemetry")
    except ImportError:
        raise UsageError(
            "GOFER_OTLP_ENDPOINT is set, but OpenTelemetry is not installed. "
            "Install Gofer with its otel extra, or unset the variable."
        ) from None
    telemetry: Telemetry = engine.service(module.Telemetry)
    return telemetry


def _log_run(caller: Caller, event: Event) -> None:
    span = event.span
    if isinstance(event, Finished) and span.parent is None:
        facts = {
            "trace": span.id,
            "task": span.name,
            "ending": event.ending,
            "error": event.error,
            "seconds": round(span.seconds, 3),
            "guild_id": caller.guild_id,
            "user_id": caller.user_id,
        }
        log.info("A run ended.", extra={"facts": facts | to_json(span.usage)})
