"""A test run of a search, described so that any process with the repository can carry it out."""

import logging
from dataclasses import asdict, dataclass, replace

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError
from subagents.core.caller import Caller
from subagents.core.test_run import TestRun
from subagents.engine import Context, Engine
from subagents.git.divergence import resolve_commits
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.settings.schema import RepoSettings
from subagents.store.memos import MemoRow
from subagents.testing.consent import consent_is_given
from subagents.testing.runs import TestedTree
from subagents.testing.trial_merges import Commits, open_trial_trees

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TestRunRequest:
    """Which commits to merge and test, with which commands, and on whose behalf."""

    caller: Caller
    permissions: Permissions
    use_cache: bool
    # The repository's key.
    repository: str
    commits: Commits
    commands: RepoSettings
    # An admin has agreed to run a fork's code, and what that installs is shared with nothing else.
    is_from_fork: bool
    # The tests to run, if not all, and a commit whose test files take the place of the tree's.
    tests: tuple[str, ...] = ()
    tests_from: str | None = None


REQUEST_JSON = TypeAdapter(TestRunRequest)


async def run_in_this_process(context: Context, tested: TestedTree) -> TestRun:
    return await tested.run(context.engine.sandbox, consent_is_given)


async def carry_out_test_request(engine: Engine, id: str) -> None:
    """Carry out, in a worker, the request in the memo `id`, and put the result in that memo.

    If the worker cannot, the memo gets no result, and the process that asked runs the tests itself.
    """
    try:
        row = await engine.database.read(lambda session: session.get(MemoRow, id))
        if row:
            # A request with a key unknown to this version is refused: the key may be a restriction.
            request = REQUEST_JSON.validate_python(row.value, extra="forbid")
            result = await _run_as_worker(engine, request)
            await engine.database.write(lambda session: _store_result(session, id, result))
            log.info("Test run %s: %s.", id, result.status)
    except (GoferError, ValidationError, OSError) as error:
        log.warning("Leaving test run %s to its host. %s", id, error)


async def _run_as_worker(engine: Engine, request: TestRunRequest) -> TestRun:
    """Run the request with what both the worker's and the asker's permissions allow."""
    cause = await engine.sandbox.cause()
    if cause:
        raise GoferError(cause)
    await _fetch_mirror_if_behind(engine, request)
    context = await engine.context(request.caller)
    permissions = context.permissions.within(request.permissions)
    source = await _repository_with_commits(context, request)
    if source is None:
        raise GoferError("This worker does not have the repository or the commits to test.")
    if not permissions.offers("run_tests"):
        raise GoferError("The permissions of this worker or of the run do not allow run_tests.")
    context = replace(context, permissions=permissions, use_cache=request.use_cache)
    async with open_trial_trees(context, source, request.commits[0]) as trees:
        tested = await trees.tree_to_test(
            request.commits,
            request.commands,
            is_from_fork=request.is_from_fork,
            tests=request.tests,
            tests_from=request.tests_from,
        )
        result = await run_in_this_process(context, tested)
        # The host decides who is blamed, and goes by what it can supply itself.
        if await tested.may_have_failed_for_a_lack(result):
            raise GoferError("This worker lacks a submodule or Git LFS content of the run.")
        return result


async def _fetch_mirror_if_behind(engine: Engine, request: TestRunRequest) -> None:
    """Fetch the request's repository if it is a mirror whose copy here lacks the commits."""
    caller = request.caller
    for mirror in await engine.mirrors.all(caller.guild_id, everyone=caller.at_terminal):
        if mirror.key != request.repository:
            continue
        if not (mirror.path.exists() and await _has_commits(mirror, request.commits)):
            await engine.mirrors.fetcher.fetch([mirror])


async def _repository_with_commits(context: Context, request: TestRunRequest) -> Repository | None:
    """Return the request's repository, fetched if need be, or None if it lacks the commits."""
    source = context.scope.with_key(request.repository)
    if source is None:
        return None
    if await _has_commits(source, request.commits):
        return source
    fetched = await context.engine.mirrors.current(source, at_once=True)
    return fetched if await _has_commits(fetched, request.commits) else None


async def _has_commits(repository: Repository, commits: Commits) -> bool:
    return set(commits) <= set(await resolve_commits(repository, commits))


def _store_result(session: Session, id: str, result: TestRun) -> None:
    """Put the result in the memo `id`, unless the process that asked has withdrawn it."""
    row = session.get(MemoRow, id)
    if row:
        row.value = {"result": asdict(result)}
