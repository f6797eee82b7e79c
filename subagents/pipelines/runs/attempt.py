"""One try at one task."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from subagents.agents.delegation import effects
from subagents.agents.limits import TokenLimit
from subagents.agents.result import AgentResult, ToolActivity
from subagents.base.errors import describe_any_failure
from subagents.core.approvals import ApprovalRequest, Approver, Verdict
from subagents.core.events import Event, Span, ToolStarted
from subagents.engine import Context
from subagents.permissions.rules import FROM_SERVER
from subagents.pipelines.report import TaskOutcome
from subagents.pipelines.runs.plan import RunPlan, writes_unasked
from subagents.pipelines.runs.tasks import ask_worker, permissions_for, run_errand

_MOST_DECLINED_LISTED = 5


class Attempt:
    """One try at one task of a run.

    Its `state` and `outcome` are true at any moment, also once it has been cancelled. `note_write`
    is awaited before the task can first change anything.
    """

    def __init__(self, plan: RunPlan, name: str, note_write: Callable[[], Awaitable[None]]) -> None:
        self.task = next(task for task in plan.pipeline.tasks if task.name == name)
        self.state = "running"
        self._plan = plan
        self._note_write = note_write
        self._could_write = False
        self._tried_to_write = False
        self._ending = TaskOutcome()
        self._activity = ToolActivity()
        self._writing_tools: set[str] = set()
        self._span: Span | None = None

    @property
    def wrote(self) -> bool:
        """Return whether the task may have changed something: it was allowed to, and it tried."""
        return self._could_write and self._tried_to_write

    @property
    def outcome(self) -> TaskOutcome:
        """Return the task's result or error, with what it has spent and changed so far."""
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
        """Do the task, and set `state` and `outcome`. A failure is not raised.

        `earlier` holds the results of the tasks that this one depends on, by name. `keep_edits` is
        awaited afterwards if the task may have changed files.
        """
        result = ""
        error = None
        try:
            result, error = await self._work(context, earlier)
            if self.wrote:
                await keep_edits()
        except Exception as failure:
            error = describe_any_failure(failure)
        redact = context.redact
        self._ending = TaskOutcome(result=redact(result), error=redact(error) if error else None)
        self.state = "error" if error else "completed"

    async def _work(self, context: Context, earlier: Mapping[str, str]) -> tuple[str, str | None]:
        """Run the task's errand or agent. Return its result, and why it failed or else None."""
        pipeline = self._plan.pipeline
        repository = self._plan.repository
        context = context.listening(self._on_event).listening(self._activity)
        if not self.task.errand:
            context = replace(
                context,
                permissions=context.permissions.within(self._plan.agent_permissions),
                limits=(*context.limits, TokenLimit(self._plan.agent_tokens)),
            )
        permissions = permissions_for(context, pipeline, self.task)
        tools = effects(context.settings, permissions)
        self._writing_tools = {name for name, effect in tools.items() if effect != "reads"}
        if writes_unasked(permissions, tools):
            await self._note_could_write()
        if context.approver:
            context = replace(context, approver=self._noting_writes(context.approver))
        if self.task.errand:
            # An errand is not called as a tool here, so no event tells `_on_event` of its write.
            self._tried_to_write = f"sub_agent_{self.task.errand}" in self._writing_tools
            return await run_errand(context, self.task, earlier, repository), None
        report = await ask_worker(context, pipeline, self.task, earlier, repository)
        return report.text, self._failure_of(report)

    def _failure_of(self, report: AgentResult) -> str | None:
        """Return why the agent's work counts as a failure, or None if it succeeded."""
        activity = self._activity
        if not report.ok:
            return report.error or report.status
        if activity.unapproved:
            return (
                f"{', '.join(sorted(activity.unapproved))} needed an approval that nobody was "
                "there to give. Run it where you can be asked, or allow it in the profile."
            )
        if activity.declined:
            declined = activity.declined[:_MOST_DECLINED_LISTED]
            return f"Not done, since it was not approved: {'; '.join(declined)}"
        return None

    def _noting_writes(self, approver: Approver) -> Approver:
        """Wrap `approver`, so that an approved write is noted before it happens."""

        async def approve(request: ApprovalRequest) -> Verdict:
            verdict = await approver(request)
            if verdict.allowed and self._is_writing_tool(request.tool):
                await self._note_could_write()
            return verdict

        return approve

    def _is_writing_tool(self, tool: str) -> bool:
        """Return whether a tool may change something. Any tool of an MCP server may."""
        return tool in self._writing_tools or tool.startswith(FROM_SERVER)

    async def _note_could_write(self) -> None:
        """Store that the task can change things from now on, so it is not rerun after a crash."""
        await self._note_write()
        self._could_write = True

    def _on_event(self, event: Event) -> None:
        """Note the task's span, which is that of its first event, and any try at a write."""
        if self._span is None:
            self._span = event.span
        if isinstance(event, ToolStarted) and self._is_writing_tool(event.tool):
            self._tried_to_write = True
