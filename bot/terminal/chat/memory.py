"""`/memory` in a chat: the workspace's notes."""

from dataclasses import dataclass

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.team import notes


@dataclass(frozen=True)
class MemoryCommand:
    # The note to delete: its id, or some of its words. With none, all are listed.
    unwanted: str = ""

    @classmethod
    def of(cls, words: list[str]) -> "MemoryCommand":
        match words:
            case [] | ["list"]:
                return cls()
            case ["delete", note]:
                return cls(note)
        raise UsageError("Use /memory list, or /memory delete NOTE. “Remember that …” keeps one.")

    async def answer(self, context: Context) -> str:
        if self.unwanted:
            await notes.delete_note(context, note := await notes.find_note(context, self.unwanted))
            return f"Deleted: {note.text}"
        kept = await notes.notes_for(context)
        lines = (f"{it.id}  {it.created_at:%Y-%m-%d}  {it.author}: {it.text}" for it in kept)
        return "\n".join(lines) or "No notes here. Say “remember that …” to keep one."
