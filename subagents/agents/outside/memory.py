"""What carries an outside agent from one turn to the next: its home folder, and its session's id.

Its process ends with each turn, since the next caller may see and do less. For the same reason,
callers share a home only if they have the same repositories and permissions.
"""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sqlalchemy import select

from subagents.base.files import save
from subagents.base.text import both_ends
from subagents.core.agent_homes import agent_homes_of
from subagents.core.sight import may_see, sight_of
from subagents.engine import Context, Engine, per_engine
from subagents.store.turns import TurnRow
from subagents.testing.run_folders import open_run_folder

_MOST_TURNS_RECALLED = 10
_LONGEST_RECALLED_TEXT = 3000
_STATE_FILE = "session.json"


@dataclass
class SessionState:
    """What is stored beside an agent's home, where the agent cannot change it."""

    session_id: str = ""
    # This is the folder, in the workspace, of the repository that it works in.
    repository: str | None = None
    # The ids of the conversation's turns that its session has been told of, or has answered.
    known_turns: list[str] = field(default_factory=list)


class AgentMemory:
    """One agent's memory of one conversation, which is kept in `folder`."""

    def __init__(self, context: Context, conversation: str | None, folder: Path) -> None:
        self._context = context
        self._conversation = conversation
        self._file = folder / _STATE_FILE
        self.home = folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.state = SessionState()
        self._being_told: list[str] = []
        with suppress(FileNotFoundError, ValueError, TypeError):
            self.state = SessionState(**json.loads(self._file.read_bytes()))

    async def begin_session(self, session_id: str) -> str:
        """Store the id of the agent's session, and return the turns that it has missed."""
        turns = await self._visible_turns()
        is_reloaded = session_id == self.state.session_id
        known = set(self.state.known_turns) if is_reloaded else set()
        missed = [turn for turn in turns if turn.status != "running" and turn.id not in known]
        # The oldest turn that has not ended is the one that the agent works for.
        current = [turn.id for turn in turns if turn.status == "running"][:1]
        self.state.session_id = session_id
        self.state.known_turns = sorted(known)
        self._being_told = [*current, *(turn.id for turn in missed)]
        await self._save()
        return "\n\n".join(map(_describe, missed[-_MOST_TURNS_RECALLED:]))

    async def note_caught_up(self) -> None:
        """Store that the session has answered the prompt with the missed turns, and so has them."""
        self.state.known_turns += self._being_told
        await self._save()

    async def _save(self) -> None:
        await asyncio.to_thread(save, self._file, json.dumps(asdict(self.state)).encode())

    async def _visible_turns(self) -> list[TurnRow]:
        if not self._conversation:
            return []
        context = self._context
        query = select(TurnRow).filter_by(
            conversation=self._conversation, guild_id=context.caller.guild_id
        )
        rows = await context.database.read(
            lambda session: session.scalars(query.order_by(TurnRow.created_at)).all()
        )
        return [row for row in rows if may_see(context.scope, row.sight)]


@per_engine
def _folders_in_use(_: Engine) -> set[Path]:
    return set()


@asynccontextmanager
async def open_memory(context: Context, name: str) -> AsyncIterator[AgentMemory]:
    """Yield the memory of the agent `name` in the run's conversation.

    Outside a conversation, and beside another run of the same agent, it lasts only for the block.
    """
    assert context.workbench
    settings = context.settings
    conversation = context.workbench.store.conversation
    identity = (
        name,
        settings.agents[name].command,
        sight_of(context.scope),
        context.permissions.key,
    )
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
    folder = agent_homes_of(settings, context.caller.guild_id, conversation or "") / digest
    in_use = _folders_in_use(context.engine)
    if not conversation or folder in in_use:
        async with open_run_folder(settings.home) as scratch:
            yield AgentMemory(context, None, scratch)
        return
    in_use.add(folder)
    try:
        yield AgentMemory(context, conversation, folder)
    finally:
        in_use.remove(folder)


def _describe(turn: TurnRow) -> str:
    """Return a turn as its message and the answer to it."""
    lines = [f"{turn.author} wrote: {both_ends(turn.prompt, _LONGEST_RECALLED_TEXT)}"]
    answer = turn.reply or turn.error
    if answer:
        lines.append(f"The answer: {both_ends(answer, _LONGEST_RECALLED_TEXT)}")
    return "\n".join(lines)
