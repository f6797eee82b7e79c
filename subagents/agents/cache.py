"""A read-only agent's result, kept for as long as nothing that it could see has changed."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

from subagents.agents.result import AgentResult
from subagents.base.concurrency import SharedTasks
from subagents.checkouts.file_states import FileStates, read_file_states, stamp
from subagents.core.events import ModelCalled
from subagents.core.usage import Usage
from subagents.engine import Context, Engine, per_engine
from subagents.runner.records import find_answer, keep_answer, record

# Any other tool depends on more than the files: the board, the channel or a forge.
_REPEATABLE = {"read_file", "list_files", "glob", "grep", "sub_agent_file_search"}


@per_engine
def _looks(_: Engine) -> SharedTasks[FileStates]:
    """Siblings that start together look at the workspace once."""
    return SharedTasks()


@dataclass(frozen=True)
class CacheEntry:
    context: Context
    key: str
    model: str

    @classmethod
    async def open(cls, context: Context, *question: object) -> Self | None:
        """The entry for `question` as the files are now; None if their state is not known."""
        if _has_written(context):
            return None
        settings = context.settings
        looks = _looks(context.engine)
        states = await looks.share(context.span.parent, lambda: read_file_states(context))
        model = context.model_names()[0]
        parts = (
            (context.caller.guild_id, context.scope.key, context.permissions.key),
            (model, settings.anthropic_base_url, settings.openai_base_url, settings.workspace),
            (states.fingerprint, question),
        )
        key = hashlib.sha256(ascii(parts).encode()).hexdigest()
        return cls(context, key, model.name) if states.is_complete else None

    async def recall(self, blank: AgentResult) -> AgentResult | None:
        context = self.context
        found = await find_answer(context, self.key)
        if found is None:
            return None
        model = found[0]
        kept = json.loads(found[1])
        # The fingerprint leaves out ignored files, which the agent may have read.
        if kept["files"] != await self._stamps(tuple(kept["files"])):
            return None
        usage = Usage(model, cached=True)
        await record(context, ModelCalled(context.span, model, usage, 0, "", kept["text"]))
        return replace(blank, text=kept["text"], files_referenced=tuple(kept["files"]))

    async def keep(self, result: AgentResult) -> None:
        context = self.context
        is_sound = result.ok and result.usage.model == self.model and not context.span.notices
        if not is_sound or _has_written(context) or not _REPEATABLE.issuperset(result.tool_calls):
            return
        kept = {"text": result.text, "files": await self._stamps(result.files_referenced)}
        await keep_answer(context, self.key, self.model, json.dumps(kept))

    async def _stamps(self, paths: tuple[str, ...]) -> dict[str, str]:
        workspace = self.context.settings.workspace
        return await asyncio.to_thread(lambda: {path: stamp(workspace / path) for path in paths})


def _has_written(context: Context) -> bool:
    workbench = context.workbench
    return bool(workbench and (workbench.changes.written or workbench.own))
