"""Fetches a mirror or a checkout, so that it is read as its remote has it now."""

import re

from subagents.base.text import count
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.git.repository import Repository
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.mirrors.mirror import RemoteCopy

_LOCAL_REVISION = re.compile(r"(?:HEAD|@|[0-9a-f]{7,64})?(?:[~^]\d*)*")


async def catch_up(
    context: Context, repository: Repository, failures: list[str] | None = None
) -> Repository:
    """Fetch now, since people ask right after they push, and return the repository to read.

    If it may be out of date, a notice says so. The reason for a failed fetch joins `failures`.
    """
    failures = [] if failures is None else failures
    current = await _fetch(context, repository, failures)
    if isinstance(current, RemoteCopy) or failures:
        return current
    remote = await current.remote()
    if remote:
        _notice(
            context,
            f"Checkouts from {remote.host} are read as of their last git fetch. Gofer fetches "
            "for itself from a forge that it has a token for, and from GOFER_MIRROR_HOSTS.",
        )
    return current


async def catch_up_for(context: Context, repository: Repository, typed: str | None) -> Repository:
    """Return the repository in which to look up a branch, a commit, a range or a pull request.

    `typed` is what the user wrote for it. There is a fetch only if one could change its meaning.
    """
    if pull_page(typed):
        return await _fetch(context, repository, [], on_any_forge=True)
    names = re.split(r"\.{2,3}", (typed or "").strip().strip("\"'`"))
    movable_names = [name for name in names if not await _is_fixed(repository, name)]
    if not movable_names:
        return repository
    current = await _fetch(context, repository, [])
    if not isinstance(current, FetchedCheckout):
        return current
    for name in movable_names:
        behind = await current.commits_behind(name)
        if behind:
            _notice(
                context,
                f"The local {name} of {current.name} has unpushed work, and lacks "
                f"{count(behind, 'commit')} of the remote's. Name origin/{name} to read those.",
            )
    return current


async def _is_fixed(repository: Repository, name: str) -> bool:
    """Return whether no fetch can change what `name` stands for."""
    if not _LOCAL_REVISION.fullmatch(name):
        return False
    return not name or await repository.find_commit(name) is not None


async def _fetch(
    context: Context, repository: Repository, failures: list[str], *, on_any_forge: bool = False
) -> Repository:
    """Fetch now, and return the repository to read.

    A failure becomes a notice and joins `failures`.
    """

    def report(reason: str) -> None:
        failures.append(reason)
        _notice(context, f"{repository.name} may be out of date: {reason}.")

    mirrors = context.engine.mirrors
    return await mirrors.current(repository, at_once=True, on_any_forge=on_any_forge, report=report)


def _notice(context: Context, text: str) -> None:
    """Add a notice to the current step, if there is one."""
    if context.current:
        context.span.notice(text)
