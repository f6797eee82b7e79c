"""What an operator gets for every run: a line in the log, and telemetry if it is set up."""

import asyncio
import logging
from importlib import import_module

from subagents.base.errors import UsageError
from subagents.base.serial import to_json
from subagents.core.caller import Caller
from subagents.core.events import Event, Finished

log = logging.getLogger(__name__)


async def load_telemetry() -> None:
    """Import the telemetry module in a thread. Raise UsageError if its extra is missing."""
    try:
        await asyncio.to_thread(import_module, "subagents.monitoring.telemetry")
    except ImportError:
        raise UsageError(
            "GOFER_OTLP_ENDPOINT is set, but OpenTelemetry is not installed. "
            "Install Gofer with its otel extra, or unset the variable."
        ) from None


def log_run(caller: Caller, event: Event) -> None:
    """Write one log record when a whole run ends, and ignore every other event."""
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
