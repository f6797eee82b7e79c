"""The one way that a tool runs: checked, approved, redacted and reported."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from subagents.context import Context
from subagents.errors import GoferError
from subagents.events import ToolFinished, ToolStarted, ToolStatus
from subagents.permissions import Action
from subagents.text import one_line, shorten
from subagents.tools.consent import Denied, authorize
from subagents.tools.tool import Tool
from subagents.tools.workbench import open_workbench

_MAIN_ARGUMENTS = ("command", "pattern", "path")


@dataclass(frozen=True)
class ToolResult:
    status: ToolStatus
    text: str


async def execute(context: Context, tool: Tool[Any], arguments: Mapping[str, Any]) -> ToolResult:
    """Run one call. A refusal or a GoferError is a result, so that the caller's run goes on."""
    if context.current is None:
        async with context.step(tool.name) as step:
            return await execute(step, tool, arguments)

    async def call() -> str:
        if not context.permissions.offers(tool.name):
            raise Denied(f"Denied: {context.permissions.decide(Action(tool.name)).reason}.")
        parsed = tool.parse(arguments)
        if not tool.authorizes:
            detail = json.dumps(arguments, indent=2, ensure_ascii=False)
            await authorize(context, Action(tool.name), f"Call {tool.name}", detail)
        async with open_workbench(context) as equipped:
            return await tool.function(equipped, parsed)

    return await _reported(context, tool.name, arguments, call)


async def refuse(context: Context, name: str, arguments: Mapping[str, Any]) -> ToolResult:
    """Report a call of a tool that was not offered."""

    async def call() -> str:
        raise Denied("Denied: that tool was not offered.")

    return await _reported(context, shorten(one_line(name), 64), arguments, call)


async def _reported(
    context: Context, name: str, arguments: Mapping[str, Any], call: Callable[[], Awaitable[str]]
) -> ToolResult:
    def clean(text: str) -> str:
        return context.engine.redact(text).encode(errors="backslashreplace").decode()

    call_id, started = os.urandom(6).hex(), time.monotonic()
    summary = shorten(one_line(clean(_gist(arguments)[:20_000])), 200)
    context.emit(ToolStarted(context.span, call_id, name, summary))
    status: ToolStatus = "error"
    text = ""
    try:
        status, text = "ok", await asyncio.to_thread(clean, await call())
    except GoferError as error:
        status, text = "denied" if isinstance(error, Denied) else "error", clean(str(error))
    except OSError as error:
        text = f"{name} failed: {error.strerror or type(error).__name__}."
    except asyncio.CancelledError:
        status = "stopped"
        raise
    finally:
        seconds = time.monotonic() - started
        context.emit(
            ToolFinished(context.span, call_id, name, status, seconds, summary, shorten(text, 500))
        )
    return ToolResult(status, text)


def _gist(arguments: Mapping[str, Any]) -> str:
    main = [arguments[name] for name in _MAIN_ARGUMENTS if name in arguments]
    return " ".join(value for value in main or arguments.values() if isinstance(value, str))
