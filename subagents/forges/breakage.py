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

    @property
    def culprit(self) -> Landing | None:
        """Return the first red commit if the one before it was green, or a bisect proved it."""
        is_certain = self.is_proven or (len(self.suspects) == 1 and self.last_green is not None)
        return self.first_red if is_certain else None


async def breakage_of(forge: Forge, history: list[Landing], branch: str | None = None) -> Breakage:
    """`history` starts with a red commit. With a `branch`, only pushes to that one count."""
    suspects = history[:1]
    for commit in history[1:_MOST_COMMITS]:
        checks = await forge.checks(commit.sha, branch)
        if checks and checks.state == "passing":
            return Breakage(tuple(suspects), commit.sha)
        suspects = [commit] if checks and checks.failing else [*suspects, commit]
    return Breakage(tuple(suspects), None)
