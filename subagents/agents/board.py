"""Short notes that the agents of one run leave for each other."""

from dataclasses import dataclass, field

from subagents.base.errors import LimitError
from subagents.engine import Context

LONGEST_NOTE = 500
MOST_NOTES = 50


@dataclass(frozen=True)
class NewNote:
    text: str = field(metadata={"description": f"At most {LONGEST_NOTE} characters."})


@dataclass(frozen=True)
class NoArguments:
    pass


class Board:
    def __init__(self) -> None:
        self._notes: list[str] = []

    async def post(self, context: Context, note: NewNote) -> str:
        if not 0 < len(note.text.strip()) <= LONGEST_NOTE:
            raise LimitError(f"A note has 1 to {LONGEST_NOTE} characters.")
        if len(self._notes) >= MOST_NOTES:
            raise LimitError(f"The board is full at {MOST_NOTES} notes. Put it in your report.")
        span = context.span
        author = f"{span.name} ({span.label})" if span.label else span.name
        self._notes.append(f"{author}: {' '.join(note.text.split())}")
        return "Posted."

    async def read(self, context: Context, _: NoArguments) -> str:
        return "\n".join(self._notes) or "No notes yet."
