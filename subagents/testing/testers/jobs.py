"""One test run, said so that any process with the repository can do it."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GitError, GoferError
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.topic import Topic
from subagents.core.caller import Caller
from subagents.core.test_run import TestRun
from subagents.engine import Context, Engine
from subagents.git.divergence import commits_called
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.radar.scanner import scanner_of
from subagents.radar.scratch import Merge, Scratch, open_scratch
from subagents.settings.schema import RepoSettings
from subagents.store.memos import MemoRow
from subagents.testing.runs import TestedTree

log = logging.getLogger(__name__)

# A commit, and those that are merged onto it.
Commits = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TestJob:
    caller: Caller
    permissions: Permissions
    use_cache: bool
    # The repository's key.
    repository: str
    commits: Commits
    commands: RepoSettings
    # Then an admin has agreed to it, and what it installs is shared with nothing else.
    is_from_fork: bool


JOB = TypeAdapter(TestJob)


class TrialTrees:
    """Commits and their trial merges, in a git folder of Gofer's own."""

    def __init__(self, context: Context, git: PrivateGit, scratch: Scratch) -> None:
        self._context = context
        self._git = git
        self._scratch = scratch
        self._merged: dict[Commits, str | None] = {}

    async def merged(self, commits: Commits) -> str | None:
        """The commit that holds them all; None if git cannot merge them."""
        head: str | None = commits[0]
        for end in range(2, len(commits) + 1):
            if head and commits[:end] not in self._merged:
                pair = (head, commits[end - 1])
                merge = (await self._scratch.merge([pair]))[pair]
                clean = {pair: merge} if isinstance(merge, Merge) and merge.clean else {}
                self._merged[commits[:end]] = (await self._scratch.commit(clean)).get(pair)
            head = head and self._merged[commits[:end]]
        return head

    async def tested(self, job: TestJob) -> TestedTree:
        head = await self.merged(job.commits)
        if head is None:
            raise GitError("git cannot merge some of them without the others")
        topic = Topic(
            branch="", start=job.commits[0], parents=[head], is_from_fork=job.is_from_fork
        )
        tree = await self._git.tree_of(head)
        return TestedTree(self._context, self._git, topic, tree, job.commands, repeats_setup=True)


@asynccontextmanager
async def open_trees(context: Context, source: Repository, trunk: str) -> AsyncIterator[TrialTrees]:
    store = CheckoutStore(context, None)
    slots = scanner_of(context.engine).slots
    try:
        git = (await store.create(source, Topic(branch=""))).git
        async with open_scratch(source, trunk, slots, git.git_dir / "objects") as scratch:
            yield TrialTrees(context, git, scratch)
    finally:
        await finish_even_if_cancelled(store.close())


async def run_here(context: Context, tested: TestedTree) -> TestRun:
    async def was_agreed() -> bool:
        return True

    return await tested.run(context.engine.sandbox, was_agreed)


async def do_job(engine: Engine, id: str) -> None:
    """For a worker. It adds the result to the job's memo, or leaves the job to its host."""
    try:
        row = await engine.database.read(lambda session: session.get(MemoRow, id))
        if row:
            # A key that is not known here could be a restriction.
            result = await _visit(engine, JOB.validate_python(row.value, extra="forbid"))
            await engine.database.write(lambda session: _answer(session, id, asdict(result)))
            log.info("Test run %s: %s.", id, result.status)
    except (GoferError, ValidationError, OSError) as error:
        log.warning("Leaving test run %s to its host. %s", id, error)


async def _visit(engine: Engine, job: TestJob) -> TestRun:
    cause = await engine.sandbox.cause()
    if cause:
        raise GoferError(cause)
    mirrors = await engine.mirrors.all(job.caller.guild_id, everyone=job.caller.at_terminal)
    for mirror in (one for one in mirrors if one.key == job.repository):
        if not (mirror.path.exists() and await _has(mirror, job.commits)):
            await engine.mirrors.fetcher.fetch([mirror])
    context = await engine.context(job.caller)
    permissions = context.permissions.within(job.permissions)
    source = context.scope.with_key(job.repository)
    if source and not await _has(source, job.commits):
        source = await engine.mirrors.current(source, at_once=True)
    if not (source and await _has(source, job.commits) and permissions.offers("run_tests")):
        raise GoferError("Its commits are not here, or may not be tested here.")
    context = replace(context, permissions=permissions, use_cache=job.use_cache)
    async with open_trees(context, source, job.commits[0]) as trees:
        return await run_here(context, await trees.tested(job))


async def _has(repository: Repository, commits: Commits) -> bool:
    return set(commits) <= set(await commits_called(repository, commits))


def _answer(session: Session, id: str, result: dict[str, Any]) -> None:
    row = session.get(MemoRow, id)
    if row:
        row.value = {"result": result}
