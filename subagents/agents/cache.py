"""The cache of read-only agents' results, valid until a file that they could see changes."""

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
from subagents.runner.records import cache_answer, find_answer, record

# Any other tool depends on more than the files: on the board, the channel or a forge.
_REPEATABLE_TOOLS = {"read_file", "list_files", "glob", "grep", "sub_agent_file_search"}


@per_engine
def _shared_scans(_: Engine) -> SharedTasks[FileStates]:
    """Return the workspace scans under way, so that siblings that start together share one."""
    return SharedTasks()


@dataclass(frozen=True)
class CacheEntry:
    """The place in the cache for one question, asked of one model, about the files as they are."""

    context: Context
    key: str
    model: str

    @classmethod
    async def open(cls, context: Context, *question: object) -> Self | None:
        """Return the entry for `question`, which is everything that the agent is told.

        Return None if this run has changed files, or if the state of the files is not known.
        """
        if _has_written(context):
            return None
        settings = context.settings
        scans = _shared_scans(context.engine)
        states = await scans.share(context.span.parent, lambda: read_file_states(context))
        model = context.model_names()[0]
        if not states.is_complete:
            return None
        key_parts = (
            (context.caller.guild_id, context.scope.key, context.permissions.key),
            (model, settings.anthropic_base_url, settings.openai_base_url, settings.workspace),
            (states.fingerprint, question),
        )
        key = hashlib.sha256(ascii(key_parts).encode()).hexdigest()
        return cls(context, key, model.name)

    async def recall(self, blank: AgentResult) -> AgentResult | None:
        """Return `blank` filled in with the cached report, or None if there is no valid one."""
        context = self.context
        answer = await find_answer(context, self.key)
        if answer is None:
            return None
        model, stored_json = answer
        stored = json.loads(stored_json)
        paths = tuple(stored["files"])
        # The fingerprint in the key leaves out ignored files, which the agent may have read.
        if stored["files"] != await self._stamps(paths):
            return None
        usage = Usage(model, cached=True)
        event = ModelCalled(context.span, model, usage, seconds=0, prompt="", reply=stored["text"])
        await record(context, event)
        return replace(blank, text=stored["text"], files_referenced=paths)

    async def keep(self, result: AgentResult) -> None:
        """Store `result`, if it is complete and depends on nothing but the files."""
        context = self.context
        is_from_keyed_model = result.usage.model == self.model  # A stand-in may have answered.
        is_sound = result.ok and is_from_keyed_model and not context.span.notices
        is_repeatable = _REPEATABLE_TOOLS.issuperset(result.tool_calls)
        if not is_sound or not is_repeatable or _has_written(context):
            return
        stored = {"text": result.text, "files": await self._stamps(result.files_referenced)}
        await cache_answer(context, self.key, self.model, json.dumps(stored))

    async def _stamps(self, paths: tuple[str, ...]) -> dict[str, str]:
        """Return, for each path, a text that changes whenever its file is written."""
        workspace = self.context.settings.workspace
        return await asyncio.to_thread(lambda: {path: stamp(workspace / path) for path in paths})


def _has_written(context: Context) -> bool:
    """Return whether this run has changed a file, or works in a checkout of Gofer's own."""
    workbench = context.workbench
    return bool(workbench and (workbench.changes.written or workbench.own))
