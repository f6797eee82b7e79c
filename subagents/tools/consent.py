"""Putting an action to the permissions, and to a person where they say so."""

import asyncio
from typing import Literal

from subagents.approvals import ApprovalRequest, Verdict
from subagents.context import Context
from subagents.control.audit import record_approval
from subagents.errors import GoferError
from subagents.events import ApprovalAnswered, ApprovalNeeded
from subagents.permissions import Action
from subagents.secrets.redaction import find_secrets
from subagents.text import one_line, printable, shorten


class Denied(GoferError):
    """The permissions or a person said no."""


async def authorize(
    context: Context,
    action: Action,
    summary: str,
    detail: str,
    kind: Literal["command", "diff", "call"] = "call",
) -> None:
    """Return once `action` may go ahead, or raise Denied."""
    decision = context.permissions.decide(action)
    if decision.answer == "allow":
        return
    if decision.answer == "deny":
        raise Denied(f"Denied: {decision.reason}. Do not try another way round it.")
    redact = context.engine.redact
    # Code could hide behind the redaction, and nobody can approve what they cannot see.
    if redact(detail) != detail and (kind == "command" or "private key" in find_secrets(detail)):
        raise Denied("Denied: this needs approval, but it holds a secret and cannot be shown.")
    request = ApprovalRequest(
        tool=action.tool,
        kind=kind,
        summary=shorten(one_line(redact(summary)), 200),
        detail=printable(redact(detail)),
        agent=context.span.label or context.span.name,
        caller=context.caller,
        timeout=context.settings.approval_timeout,
    )
    verdict = await _ask(context, request)
    if verdict.outcome == "nobody":
        context.span.notice(f"{action.tool} was denied: it needs approval, with nobody to ask.")
        raise Denied(f"Denied: {decision.reason}, and there is nobody to ask for approval.")
    if verdict.outcome == "timed_out":
        raise Denied(f"Denied: nobody approved it within {request.timeout:g} s.")
    if not verdict.allowed:
        who = f" by {verdict.by.name}" if verdict.by else ""
        raise Denied(f"Denied{who}. Do not try another way round it.")


async def _ask(context: Context, request: ApprovalRequest) -> Verdict:
    verdict = Verdict("stopped")
    context.emit(ApprovalNeeded(context.span, request))
    try:
        async with asyncio.timeout(request.timeout):
            verdict = await context.approver(request) if context.approver else Verdict("nobody")
    except TimeoutError:
        verdict = Verdict("timed_out")
    finally:
        context.emit(ApprovalAnswered(context.span, request, verdict))
        await record_approval(context, request, verdict)
    return verdict
