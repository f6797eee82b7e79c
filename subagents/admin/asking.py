"""Putting a question to a person, within its time limit, and logging the answer."""

import asyncio

from subagents.admin.audit import record_approval
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.context import BaseContext
from subagents.core.events import ApprovalAnswered, ApprovalNeeded


async def ask_person(context: BaseContext, request: ApprovalRequest) -> Verdict:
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
    """No rule can say yes in an admin's place."""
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
    verdict = await ask_person(context, request) if context.approver else None
    return bool(verdict and verdict.allowed and verdict.by and verdict.by.is_admin)
