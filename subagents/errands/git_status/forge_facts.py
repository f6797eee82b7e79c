"""Adds to mirrors' statuses what only their forges know: checks and pull requests."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from subagents.base.text import shorten
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import forge_host_of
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
    """Return the statuses with whatever their forges have answered within `patience` seconds.

    For one status, the checks of the branches on `page` are read. For several, only those of the
    default branches are. Late answers are kept for the next call.
    """
    by_name = {repository.name: repository for repository in context.scope.repositories}
    shown_page = page if len(statuses) == 1 else None
    lookups: dict[str, dict[str, asyncio.Task[Any]]] = {}
    forge_names = {}
    for status in statuses:
        if not (isinstance(status, MirrorStatus) and status.head):
            continue
        remote = await by_name[status.name].remote()
        site = forge_host_of(remote, context.settings) if remote else None
        if remote and site and site.is_set_up:
            lookups[status.name] = _start_lookups(context.engine.forges, remote, status, shown_page)
            forge_names[status.name] = site.name
    pending = [task for tasks in lookups.values() for task in tasks.values() if not task.done()]
    if pending and patience:
        await asyncio.wait(pending, timeout=patience)
    completed = []
    for status in statuses:
        if isinstance(status, MirrorStatus) and status.name in lookups:
            status = replace(status, forge=forge_names[status.name])
            status = _with_answers(status, lookups[status.name])
        completed.append(status)
    return completed


async def refresh_mirrors(context: Context) -> list[str]:
    """Fetch the visible mirrors and forget their forges' answers.

    Return a notice if any fetch is still running.
    """
    mirrors = [mirror for mirror in context.scope.repositories if isinstance(mirror, Mirror)]
    fetcher = context.engine.mirrors.fetcher
    context.engine.forges.refresh()
    await fetcher.fetch(mirrors, patience=context.settings.git_timeout)
    context.engine.forges.forget_answers()
    still_fetching = shorten(
        ", ".join(mirror.name for mirror in mirrors if fetcher.is_fetching(mirror)), 200
    )
    return (
        [f"Still fetching {still_fetching}. Refresh again in a moment."] if still_fetching else []
    )


def page_of(status: MirrorStatus, page: int) -> tuple[int, slice]:
    """Return the nearest page of branches that exists, and its slice of `status.branches`."""
    page = max(0, min(page, (len(status.branches) - 1) // BRANCHES_PER_PAGE))
    return page, slice(page * BRANCHES_PER_PAGE, (page + 1) * BRANCHES_PER_PAGE)


def _start_lookups(
    forges: Forges, remote: Remote, status: MirrorStatus, page: int | None
) -> dict[str, asyncio.Task[Any]]:
    """Start asking the forge, and return the tasks: checks by their commit's id, and "pulls".

    Checks are read for the default branch, and for the branches on `page` unless that is None.
    """
    branches = () if page is None else status.branches[page_of(status, page)[1]]
    tasks: dict[str, asyncio.Task[Any]] = {}
    if status.head:
        tasks[status.head] = forges.checks(remote, status.head, status.branch)
    for branch in branches:
        tasks.setdefault(branch.commit.sha, forges.checks(remote, branch.commit.sha))
    return tasks | {"pulls": forges.pulls(remote)}


def _with_answers(status: MirrorStatus, tasks: dict[str, asyncio.Task[Any]]) -> MirrorStatus:
    """Return the status with the results of those of `_start_lookups`' tasks that are done."""
    done = {key: task.result() for key, task in tasks.items() if task.done()}
    errors = [str(answer) for answer in done.values() if isinstance(answer, ForgeError)]
    answers = {key: answer for key, answer in done.items() if not isinstance(answer, ForgeError)}
    pulls = answers.get("pulls")
    # A pull request from a fork is skipped, since its branch may only share a name with one here.
    by_branch = {pull.head: pull for pull in reversed(pulls or ()) if not pull.is_from_fork}
    return replace(
        status,
        checks=answers.get(status.head or ""),
        branches=tuple(
            replace(
                branch,
                pull_request=by_branch.get(branch.name),
                checks=answers.get(branch.commit.sha),
            )
            for branch in status.branches
        ),
        waiting_pulls=None if pulls is None else sum(not pull.draft for pull in pulls),
        github_error=errors[0] if errors else None,
        github_pending=len(done) < len(tasks),
    )
