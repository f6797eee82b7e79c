"""The one way that a tool runs: checked, approved, redacted and reported."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal

from subagents.admin.asking import ask_person
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import NO_WAY_ROUND, Denied, GoferError, describe_any_failure
from subagents.base.text import Lines, one_line, printable, shorten
from subagents.checkouts.workbench import TurnRequest, Workbench
from subagents.core.approvals import ApprovalRequest
from subagents.core.events import (
    ActedOutside,
    ToolFinished,
    ToolStarted,
    ToolStatus,
)
from subagents.engine import Context
from subagents.permissions import Action, Decision
from subagents.testing.runs import last_test_run
from subagents.tools.tool import Tool

# pydantic-ai's key for arguments that are no object. Importing it would load that library.
INVALID_JSON_KEY = "INVALID_JSON"
_MAIN_ARGUMENTS = ("command", "pattern", "path")
# A call's summary is made from this many characters of its arguments, redacted and then cut.
_MOST_CHARACTERS_REDACTED = 20_000
_LONGEST_SUMMARY = 200
_LONGEST_RESULT_IN_EVENT = 500
_LONGEST_TOOL_NAME = 64


@dataclass(frozen=True)
class ToolResult:
    """How a tool call ended, and the text that the model reads."""

    status: ToolStatus
    text: str


@asynccontextmanager
async def open_workbench(
    context: Context, turn_request: TurnRequest | None = None
) -> AsyncIterator[Context]:
    """Yield the context in which a run's tools work, with its checkouts and its checkpoint.

    Within another such block, the outer workbench is kept.
    """
    if context.workbench:
        yield context
        return
    workbench = Workbench(context, turn_request or TurnRequest(), last_test_run)
    try:
        await workbench.open()
        yield replace(context, workbench=workbench)
    finally:
        await finish_even_if_cancelled(workbench.close())


async def execute(context: Context, tool: Tool[Any], arguments: Mapping[str, Any]) -> ToolResult:
    """Check and run one tool call.

    A refusal or a GoferError comes back as a result, so that the caller's run goes on.
    """
    if context.current is None:  # No step is under way, and the call's events need one.
        async with context.step(tool.name) as step:
            return await execute(step, tool, arguments)

    async def call() -> str:
        """Parse and authorize the call, and run the tool's function on a workbench."""
        if not tool.is_offered(context.permissions):
            raise Denied(f"Denied: {context.permissions.decide(tool.action()).reason}.")
        if INVALID_JSON_KEY in arguments:
            raise tool.usage_error("The arguments must be one JSON object, in valid Unicode")
        parsed = tool.parse(arguments)
        if not tool.authorizes:
            detail = json.dumps(arguments, indent=2, ensure_ascii=False)
            await authorize(context, tool.action(), f"Call {tool.name}", detail)
        async with open_workbench(context) as tool_context:
            assert tool_context.workbench
            await tool_context.workbench.guard_moves(tool_context)
            if tool.effect == "writes":
                await tool_context.workbench.changes.begin()
            text = await tool.function(tool_context, parsed)
        if tool.effect == "outside" and not tool.is_said_to_read:
            context.emit(ActedOutside(context.span, tool.name))
        return text

    return await _run_and_report(context, tool.name, arguments, call)


async def refuse(context: Context, name: str, arguments: Mapping[str, Any]) -> ToolResult:
    """Report a call of a tool that was not offered."""

    async def call() -> str:
        raise Denied("Denied: that tool was not offered.")

    shown_name = shorten(one_line(name), _LONGEST_TOOL_NAME)
    return await _run_and_report(context, shown_name, arguments, call)


async def _run_and_report(
    context: Context, name: str, arguments: Mapping[str, Any], call: Callable[[], Awaitable[str]]
) -> ToolResult:
    """Await `call` between a ToolStarted and a ToolFinished event, and redact what it gives."""

    def clean(text: str) -> str:
        """Return `text` redacted, and with any character that UTF-8 cannot hold escaped."""
        return context.redact(text).encode(errors="backslashreplace").decode()

    call_id = os.urandom(6).hex()
    started = time.monotonic()
    main_arguments = clean(_main_arguments(arguments)[:_MOST_CHARACTERS_REDACTED])
    summary = shorten(one_line(main_arguments), _LONGEST_SUMMARY)
    context.emit(ToolStarted(context.span, call_id, name, summary))
    status: ToolStatus = "error"
    text = ""
    try:
        text = await asyncio.to_thread(clean, await call())
        status = "ok"
    except GoferError as error:
        status = "denied" if isinstance(error, Denied) else "error"
        text = clean(str(error))
    except OSError as error:
        text = _describe_os_error(context, name, error)
    except asyncio.CancelledError:
        status = "stopped"
        raise
    finally:
        seconds = time.monotonic() - started
        excerpt = shorten(text, _LONGEST_RESULT_IN_EVENT)
        context.emit(ToolFinished(context.span, call_id, name, status, seconds, summary, excerpt))
    return ToolResult(status, text)


def _describe_os_error(context: Context, tool: str, error: OSError) -> str:
    """Return a sentence for the error. It points to GOFER_HOME only if the file lies there."""
    home = str(context.settings.home)
    if any(str(file).startswith(home) for file in (error.filename, error.filename2)):
        return describe_any_failure(error)
    return f"{tool} failed: {error.strerror or type(error).__name__}."


def _main_arguments(arguments: Mapping[str, Any]) -> str:
    """Return the arguments that best say what a call does, or else all that are text."""
    main = [arguments[name] for name in _MAIN_ARGUMENTS if name in arguments]
    values = main or arguments.values()
    return " ".join(value for value in values if isinstance(value, str))


async def authorize(
    context: Context,
    action: Action,
    summary: str,
    detail: str,
    kind: Literal["command", "diff", "call"] = "call",
) -> Decision:
    """Return once `action` may go ahead, asking a person if the rules say so, or raise Denied.

    The person is shown the one-line `summary`, and `detail` as a command, a diff or a call.
    """
    decision = context.permissions.decide(action)
    if decision.answer == "allow":
        return decision
    if decision.answer == "deny":
        raise Denied(f"Denied: {decision.reason}.{NO_WAY_ROUND}")
    redact = context.redact
    shown = await asyncio.to_thread(redact, detail)
    # Code could hide behind the redaction, and nobody can approve what they cannot see.
    if shown != detail and await asyncio.to_thread(_hides_anything_new, detail, shown, kind):
        raise Denied("Denied: this needs approval, but it holds a secret and cannot be shown.")
    request = ApprovalRequest(
        tool=action.tool,
        kind=kind,
        summary=shorten(one_line(redact(summary)), _LONGEST_SUMMARY),
        detail=await asyncio.to_thread(printable, shown),
        agent=context.span.label or context.span.name,
        caller=context.caller,
        timeout=context.settings.approval_timeout,
    )
    verdict = await ask_person(context, request)
    if verdict.outcome == "nobody":
        context.span.notice(f"{action.tool} was denied: it needs approval, with nobody to ask.")
        raise Denied(f"Denied: {decision.reason}, and there is nobody to ask for approval.")
    if verdict.outcome == "timed_out":
        raise Denied(f"Denied: nobody approved it within {request.timeout:g} s.")
    if not verdict.allowed:
        who = f" by {verdict.by.name}" if verdict.by else ""
        raise Denied(f"Denied{who}.{NO_WAY_ROUND}")
    return decision


def _hides_anything_new(detail: str, shown: str, kind: str) -> bool:
    """Return whether `shown`, the redacted `detail`, hides something that would be run or written.

    A secret in the lines that a diff only keeps or removes is not part of what is written.
    """
    # If the two texts differ in length, each extra line is paired with "+".
    for real_line, redacted_line in zip_longest(Lines(detail), Lines(shown), fillvalue="+"):
        is_run_or_written = kind != "diff" or real_line.startswith("+")
        if real_line != redacted_line and is_run_or_written:
            return True
    return False
