"""Which difference someone means on a mirror, where nothing is ever uncommitted."""

from collections.abc import Sequence

from subagents.context import Context
from subagents.errors import UsageError
from subagents.git.branches import Branch, Branches, BranchReader
from subagents.git.changes import named_changes
from subagents.git.repository import Changes
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.links import links_for
from subagents.mirrors.mirror import Mirror
from subagents.text import shorten

# Two branches pushed this close together are both "the latest".
_TOO_CLOSE_SECONDS = 600
_MOST_OFFERED = 20


class UnclearBranch(UsageError):
    """No branch was named and none is plainly the asker's. A front end can offer `branches`."""

    def __init__(self, reason: str, mirror: Mirror, branches: Sequence[Branch]) -> None:
        self.reason, self.repository = reason, mirror.name
        self.branches = tuple(branches[:_MOST_OFFERED])
        names = shorten(", ".join(branch.name for branch in self.branches), 300)
        choice = f"Name a branch ({names})" if names else "Name a branch or a range"
        super().__init__(f"{reason} {choice}, or give the diff as a file.")


async def mirror_changes(context: Context, mirror: Mirror, spec: str | None) -> Changes:
    await catch_up(context, mirror)
    branches = await context.engine.service(BranchReader).read(mirror)
    if branches.default is None:
        raise UsageError(f"{mirror.name} has no commits yet. Push some first.")
    spec = (spec or "").strip() or (await _latest_branch(context, mirror, branches)).name
    return await named_changes(mirror, spec, branches.default)


async def catch_up(context: Context, mirror: Mirror) -> None:
    """Fetch, since people ask right after they push. If that fails, the reply says so."""
    fetcher = context.engine.service(Fetcher)
    await fetcher.fetch([mirror], patience=mirror.timeout)
    reason = "the fetch is still running" if fetcher.is_fetching(mirror) else None
    if (reason := reason or fetcher.state(mirror).error) and context.current:
        context.span.notice(f"{mirror.name} may be out of date: {reason}.")


async def _latest_branch(context: Context, mirror: Mirror, branches: Branches) -> Branch:
    links, caller = await links_for(context), context.caller
    active = [branch for branch in branches.active if branch.base]
    if not links.identities_of(caller.user_id):
        fix = "/link tells me" if caller.channel_id else "set git's user.email"
        raise UnclearBranch(f"I don't know which commits are yours: {fix}.", mirror, active)
    own = [one for one in active if links.user_of(one.commit.author, one.email) == caller.user_id]
    if not own:
        raise UnclearBranch(
            f"No active branch of {mirror.name} ends in your commit.", mirror, active
        )
    if len(own) > 1 and own[0].updated - own[1].updated < _TOO_CLOSE_SECONDS:
        raise UnclearBranch("You worked on several branches at about the same time.", mirror, own)
    return own[0]
