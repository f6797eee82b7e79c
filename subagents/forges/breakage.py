"""The search for the commit since which a branch's checks have been failing."""

from dataclasses import dataclass, field

from subagents.forges.facts import BranchCommit
from subagents.forges.forge import Forge

_MOST_COMMITS = 20


@dataclass(frozen=True)
class Breakage:
    """The commits that may have turned a branch red, and the last green one before them."""

    # The first red commit, then the unchecked ones before it. One of them broke the branch.
    suspects: tuple[BranchCommit, ...]
    # None if no commit within reach was green, so that the cause may be older.
    last_green: str | None
    # Whether a bisect has confirmed it, and not only the forge's checks.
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
    """Walk back through `history`, which starts with a red commit, to where the failure began.

    With a `branch`, only the checks of pushes to that branch count. A commit is green only if it
    ran the checks that fail, which a filter on paths may have skipped.
    """
    suspects = history[:1]
    newest_checks = await forge.checks(history[0].sha, branch)
    failing = set(newest_checks.failing if newest_checks else ())
    # This is the answer if no earlier commit ever ran the failing checks, because they are new.
    if_checks_are_new: Breakage | None = None
    for commit in history[1:_MOST_COMMITS]:
        checks = await forge.checks(commit.sha, branch)
        if checks and checks.state == "passing":
            breakage = Breakage(tuple(suspects), last_green=commit.sha)
            ran_failing_checks = failing.intersection(checks.passing)
            if not failing or ran_failing_checks:
                return breakage
            if if_checks_are_new is None:
                if_checks_are_new = breakage
        if checks is None or not checks.failing:
            suspects.append(commit)
        elif if_checks_are_new and failing.isdisjoint(checks.failing):
            break  # This commit failed other checks, and those were fixed before the new failure.
        else:
            suspects = [commit]
            failing = set(checks.failing)
            if_checks_are_new = None
    return if_checks_are_new or Breakage(tuple(suspects), last_green=None)
