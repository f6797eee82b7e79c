"""A run's context in any process: what its plan allows, and this process would allow too."""

import asyncio
import logging
from dataclasses import replace

from subagents.admin.budgets import under_caps, without_rate
from subagents.base.errors import GoferError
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


async def hosting_context(plan: RunPlan, report: RunReport, watcher: Context) -> Context:
    """The context in which this process can finish the run. Raises OutOfReach."""
    unfinished = {task.name for task in report.tasks if task.status != "completed"}
    bound = unfinished.intersection(plan.staying)
    try:
        if bound and not await _is_at_site(watcher.engine, plan):
            raise OutOfReach(f"The task {min(bound)} needs the working tree where the run began.")
        return await context_of(watcher.engine, plan, watcher)
    except OutOfReach as reason:
        fix = "Resume it there, with the same GOFER_HOME and GOFER_WORKSPACE."
        raise OutOfReach(f"{reason} {fix}") from None


async def visit(engine: Engine, run: str) -> tuple[RunPlan, Context] | None:
    """For a worker, which leaves the tasks of a run that it cannot reach to its host."""
    try:
        plan = await stored_plan(engine.database, run)
        choose_models(engine.settings, "subagent", plan.model)
        return plan, await context_of(engine, plan)
    except GoferError as error:
        log.warning("Leaving the tasks of run %s to its host. %s", run, error)
        return None


async def context_of(engine: Engine, plan: RunPlan, watcher: Context | None = None) -> Context:
    """With a `watcher`, that person sees the events and is asked for approvals."""
    is_home = await _is_at_site(engine, plan)
    if not is_home and plan.uncommitted:
        raise OutOfReach(f"{plan.uncommitted[0]} had uncommitted changes where the run began.")
    await _clone_mirrors(engine, plan)
    if is_home and watcher and watcher.caller == plan.caller:
        base = watcher
    else:
        base = await engine.context(plan.caller)
        base = replace(base, limits=without_rate(base.limits))
    permissions = base.permissions.within(plan.permissions)
    if watcher and base is not watcher:
        permissions = permissions.within(watcher.permissions)
        base = replace(
            base, listeners=watcher.listeners, approver=watcher.approver, current=watcher.current
        )
    if not is_home:
        permissions = permissions.narrowed("locked", deny=sorted(clone_bound_tools()))
    visible = {repository.name: repository for repository in base.scope.repositories}
    repositories = []
    for name, commit in plan.commits.items():
        if name in visible:
            repositories.append(await _pinned(engine, visible[name], commit, is_home=is_home))
        elif not is_home:
            raise OutOfReach(f"The repository {name} is not here.")
    whole_workspace = is_home and plan.whole_workspace and base.scope.whole_workspace
    return replace(
        base,
        scope=replace(
            base.scope, repositories=tuple(repositories), whole_workspace=whole_workspace
        ),
        permissions=permissions,
        limits=under_caps(base.limits, plan.caps),
        model=plan.model,
        models=plan.models,
        use_cache=plan.use_cache,
    )


async def _is_at_site(engine: Engine, plan: RunPlan) -> bool:
    return not set(plan.site).isdisjoint(await asyncio.to_thread(site_of, engine.settings))


async def _clone_mirrors(engine: Engine, plan: RunPlan) -> None:
    """The scope of a caller at a terminal has no mirrors until this home holds one."""
    known = await engine.mirrors.all(plan.caller.guild_id, everyone=not plan.caller.channel_id)
    await engine.mirrors.fetcher.fetch(
        mirror for mirror in known if mirror.name in plan.commits and not mirror.path.exists()
    )


async def _pinned(
    engine: Engine, repository: Repository, commit: str | None, *, is_home: bool
) -> Repository:
    if commit is None or (is_home and isinstance(repository, Checkout)):
        return repository
    if isinstance(repository, Mirror):
        if commit == "HEAD":  # It was empty.
            return repository
        if not (repository.path.exists() and await repository.find_commit(commit)):
            await engine.mirrors.fetcher.fetch([repository])
    try:
        return await repository.at(commit)
    except GoferError:
        raise OutOfReach(f"{repository.name} here lacks the commit {commit[:12]}.") from None
