"""Approval requests to a person, with their time limit and their entry in the audit log."""

import asyncio

from subagents.admin.audit import record_approval
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.context import BaseContext
from subagents.core.events import ApprovalAnswered, ApprovalNeeded


async def ask_person(context: BaseContext, request: ApprovalRequest) -> Verdict:
    """Wait for a person's verdict on `request`, and log it however the wait ends."""
    # This verdict stands if the run is cancelled during the wait.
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


async def admin_agrees(context: BaseContext, tool: str, question: str, detail: str) -> bool:
    """Ask `question`, and tell whether an admin said yes. No rule can answer in their place."""
    if context.approver is None:
        return False
    request = ApprovalRequest(
        tool=tool,
        kind="call",
        summary=f"An admin must decide: {question}",
        detail=context.redact(detail),
        agent=context.span.label or context.span.name,
        caller=context.caller,
        timeout=context.settings.approval_timeout,
        admins_only=True,
    )
    verdict = await ask_person(context, request)
    return verdict.allowed and verdict.by is not None and verdict.by.is_admin
