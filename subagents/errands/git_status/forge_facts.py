"""Adding to mirrors' statuses what git alone does not know."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from subagents.base.text import shorten
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import site_of
from subagents.forges.lookups import Forges
from subagents.git.remote import Remote
from subagents.git.status import Status
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.status import MirrorStatus

# Each branch's checks cost three requests, so they are read only for the branches on show.
BRANCHES_PER_PAGE = 8


async def with_forge_facts(
    context: Context, statuses: Sequence[Status], patience: float, page: int = 0
) -> list[Status]:
    """The statuses with whatever their forges have answered within `patience` seconds.

    Among many, only default branches' checks are read. Late answers are kept for the next call.
    """
    lookups = context.engine.forges
    repositories = context.scope.repositories
    by_name = {one.name: one for one in repositories}
    shown = page if len(statuses) == 1 else None
    asked: dict[str, dict[str, asyncio.Task[Any]]] = {}
    forges = {}
    for status in statuses:
        if isinstance(status, MirrorStatus) and status.head:
            remote = await by_name[status.name].remote()
            if remote and (site := site_of(remote, context.settings)) and site.is_set_up:
                asked[status.name] = _ask(lookups, remote, status, shown)
                forges[status.name] = site.name
    pending = [task for own in asked.values() for task in own.values() if not task.done()]
    if pending and patience:
        await asyncio.wait(pending, timeout=patience)
    return [
        _answered(replace(status, forge=forges[status.name]), asked[status.name])
        if isinstance(status, MirrorStatus) and status.name in asked
        else status
        for status in statuses
    ]


async def refresh_mirrors(context: Context) -> list[str]:
    """Fetch the mirrors in scope and ask their forges anew. Gives notices of fetches that go on."""
    mirrors = [one for one in context.scope.repositories if isinstance(one, Mirror)]
    fetcher = context.engine.mirrors.fetcher
    await fetcher.fetch(mirrors, patience=context.settings.git_timeout)
    context.engine.forges.refresh()
    slow = shorten(", ".join(one.name for one in mirrors if fetcher.is_fetching(one)), 200)
    return [f"Still fetching {slow}. Refresh again in a moment."] if slow else []


def page_of(status: MirrorStatus, page: int) -> tuple[int, slice]:
    """The nearest page that exists, and its branches."""
    page = max(0, min(page, (len(status.branches) - 1) // BRANCHES_PER_PAGE))
    return page, slice(page * BRANCHES_PER_PAGE, (page + 1) * BRANCHES_PER_PAGE)


def _ask(
    lookups: Forges, remote: Remote, status: MirrorStatus, page: int | None
) -> dict[str, asyncio.Task[Any]]:
    branches = () if page is None else status.branches[page_of(status, page)[1]]
    asked: dict[str, asyncio.Task[Any]] = {}
    if status.head:
        asked[status.head] = lookups.checks(remote, status.head, status.branch)
    for branch in branches:
        asked.setdefault(branch.commit.sha, lookups.checks(remote, branch.commit.sha))
    return asked | {"pulls": lookups.pulls(remote)}


def _answered(status: MirrorStatus, asked: dict[str, asyncio.Task[Any]]) -> MirrorStatus:
    done = {key: task.result() for key, task in asked.items() if task.done()}
    errors = [str(answer) for answer in done.values() if isinstance(answer, ForgeError)]
    known = {key: answer for key, answer in done.items() if not isinstance(answer, ForgeError)}
    pulls = known.get("pulls")
    # A fork's branch is not the repository's own of the same name.
    by_branch = {pull.head: pull for pull in reversed(pulls or ()) if not pull.is_from_fork}
    return replace(
        status,
        checks=known.get(status.head or ""),
        branches=tuple(
            replace(one, pull_request=by_branch.get(one.name), checks=known.get(one.commit.sha))
            for one in status.branches
        ),
        waiting_pulls=None if pulls is None else sum(not pull.draft for pull in pulls),
        github_error=errors[0] if errors else None,
        github_pending=len(done) < len(asked),
    )
