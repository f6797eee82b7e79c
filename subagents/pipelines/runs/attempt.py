"""One try at one task."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from subagents.agents.delegation import effects
from subagents.agents.limits import TokenLimit
from subagents.agents.result import ToolActivity
from subagents.base.errors import describe_any_failure
from subagents.core.approvals import ApprovalRequest, Approver, Verdict
from subagents.core.events import Event, Span, ToolStarted
from subagents.engine import Context
from subagents.permissions.rules import FROM_SERVER
from subagents.pipelines.report import TaskOutcome
from subagents.pipelines.runs.plan import RunPlan, writes_unasked
from subagents.pipelines.runs.tasks import ask_worker, permissions_for, run_errand


class Attempt:
    """Its state and outcome are true at any moment, also once it has been cancelled."""

    def __init__(self, plan: RunPlan, name: str, note_write: Callable[[], Awaitable[None]]) -> None:
        self.task = next(task for task in plan.pipeline.tasks if task.name == name)
        self.state = "running"
        self._plan = plan
        self._note_write = note_write
        self._could_write = self._tried_to_write = False
        self._ending = TaskOutcome()
        self._activity = ToolActivity()
        self._writers: set[str] = set()
        self._span: Span | None = None

    @property
    def wrote(self) -> bool:
        return self._could_write and self._tried_to_write

    @property
    def outcome(self) -> TaskOutcome:
        span = self._span
        if span is None:
            return self._ending
        return replace(
            self._ending,
            seconds=round(span.seconds, 3),
            usage=span.usage,
            files_modified=tuple(sorted(self._activity.modified)),
            notices=tuple(span.notices),
            trace_id=span.root.id,
        )

    async def run(
        self,
        context: Context,
        earlier: Mapping[str, str],
        keep_edits: Callable[[], Awaitable[None]],
    ) -> None:
        result = ""
        error = None
        try:
            result, error = await self._work(context, earlier)
            if self.wrote:
                await keep_edits()
        except Exception as failure:
            error = describe_any_failure(failure)
        redact = context.redact
        self._ending = TaskOutcome(result=redact(result), error=error and redact(error))
        self.state = "error" if error else "completed"

    async def _work(self, context: Context, earlier: Mapping[str, str]) -> tuple[str, str | None]:
        pipeline = self._plan.pipeline
        repository = self._plan.repository
        context = context.listening(self._hear).listening(self._activity)
        if not self.task.errand:
            context = replace(
                context,
                permissions=context.permissions.within(self._plan.agent_permissions),
                limits=(*context.limits, TokenLimit(self._plan.agent_tokens)),
            )
        permissions = permissions_for(context, pipeline, self.task)
        tools = effects(context.settings, permissions)
        self._writers = {name for name, effect in tools.items() if effect != "reads"}
        if writes_unasked(permissions, tools):
            await self._may_write()
        if context.approver:
            context = replace(context, approver=self._noting(context.approver))
        if self.task.errand:
            self._tried_to_write = f"sub_agent_{self.task.errand}" in self._writers
            return await run_errand(context, self.task, earlier, repository), None
        report = await ask_worker(context, pipeline, self.task, earlier, repository)
        if report.ok and (refused := ", ".join(sorted(self._activity.unapproved))):
            return report.text, (
                f"{refused} needed an approval that nobody was there to give. "
                "Run it where you can be asked, or allow it in the profile."
            )
        if report.ok and (declined := self._activity.declined):
            return report.text, f"Not done, since it was not approved: {'; '.join(declined[:5])}"
        return report.text, None if report.ok else report.error or report.status

    def _noting(self, approver: Approver) -> Approver:
        async def approve(request: ApprovalRequest) -> Verdict:
            verdict = await approver(request)
            if verdict.allowed and self._writes(request.tool):
                await self._may_write()
            return verdict

        return approve

    def _writes(self, tool: str) -> bool:
        return tool in self._writers or tool.startswith(FROM_SERVER)

    async def _may_write(self) -> None:
        await self._note_write()
        self._could_write = True

    def _hear(self, event: Event) -> None:
        self._span = self._span or event.span
        if isinstance(event, ToolStarted) and self._writes(event.tool):
            self._tried_to_write = True
