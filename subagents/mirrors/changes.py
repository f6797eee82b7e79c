"""Which difference someone means on a mirror, where nothing is ever uncommitted."""

import re

from subagents.context import Context
from subagents.errors import UsageError
from subagents.git.branches import Branch, Branches, BranchReader
from subagents.git.changes import named_changes
from subagents.git.repository import Changes
from subagents.github.pages import pull_page
from subagents.mirrors.authors import authors_of
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.links import links_for
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.pulls import pull_changes
from subagents.mirrors.unclear import UnclearBranch
from subagents.sharing.own_changes import shared_changes

# Two branches pushed this close together are both "the latest".
_TOO_CLOSE_SECONDS = 600


async def mirror_changes(context: Context, mirror: Mirror, spec: str | None) -> Changes:
    await catch_up(context, mirror)
    branches = await context.engine.service(BranchReader).read(mirror)
    if branches.default is None:
        raise UsageError(f"{mirror.name} has no commits yet. Push some first.")
    if page := pull_page(spec):
        return await pull_changes(context, mirror, page, branches.default)
    if not spec or not spec.strip():
        if shared := await shared_changes(context, mirror, branches):
            return shared
        spec = (await _latest_branch(context, mirror, branches)).name
    elif not any(branch.name.startswith("origin/") for branch in branches.active):
        # A mirror's branches are the remote's own, which a laptop calls `origin/…`.
        spec = re.sub(r"(^|\.\.)origin/", r"\1", spec.strip())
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
        raise UnclearBranch(f"I don't know which commits are yours: {fix}.", mirror.name, active)
    # Someone may have linked the email that they commit with, or the one that `.mailmap` gives.
    signed = await authors_of(mirror, [branch.commit.sha for branch in active])
    own = [
        branch
        for branch in active
        if caller.user_id
        in (
            links.user_of(branch.commit.author, branch.email),
            links.user_of(*signed[branch.commit.sha]),
        )
    ]
    if not own:
        raise UnclearBranch(
            f"No active branch of {mirror.name} ends in your commit.", mirror.name, active
        )
    if len(own) > 1 and own[0].updated - own[1].updated < _TOO_CLOSE_SECONDS:
        raise UnclearBranch(
            "You worked on several branches at about the same time.", mirror.name, own
        )
    return own[0]
