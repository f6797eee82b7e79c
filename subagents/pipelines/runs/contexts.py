"""A run's context in any process: what its plan allows, and this process would allow too."""

import asyncio
import logging
from dataclasses import dataclass, replace

from subagents.admin.budgets import under_caps, without_rate
from subagents.base.errors import GoferError
from subagents.core.scope import Scope
from subagents.engine import Context, Engine
from subagents.git.checkout import Checkout
from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror
from subagents.pipelines.report import RunReport
from subagents.pipelines.runs.plan import RunPlan, clone_bound_tools, site_of
from subagents.pipelines.runs.records import stored_plan
from subagents.settings.models import choose_models

log = logging.getLogger(__name__)


class OutOfReach(GoferError):
    """This process cannot see the code that the run is about."""


@dataclass(frozen=True)
class PreparedRun:
    """A run's plan, with the context in which this process does its tasks."""

    plan: RunPlan
    context: Context


async def hosting_context(plan: RunPlan, report: RunReport, watcher: Context) -> Context:
    """Return the context in which this process can finish the run, or raise OutOfReach.

    `watcher` is the context of whoever follows the run, who sees its events and is asked for
    approvals. `report` tells which tasks are still to be done.
    """
    unfinished = {task.name for task in report.tasks if task.status != "completed"}
    needing_site = unfinished.intersection(plan.staying)
    try:
        if needing_site and not await _is_at_site(watcher.engine, plan):
            raise OutOfReach(
                f"The task {min(needing_site)} needs the working tree where the run began."
            )
        return await context_of(watcher.engine, plan, watcher)
    except OutOfReach as reason:
        fix = "Resume it there, with the same GOFER_HOME and GOFER_WORKSPACE."
        raise OutOfReach(f"{reason} {fix}") from None


async def prepare_for_worker(engine: Engine, run: str) -> PreparedRun | None:
    """Return a run's plan and the context in which a worker does its tasks.

    Return None if the worker cannot reach the run, and so leaves the tasks to the host.
    """
    try:
        plan = await stored_plan(engine.database, run)
        # This is called only for its error, which it raises if this worker lacks the model's key.
        choose_models(engine.settings, "subagent", plan.model)
        return PreparedRun(plan, await context_of(engine, plan))
    except GoferError as error:
        log.warning("Leaving the tasks of run %s to its host. %s", run, error)
        return None


async def context_of(engine: Engine, plan: RunPlan, watcher: Context | None = None) -> Context:
    """Return the context for a run's tasks in this process, or raise OutOfReach.

    `watcher` is the context of whoever follows the run, who sees the events and is asked for
    approvals. Away from the site where the run began, the tasks only read, at the plan's commits.
    """
    is_at_site = await _is_at_site(engine, plan)
    if not is_at_site and plan.uncommitted:
        raise OutOfReach(f"{plan.uncommitted[0]} had uncommitted changes where the run began.")
    await _clone_mirrors(engine, plan)
    if is_at_site and watcher and watcher.caller == plan.caller:
        base = watcher
    else:
        base = await engine.context(plan.caller)
        # The run was counted against the rate limit when it began.
        base = replace(base, limits=without_rate(base.limits))

    permissions = base.permissions.within(plan.permissions)
    if watcher and base is not watcher:
        permissions = permissions.within(watcher.permissions)
        base = replace(
            base, listeners=watcher.listeners, approver=watcher.approver, current=watcher.current
        )
    if not is_at_site:
        permissions = permissions.narrowed("locked", deny=sorted(clone_bound_tools()))
    return replace(
        base,
        scope=await _planned_scope(engine, plan, base.scope, is_at_site=is_at_site),
        permissions=permissions,
        limits=under_caps(base.limits, plan.caps),
        model=plan.model,
        models=plan.models,
        use_cache=plan.use_cache,
    )


async def _planned_scope(engine: Engine, plan: RunPlan, scope: Scope, *, is_at_site: bool) -> Scope:
    """Narrow `scope` to the repositories of the plan, each as the run is to see it."""
    visible = {repository.name: repository for repository in scope.repositories}
    repositories = []
    for name, commit in plan.commits.items():
        if name in visible:
            repositories.append(
                await _at_planned_commit(engine, visible[name], commit, is_at_site=is_at_site)
            )
        elif not is_at_site:
            raise OutOfReach(f"The repository {name} is not here.")
    whole_workspace = is_at_site and plan.whole_workspace and scope.whole_workspace
    return replace(scope, repositories=tuple(repositories), whole_workspace=whole_workspace)


async def _is_at_site(engine: Engine, plan: RunPlan) -> bool:
    """Return whether this process sees the same working trees as the one that began the run."""
    return not set(plan.site).isdisjoint(await asyncio.to_thread(site_of, engine.settings))


async def _clone_mirrors(engine: Engine, plan: RunPlan) -> None:
    """Clone the plan's mirrors that this home does not have yet.

    This comes before the caller's scope is read, because a terminal's scope has no mirrors until
    the home holds one.
    """
    known = await engine.mirrors.all(plan.caller.guild_id, everyone=not plan.caller.channel_id)
    await engine.mirrors.fetcher.fetch(
        mirror for mirror in known if mirror.name in plan.commits and not mirror.path.exists()
    )


async def _at_planned_commit(
    engine: Engine, repository: Repository, commit: str | None, *, is_at_site: bool
) -> Repository:
    """Return the repository at `commit`, which a mirror fetches if need be, or raise OutOfReach.

    At the run's own site, a checkout is returned as it is, with its working tree. So is a
    repository that had no commit yet, whose `commit` is None.
    """
    if commit is None or (is_at_site and isinstance(repository, Checkout)):
        return repository
    if isinstance(repository, Mirror):
        if commit == "HEAD":  # The mirror was empty.
            return repository
        if not (repository.path.exists() and await repository.find_commit(commit)):
            await engine.mirrors.fetcher.fetch([repository])
    try:
        return await repository.at(commit)
    except GoferError:
        raise OutOfReach(f"{repository.name} here lacks the commit {commit[:12]}.") from None
