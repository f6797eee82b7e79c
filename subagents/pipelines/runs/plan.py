"""What a run is to do, for whom and on which code. It is fixed when the run starts."""

import asyncio
import fcntl
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from subagents.admin.budgets import caps_of
from subagents.agents.delegation import effects
from subagents.agents.inheritance import inherit
from subagents.agents.types import GENERAL
from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.base.text import readable
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.errands import all_errands
from subagents.errands.git_status import status_reader
from subagents.git.checkout import Checkout
from subagents.jobs.presence import lock_folder
from subagents.permissions import Permissions
from subagents.permissions.chain import Effect
from subagents.permissions.rules import parse_rule
from subagents.pipelines.definition import Pipeline, PipelineTask
from subagents.pipelines.graph import in_order
from subagents.pipelines.runs.tasks import permissions_for, with_agents
from subagents.settings import Settings
from subagents.settings.models import choose_models
from subagents.settings.tool_names import check_tool_name


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """A run's pipeline, caller, permissions and commits. Its fields are stored as JSON."""

    # The pipeline has its inputs filled in, and the agent of each worker.
    pipeline: Pipeline
    # The repository that holds the pipeline's file.
    repository: str | None
    caller: Caller
    permissions: Permissions
    # The part of `permissions` that the settings leave to an agent, and an agent's token limit.
    agent_permissions: Permissions
    agent_tokens: int
    caps: Mapping[str, float]
    model: str | None
    models: Mapping[str, str]
    use_cache: bool
    # The marks of the place where the run began; see `site_of`.
    site: tuple[str, ...]
    # The commit of each repository that the run may see. One with no commit yet has None.
    commits: Mapping[str, str | None]
    whole_workspace: bool
    # The repositories whose files are not those of their commit.
    uncommitted: tuple[str, ...]
    # The tasks that never go to the workers.
    staying: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = PLAN.dump_python(self, mode="json")
        return document

    def fingerprint(self) -> str:
        """Return a hash that is equal for the same plan in the same home, also after a reboot."""
        # Only the site's first mark counts, since the second changes at each boot.
        document = self.to_json() | {"site": self.site[0]}
        return hashlib.sha256(json.dumps(document).encode()).hexdigest()


PLAN = TypeAdapter(RunPlan)
_PIPELINE = TypeAdapter(Pipeline)


async def make_plan(
    context: Context, pipeline: Pipeline, inputs: Mapping[str, str], repository: str | None
) -> RunPlan:
    """Return the plan for a new run.

    `repository` is the name of the one that holds the pipeline's file, if any does. Raise
    UsageError for a run that could not finish, before anything is spent.
    """
    pipeline = await with_agents(context, await asyncio.to_thread(pipeline.filled, inputs))
    _check_models_and_tools(context, pipeline)
    pipeline = await asyncio.to_thread(_redacted, context, pipeline)
    repositories = context.scope.repositories
    checkouts = tuple(item for item in repositories if isinstance(item, Checkout))
    statuses = await status_reader(context.engine).read(checkouts)
    commits = {item.name: item.revision for item in repositories}
    commits |= {status.name: status.head for status in statuses}
    return RunPlan(
        pipeline=pipeline,
        repository=repository,
        caller=context.caller,
        permissions=context.permissions,
        agent_permissions=inherit(context, GENERAL, depth=0).permissions,
        agent_tokens=context.settings.max_subagent_tokens,
        caps=caps_of(context.limits),
        model=context.model,
        models=dict(context.models),
        use_cache=context.use_cache,
        site=await asyncio.to_thread(site_of, context.settings),
        commits=commits,
        whole_workspace=context.scope.whole_workspace,
        uncommitted=tuple(
            status.name
            for status in statuses
            if status.error or status.changed_files or status.untracked
        ),
        staying=await asyncio.to_thread(_tasks_staying_on_host, context, pipeline),
    )


def _check_models_and_tools(context: Context, pipeline: Pipeline) -> None:
    """Raise UsageError if a task needs a model and there is none, or names an unknown tool."""
    if any(not task.errand or all_errands()[task.errand].needs_model for task in pipeline.tasks):
        choose_models(context.settings, "subagent", context.model)  # This raises without a key.
    for task in pipeline.tasks:
        for rule in task.tools or ():
            try:
                check_tool_name(parse_rule(rule).tool, context.settings.mcp)
            except ValueError as problem:
                raise UsageError(f"The pipeline {problem}.") from None


def _redacted(context: Context, pipeline: Pipeline) -> Pipeline:
    """Return the pipeline without secrets, fit to be stored. Raise UsageError for invalid text."""
    try:
        document = _PIPELINE.dump_python(pipeline, mode="json")
        # The result is not needed: encoding raises for text that is not valid UTF-8.
        json.dumps(document, ensure_ascii=False).encode()
    except ValueError:
        raise UsageError("An input is not valid UTF-8. Type it again.") from None
    return _PIPELINE.validate_python(context.redact.deep(document))


def _tasks_staying_on_host(context: Context, pipeline: Pipeline) -> tuple[str, ...]:
    """Return the names of the tasks that must run on the host, and never on a worker.

    A change must be made where the files are, and later tasks see it only there. A task that
    reads the state of a person's clone has to stay as well.
    """
    writers_and_dependents: set[str] = set()
    staying = []
    clone_tools = clone_bound_tools()
    for task in in_order(pipeline):
        may_write = _may_change_files(context, pipeline, task)
        if may_write or writers_and_dependents.intersection(task.after):
            writers_and_dependents.add(task.name)
        reads_clone = clone_tools.intersection(task.tools or [f"sub_agent_{task.errand}"])
        if task.name in writers_and_dependents or reads_clone:
            staying.append(task.name)
    return tuple(staying)


def _may_change_files(context: Context, pipeline: Pipeline, task: PipelineTask) -> bool:
    """Return whether a task may write unasked, or has someone whom it could ask."""
    permissions = permissions_for(context, pipeline, task)
    tools = effects(context.settings, permissions)
    if writes_unasked(permissions, tools):
        return True
    rulings = (permissions.best_ruling(name, effect) for name, effect in tools.items())
    return bool(context.approver) and "ask" in rulings


def writes_unasked(permissions: Permissions, tools: Mapping[str, Effect]) -> bool:
    """Return whether any of the tools does more than read, and may do so without an approval."""
    return any(
        effect != "reads" and permissions.best_ruling(name, effect) == "allow"
        for name, effect in tools.items()
    )


def clone_bound_tools() -> set[str]:
    """Return the tools that read a person's own clone, which no other machine has."""
    return {errand.tool_name for errand in all_errands().values() if errand.reads_clone}


def site_of(settings: Settings) -> tuple[str, ...]:
    """Return the marks of this place. Processes that share a mark see the same working trees.

    The first mark is a random id kept in the home folder, and outlasts a reboot or a new container.
    The second, which only Linux gives, is the kernel's boot id with the workspace's inode, and is
    the same for processes with different homes.
    """
    file = lock_folder(settings) / "site"
    with open(os.open(file, os.O_CREAT | os.O_RDWR, 0o600), "r+") as site:
        fcntl.flock(site, fcntl.LOCK_EX)
        home_mark = site.read()
        if not home_mark:
            home_mark = os.urandom(8).hex()
            site.write(home_mark)
    marks = [home_mark]
    boot_id = read_regular("/proc/sys/kernel/random/boot_id")
    if boot_id:
        workspace_stat = settings.workspace.stat()
        marks.append(f"{boot_id.decode().strip()}:{workspace_stat.st_dev}:{workspace_stat.st_ino}")
    return tuple(f"{mark}:{readable(str(settings.workspace))}" for mark in marks)
