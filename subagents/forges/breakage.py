"""Since which commit a branch has been red."""

from dataclasses import dataclass, field

from subagents.forges.facts import BranchCommit
from subagents.forges.forge import Forge

_MOST_COMMITS = 20


@dataclass(frozen=True)
class Breakage:
    # The first red commit, then the unchecked ones before it. One of them broke the branch.
    suspects: tuple[BranchCommit, ...]
    # None if no commit within reach was green, so that the cause may be older.
    last_green: str | None
    # By a bisect, and not only by the forge's checks.
    is_proven: bool = field(default=False, metadata={"json": False})

    @property
    def first_red(self) -> BranchCommit:
        return self.suspects[0]

    @property
    def culprit(self) -> BranchCommit | None:
        """Return the first red commit if the one before it was green, or a bisect proved it."""
        is_certain = self.is_proven or (len(self.suspects) == 1 and self.last_green is not None)
        return self.first_red if is_certain else None


async def breakage_of(
    forge: Forge, history: list[BranchCommit], branch: str | None = None
) -> Breakage:
    """`history` starts with a red commit. With a `branch`, only pushes to that one count.

    A commit is green only if it ran what fails, which a filter on paths may have skipped.
    """
    suspects = history[:1]
    first = await forge.checks(history[0].sha, branch)
    failing = set(first.failing if first else ())
    # What holds if no earlier commit ever ran the failing checks, so that they are new.
    if_new: Breakage | None = None
    for commit in history[1:_MOST_COMMITS]:
        checks = await forge.checks(commit.sha, branch)
        if checks and checks.state == "passing":
            if not failing or failing.intersection(checks.passing):
                return Breakage(tuple(suspects), commit.sha)
            if_new = if_new or Breakage(tuple(suspects), commit.sha)
        if not (checks and checks.failing):
            suspects = [*suspects, commit]
        elif if_new and failing.isdisjoint(checks.failing):
            break  # That is an older failure, which has been mended since.
        else:
            suspects = [commit]
            failing = set(checks.failing)
            if_new = None
    return if_new or Breakage(tuple(suspects), None)
