"""The whole evaluation: what it may cost, the commits that suit it, their attempts, the totals."""

import asyncio
from dataclasses import dataclass, field
from typing import Protocol

from subagents.admin.budgets import without_rate
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.conversations.fixes.attempt import FixAttempt, FixRun
from subagents.conversations.fixes.isolation import require_fair_conditions
from subagents.conversations.fixes.limit import AttemptLimit
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.selection.queries import select_one
from subagents.runner.prices import price_per_token
from subagents.settings.models import choose_models
from subagents.settings.schema import RepoSettings
from subagents.testing.consent import require_testing
from subagents.testing.fixing_commits import CheckedCommit, FixingCommit, FixTests


@dataclass(frozen=True)
class FixPlan:
    """The most that an evaluation will try and spend."""

    model: str
    commits: int
    dollars_each: float
    # For a model with no known price, the limit counts this many dollars per million tokens.
    assumed_price: float | None

    @property
    def dollars(self) -> float:
        return self.commits * self.dollars_each


@dataclass(frozen=True)
class FixEvaluation:
    """The totals of all attempts."""

    repo: str
    model: str
    # The number of commits that were tried, and of those that were fixed.
    commits: int
    fixed: int
    attempts: list[FixAttempt]
    skipped: list[CheckedCommit]
    # The limit that was shown first. It is None if the model's price is unknown.
    max_cost_usd: float | None
    usage: Usage
    # Why the result is no full measure of the model, if it is not.
    error: str | None = field(metadata={"json": False})


class FixListener(Protocol):
    """Hears what an evaluation may cost, of each commit that it checks, and of each attempt."""

    def planned(self, plan: FixPlan) -> None: ...

    def checked(self, commit: CheckedCommit) -> None: ...

    def attempted(self, attempt: FixAttempt) -> None: ...


async def evaluate_fixes(
    context: Context, repo: str | None, most: int, dollars_each: float, listener: FixListener
) -> FixEvaluation:
    """Ask the chat agent for the changes of up to `most` past commits, and judge each.

    Every commit is checked before the first is tried. Raises GoferError if none can be tried.
    """
    plan = await _plan(context, most, dollars_each)
    async with context.step("evaluate") as step:
        repository = await select_one(step, repo)
        tests = FixTests(step, repository, _commands_of(step, repository))
        await require_testing(step, "run_tests")
        require_fair_conditions(step, repository)
        listener.planned(plan)
        commits, skipped = await _find_commits(tests, most, listener)

    attempts = []
    usage = Usage()
    error = None
    for commit in commits:
        limit = AttemptLimit(
            dollars_each, context.settings.assumed_price, without_rate(context.limits)
        )
        attempt = await FixRun(context, tests, commit, limit).run()
        attempts.append(attempt)
        usage.add(attempt.usage)
        listener.attempted(attempt)
        if limit.budget_refusal:
            tried = f"{len(attempts)} of {count(len(commits), 'commit')}"
            error = f"The evaluation stopped after {tried}. {attempt.reason}"
            break
    return FixEvaluation(
        repo=repository.name,
        model=plan.model,
        commits=len(attempts),
        fixed=sum(attempt.verdict == "fixed" for attempt in attempts),
        attempts=attempts,
        skipped=skipped,
        max_cost_usd=plan.dollars if plan.assumed_price is None else None,
        usage=usage,
        error=error or _describe_unjudged(attempts),
    )


async def _plan(context: Context, most: int, dollars_each: float) -> FixPlan:
    """Return the plan for the chat model. Raises UsageError if that model cannot be called."""
    settings = context.settings
    model = choose_models(settings, "chat", context.model or context.models.get("chat"))[0]
    price = await asyncio.to_thread(price_per_token, model)
    assumed_price = None if price else settings.assumed_price
    return FixPlan(model.name, most, dollars_each, assumed_price)


def _commands_of(context: Context, repository: Repository) -> RepoSettings:
    """Return the operator's commands for a repository, or raise UsageError if it has no `test`."""
    commands = settings_of(context.settings, repository)
    if not commands.test:
        raise UsageError(
            f"{repository.name} has no test command to judge a fix by. Run gofer init, or set "
            f"test and setup under {table_heading(repository)} in gofer.toml."
        )
    return commands


async def _find_commits(
    tests: FixTests, most: int, listener: FixListener
) -> tuple[list[FixingCommit], list[CheckedCommit]]:
    """Return the commits to try and those that are skipped. Raise GoferError if none suits."""
    skipped = []

    def note(commit: CheckedCommit) -> None:
        if commit.reason:
            skipped.append(commit)
        listener.checked(commit)

    commits = await tests.find_commits(most, note)
    if not commits:
        name = tests.repository.name
        raise GoferError(
            f"{name} has no commit whose tests fail before it and pass with it "
            f"({len(skipped)} looked at). Check the test command with gofer test {name} --rev "
            "COMMIT. If few commits change tests, raise --commits to look further back. If the "
            "clone is shallow, run git fetch --unshallow."
        )
    return commits, skipped


def _describe_unjudged(attempts: list[FixAttempt]) -> str | None:
    """Return a sentence about the attempts that failed through no fault of the model, if any."""
    unjudged = [attempt for attempt in attempts if not attempt.is_measured]
    if not unjudged:
        return None
    return f"{count(len(unjudged), 'commit')} could not be judged. {unjudged[0].reason}"
