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
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.graph import in_order
from subagents.pipelines.runs.tasks import permissions_for, with_agents
from subagents.settings import Settings
from subagents.settings.models import choose_models
from subagents.settings.tool_names import check_tool_name


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    # With its inputs filled in, and with the agent of each worker.
    pipeline: Pipeline
    # The repository that holds the pipeline's file.
    repository: str | None
    caller: Caller
    permissions: Permissions
    # What the settings leave of those to an agent, and its share of tokens.
    agent_permissions: Permissions
    agent_tokens: int
    caps: Mapping[str, float]
    model: str | None
    models: Mapping[str, str]
    use_cache: bool
    site: tuple[str, ...]
    # Every repository that the run may see. One with no commit yet has None.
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
        """The same for the same job from the same home folder, also after a reboot."""
        document = self.to_json() | {"site": self.site[0]}
        return hashlib.sha256(json.dumps(document).encode()).hexdigest()


PLAN = TypeAdapter(RunPlan)
_PIPELINE = TypeAdapter(Pipeline)


async def make_plan(
    context: Context, pipeline: Pipeline, inputs: Mapping[str, str], repository: str | None
) -> RunPlan:
    """Raises UsageError for a run that could not finish, before anything is spent."""
    pipeline = await with_agents(context, await asyncio.to_thread(pipeline.filled, inputs))
    if any(not task.errand or all_errands()[task.errand].needs_model for task in pipeline.tasks):
        choose_models(context.settings, "subagent", context.model)
    for tool in (tool for task in pipeline.tasks for tool in task.tools or ()):
        try:
            check_tool_name(parse_rule(tool).tool, context.settings.mcp)
        except ValueError as problem:
            raise UsageError(f"The pipeline {problem}.") from None
    pipeline = await asyncio.to_thread(_redacted, context, pipeline)
    repositories = context.scope.repositories
    checkouts = tuple(item for item in repositories if isinstance(item, Checkout))
    statuses = await status_reader(context.engine).read(checkouts)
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
        commits={item.name: item.revision for item in repositories}
        | {status.name: status.head for status in statuses},
        whole_workspace=context.scope.whole_workspace,
        uncommitted=tuple(
            status.name
            for status in statuses
            if status.error or status.changed_files or status.untracked
        ),
        staying=await asyncio.to_thread(_staying, context, pipeline),
    )


def _redacted(context: Context, pipeline: Pipeline) -> Pipeline:
    try:
        document = _PIPELINE.dump_python(pipeline, mode="json")
        json.dumps(document, ensure_ascii=False).encode()
    except ValueError:
        raise UsageError("An input is not valid UTF-8. Type it again.") from None
    return _PIPELINE.validate_python(context.redact.deep(document))


def _staying(context: Context, pipeline: Pipeline) -> tuple[str, ...]:
    """A change must be made where the files are, and is seen by later tasks only there."""
    changing: set[str] = set()
    staying = []
    bound = clone_bound_tools()
    for task in in_order(pipeline):
        permissions = permissions_for(context, pipeline, task)
        tools = effects(context.settings, permissions)
        may_ask = bool(context.approver) and any(
            permissions.best_ruling(*tool) == "ask" for tool in tools.items()
        )
        if may_ask or writes_unasked(permissions, tools) or changing.intersection(task.after):
            changing.add(task.name)
        if task.name in changing or not bound.isdisjoint(
            task.tools or [f"sub_agent_{task.errand}"]
        ):
            staying.append(task.name)
    return tuple(staying)


def writes_unasked(permissions: Permissions, tools: Mapping[str, Effect]) -> bool:
    return any(
        tool[1] != "reads" and permissions.best_ruling(*tool) == "allow" for tool in tools.items()
    )


def clone_bound_tools() -> set[str]:
    return {errand.tool_name for errand in all_errands().values() if errand.reads_clone}


def site_of(settings: Settings) -> tuple[str, ...]:
    """Processes with one of these marks in common see the same working trees.

    The home folder's outlasts a reboot or a new container. The kernel's holds for any home.
    """
    file = lock_folder(settings) / "site"
    with open(os.open(file, os.O_CREAT | os.O_RDWR, 0o600), "r+") as site:
        fcntl.flock(site, fcntl.LOCK_EX)
        home = site.read()
        if not home:
            home = os.urandom(8).hex()
            site.write(home)
    marks = [home]
    boot = read_regular("/proc/sys/kernel/random/boot_id")
    if boot:
        folder = settings.workspace.stat()
        marks.append(f"{boot.decode().strip()}:{folder.st_dev}:{folder.st_ino}")
    return tuple(f"{mark}:{readable(str(settings.workspace))}" for mark in marks)
