"""A read-only agent's result, kept for as long as nothing that it could see has changed."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

from subagents.agents.result import AgentResult
from subagents.agents.snapshot import Snapshot, stamp, take_snapshot
from subagents.context import Context
from subagents.engine import Engine
from subagents.events import ModelCalled
from subagents.flights import Flights
from subagents.usage import Usage

# Any other tool depends on more than the files: the board, the channel or a forge.
_REPEATABLE = {"read_file", "list_files", "glob", "grep", "sub_agent_file_search"}


class Snapshots(Flights[Snapshot]):
    """Siblings that start together look at the workspace once."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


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
        settings, snapshots = context.settings, context.engine.service(Snapshots)
        snapshot = await snapshots.share(context.span.parent, lambda: take_snapshot(context))
        model = context.engine.runner.models(context)[0]
        parts = (
            (context.caller.guild_id, context.scope.key, context.permissions.key),
            (model, settings.anthropic_base_url, settings.openai_base_url, settings.workspace),
            (snapshot.fingerprint, question),
        )
        key = hashlib.sha256(ascii(parts).encode()).hexdigest()
        return cls(context, key, model.name) if snapshot.is_complete else None

    async def recall(self, blank: AgentResult) -> AgentResult | None:
        context = self.context
        store = await context.engine.store()
        from subagents.runner.ledger import record
        from subagents.store.answers import find_answer

        found = await find_answer(store, self.key, context.settings)
        if found is None:
            return None
        model, kept = found[0], json.loads(found[1])
        # The fingerprint leaves out ignored files, which the agent may have read.
        if kept["files"] != await self._stamps(tuple(kept["files"])):
            return None
        usage = Usage(model, cached=True)
        await record(store, context, ModelCalled(context.span, model, usage, 0, "", kept["text"]))
        return replace(blank, text=kept["text"], files_referenced=tuple(kept["files"]))

    async def keep(self, result: AgentResult) -> None:
        context = self.context
        is_sound = result.ok and result.usage.model == self.model and not context.span.notices
        if not is_sound or _has_written(context) or not _REPEATABLE.issuperset(result.tool_calls):
            return
        store = await context.engine.store()
        from subagents.store.answers import keep_answer

        kept = {"text": result.text, "files": await self._stamps(result.files_referenced)}
        await keep_answer(store, context, self.key, self.model, json.dumps(kept))

    async def _stamps(self, paths: tuple[str, ...]) -> dict[str, str]:
        workspace = self.context.settings.workspace
        return await asyncio.to_thread(lambda: {path: stamp(workspace / path) for path in paths})


def _has_written(context: Context) -> bool:
    return bool(context.workbench and context.workbench.changed)
