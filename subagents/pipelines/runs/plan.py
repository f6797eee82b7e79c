"""What a run is to do, for whom and on which code. It is fixed when the run starts."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from subagents.agents.inheritance import inherit
from subagents.agents.types import GENERAL
from subagents.context import Caller, Context
from subagents.control.budgets import caps_of
from subagents.engine import Engine
from subagents.errors import GoferError, UsageError
from subagents.git.checkout import Checkout
from subagents.permissions import WRITING_TOOLS, Permissions
from subagents.pipelines.definition import Pipeline, PipelineTask
from subagents.pipelines.graph import in_order
from subagents.pipelines.runs.agents import permissions_for, with_agents
from subagents.pipelines.runs.presence import site_of
from subagents.pipelines.runs.records import run_row
from subagents.pipelines.schema import TOOLS
from subagents.runner.models import choose_models
from subagents.tasks.git_status import StatusReader

# These read branches and the index, which differ from one clone to the next.
CLONE_BOUND_TOOLS = ("sub_agent_git_status", "sub_agent_git_commit_msg", "sub_agent_code_review")


@dataclass(frozen=True, kw_only=True)
class Plan:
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
        document: dict[str, Any] = _PLAN.dump_python(self, mode="json")
        return document

    def fingerprint(self) -> str:
        """The same for the same job from the same home folder, also after a reboot."""
        document = self.to_json() | {"site": self.site[0]}
        return hashlib.sha256(json.dumps(document).encode()).hexdigest()


_PLAN = TypeAdapter(Plan)
_PIPELINE = TypeAdapter(Pipeline)


async def stored_plan(engine: Engine, run: str) -> Plan:
    def read(session: Session) -> Plan:
        try:
            # A key that is not known here could be a restriction.
            return _PLAN.validate_python(run_row(session, run).plan, extra="forbid")
        except ValidationError:
            raise GoferError("A newer Gofer started this run. Upgrade this one.") from None

    return await (await engine.store()).read(read)


async def make_plan(
    context: Context, pipeline: Pipeline, inputs: Mapping[str, str], repository: str | None
) -> Plan:
    """Raises UsageError for a run that could not finish, before anything is spent."""
    pipeline = await with_agents(context, await asyncio.to_thread(pipeline.filled, inputs))
    if any(task.errand != "git_status" for task in pipeline.tasks):
        choose_models(context.settings, "subagent", context.model)
    pipeline = await asyncio.to_thread(_redacted, context, pipeline)
    repositories = context.scope.repositories
    checkouts = tuple(item for item in repositories if isinstance(item, Checkout))
    statuses = await context.engine.service(StatusReader).read(checkouts)
    return Plan(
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
    return _PIPELINE.validate_python(context.engine.redact.deep(document))


def _staying(context: Context, pipeline: Pipeline) -> tuple[str, ...]:
    """A change must be made where the files are, and is seen by later tasks only there."""
    changing: set[str] = set()
    staying = []
    for task in in_order(pipeline):
        permissions = permissions_for(context, pipeline, task)
        may_ask = bool(context.approver) and any(permissions.at_best(it) == "ask" for it in TOOLS)
        if may_ask or writes_unasked(permissions) or changing.intersection(task.after):
            changing.add(task.name)
        if task.name in changing or _needs_this_clone(task):
            staying.append(task.name)
    return tuple(staying)


def writes_unasked(permissions: Permissions) -> bool:
    return any(permissions.at_best(tool) == "allow" for tool in WRITING_TOOLS)


def _needs_this_clone(task: PipelineTask) -> bool:
    return any(tool in CLONE_BOUND_TOOLS for tool in task.tools or [f"sub_agent_{task.errand}"])
