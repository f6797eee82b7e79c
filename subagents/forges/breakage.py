"""Since which commit a branch has been red."""

from dataclasses import dataclass, field

from subagents.forges.facts import Landing
from subagents.forges.forge import Forge

_MOST_COMMITS = 20


@dataclass(frozen=True)
class Breakage:
    # The first red commit, then the unchecked ones before it. One of them broke the branch.
    suspects: tuple[Landing, ...]
    # None if no commit within reach was green, so that the cause may be older.
    last_green: str | None
    # By a bisect, and not only by the forge's checks.
    is_proven: bool = field(default=False, metadata={"json": False})

    @property
    def first_red(self) -> Landing:
        return self.suspects[0]


async def breakage_of(forge: Forge, history: list[Landing]) -> Breakage:
    """`history` starts with a red commit."""
    suspects = history[:1]
    for commit in history[1:_MOST_COMMITS]:
        checks = await forge.checks(commit.sha)
        if checks and checks.state == "passing":
            return Breakage(tuple(suspects), commit.sha)
        suspects = [commit] if checks and checks.failing else [*suspects, commit]
    return Breakage(tuple(suspects), None)
