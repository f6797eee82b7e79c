"""One attempt at a fix: a turn of the chat agent at the commit's parent, and its verdict."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from subagents.base.errors import GoferError
from subagents.base.text import shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.conversations.fixes.isolation import open_isolated
from subagents.conversations.fixes.limit import AttemptLimit
from subagents.conversations.message import Answer, Message
from subagents.conversations.steering import SteeringInbox
from subagents.conversations.turn import Turn
from subagents.core.events import Event, ModelCalled, Span
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.testing.fixing_commits import FixingCommit, FixTests
from subagents.testing.paths import is_test_path

ASSIGNMENT = """\
Make the change that this commit message describes in {repo}. Nobody can answer a question. \
Leave the change in the files, and open no pull request.

{message}"""
_LONGEST_COMMIT_MESSAGE = 20_000

FixVerdict = Literal["fixed", "not_fixed", "over_budget", "provider_failed", "setup_failed"]


@dataclass(frozen=True)
class FixAttempt:
    """What came of asking the agent for one commit's change."""

    sha: str
    subject: str
    verdict: FixVerdict
    reason: str
    # The paths that the agent changed, from the top of the repository.
    files_modified: list[str]
    usage: Usage
    seconds: float
    # This is None if no model was called.
    trace_id: str | None
    notices: list[str]

    @property
    def is_measured(self) -> bool:
        """Whether the verdict says something about the model."""
        has_other_cause = self.verdict in ("provider_failed", "setup_failed")
        return self.usage.model_calls > 0 and not has_other_cause


class _ProviderFailures:
    """Listens to a run, and keeps the error of each agent whose last request got no reply."""

    def __init__(self) -> None:
        self._errors: dict[Span, str] = {}

    def __call__(self, event: Event) -> None:
        if not isinstance(event, ModelCalled):
            return
        self._errors.pop(event.span, None)
        # A reply that was cut off is the model's own, and only Gofer stops a request.
        has_reply = event.reply or event.reasoning
        if event.error and not has_reply and event.error != "Stopped":
            self._errors[event.span] = event.error

    @property
    def first(self) -> str | None:
        return next(iter(self._errors.values()), None)


class FixRun:
    """The work of one attempt. `context` has the model to measure."""

    def __init__(
        self, context: Context, tests: FixTests, commit: FixingCommit, limit: AttemptLimit
    ) -> None:
        self._provider_failures = _ProviderFailures()
        self._context = replace(context, limits=(limit,)).listening(self._provider_failures)
        self._tests = tests
        self._commit = commit
        self._limit = limit
        self._changed_paths: list[str] = []

    async def run(self) -> FixAttempt:
        """Have the agent make the change, and return the attempt, even if it failed."""
        commit = self._commit
        async with self._context.step("evaluate", commit.sha[:7]) as step:
            try:
                verdict, reason = await self._ask_and_judge(step)
            except GoferError as error:
                verdict = "setup_failed"
                reason = str(error)
        span = step.span
        return FixAttempt(
            sha=commit.sha,
            subject=commit.subject,
            verdict=verdict,
            reason=step.redact(reason),
            files_modified=self._changed_paths,
            usage=span.usage,
            seconds=round(span.seconds, 2),
            trace_id=span.id if span.usage.model_calls else None,
            notices=span.notices,
        )

    async def _ask_and_judge(self, step: Context) -> tuple[FixVerdict, str]:
        """Return the verdict with its reason. Raises GoferError if Gofer's own part fails."""
        parent = self._commit.parent
        async with open_isolated(step, self._tests.repository, parent) as context:
            assert context.workbench
            work = await context.workbench.check_out(context.scope.repositories[0])
            answer = await self._take_turn(context)
            tree = await work.snapshot()
            changes = await work.git.raw_changes(parent, tree)
            self._changed_paths = [change.path for change in changes]
            return await self._decide(answer, work, tree)

    async def _take_turn(self, context: Context) -> Answer:
        """Give the commit's message to the chat agent, in a conversation that is not stored."""
        text = ASSIGNMENT.format(
            repo=self._tests.repository.name,
            message=shorten(self._commit.message, _LONGEST_COMMIT_MESSAGE),
        )
        key = f"evaluate:{context.span.id}"
        turn = Turn(context, key, Message(text), datetime.now(UTC), SteeringInbox(context))
        await turn.take()
        return await turn.answer()

    async def _decide(self, answer: Answer, work: OwnCheckout, tree: str) -> tuple[FixVerdict, str]:
        """Return the verdict with its reason. Only a finished run's change gets tested."""
        refusal = self._limit.budget_refusal or self._limit.own_refusal
        if refusal:
            return "over_budget", refusal
        if answer.error:
            reason = answer.error
        elif not self._changed_paths:
            reason = "The agent changed nothing."
        elif all(map(is_test_path, self._changed_paths)):
            reason = "The agent changed only tests."
        else:
            judgement = await self._tests.judge(self._commit, work.git, tree)
            if judgement.verdict != "not_fixed":
                return judgement.verdict, judgement.reason
            reason = judgement.reason
        provider_failure = self._provider_failures.first
        if provider_failure:
            return "provider_failed", answer.error or f"{provider_failure}."
        return "not_fixed", reason
