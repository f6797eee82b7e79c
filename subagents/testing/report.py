"""One test run that a person asks for, as with `gofer test` and `/test`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import UsageError
from subagents.checkouts.in_place import InPlaceTopic
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.outcome import Outcome, run_step
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_pull_head
from subagents.inputs.freshness import catch_up, catch_up_for
from subagents.inputs.selection.queries import select_one
from subagents.settings.schema import RepoSettings
from subagents.testing.consent import allowed_fork_commits, require_testing
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.testing.runs import TestedTree, commands_for
from subagents.testing.steps import OutputListener

_TOOL = "run_tests"


@dataclass(frozen=True, kw_only=True)
class TestRequest:
    """The repository to test, and what to test of it."""

    repo: str | None = None
    # A branch, tag, commit or pull request. Without one, a checkout's working tree is tested, or a
    # mirror's default branch.
    rev: str | None = None
    # This replaces the operator's test command. Only the terminal may give one.
    run: str | None = None


@dataclass(frozen=True)
class TestReport:
    """What was tested, and how the tests ended."""

    repo: str
    # This is None for a checkout's working tree.
    commit: str | None
    run: TestRun


async def run_requested_tests(
    context: Context, request: TestRequest, on_output: OutputListener | None = None
) -> Outcome[TestReport]:
    """Run the tests afresh, as one step. `on_output` gets their redacted output as it comes."""
    return await run_step(context, "test", partial(_test, request=request, on_output=on_output))


async def _test(
    context: Context, request: TestRequest, on_output: OutputListener | None
) -> TestReport:
    repository = await select_one(context, request.repo)
    commands = commands_for(context.settings, repository, request.run)
    await require_testing(context, _TOOL)
    revision = (request.rev or "").strip().strip("\"'`")
    has_working_tree = not (repository.revision or repository.layout.bare)
    if has_working_tree and not revision:
        await _head_of(repository)
        run = await _test_working_tree(context, repository, commands, on_output)
        return TestReport(repository.name, None, run)
    if revision:
        repository = await catch_up_for(context, repository, revision)
        commit = await _commit_named(context, repository, revision)
    else:
        repository = await catch_up(context, repository)
        commit = await _head_of(repository)
    run = await _test_commit(context, repository, commands, commit, on_output)
    return TestReport(repository.name, commit, run)


async def _head_of(repository: Repository) -> str:
    """Return the commit of HEAD as it is now, or raise UsageError if it has none."""
    commit = await repository.find_commit("HEAD")
    if commit is None:
        raise UsageError(f"{repository.name} has no commits yet. Make one, and test it then.")
    return commit


async def _commit_named(context: Context, repository: Repository, revision: str) -> str:
    """Return the commit that a branch, tag, id or pull request names, or raise UsageError."""
    page = pull_page(revision)
    if page:
        return await fetch_pull_head(context, repository, page)
    return await repository.commit(revision)


async def _test_working_tree(
    context: Context, checkout: Repository, commands: RepoSettings, on_output: OutputListener | None
) -> TestRun:
    """Test a checkout's files as they are now, with the uncommitted and untracked ones."""
    async with _open_work(context, checkout, InPlaceTopic(branch="")) as work:
        # Work that names no paths takes every uncommitted change.
        tree = await work.snapshot()
        if work.left_out:
            context.span.notice(describe_left_out(work.left_out))
        return await _run(context, work, tree, commands, on_output)


async def _test_commit(
    context: Context,
    repository: Repository,
    commands: RepoSettings,
    commit: str,
    on_output: OutputListener | None,
) -> TestRun:
    """Test a commit. One that may be a fork's needs an admin's yes, and gets its own install."""
    forks = await allowed_fork_commits(context, _TOOL, repository, commands, [commit])
    topic = Topic(branch="", start=commit, parents=[commit], is_from_fork=bool(forks))
    async with _open_work(context, repository, topic) as work:
        tree = await work.git.tree_of(commit)
        return await _run(context, work, tree, commands, on_output)


async def _run(
    context: Context,
    work: TopicWork,
    tree: str,
    commands: RepoSettings,
    on_output: OutputListener | None,
) -> TestRun:
    async def may_connect() -> bool:
        return True  # The admin who allowed a fork's code has allowed its `setup` too.

    tested = TestedTree(context, work.git, work.topic, tree, commands)
    return await tested.run(context.engine.sandbox, may_connect, on_output=on_output)


@asynccontextmanager
async def _open_work(
    context: Context, repository: Repository, topic: Topic
) -> AsyncIterator[TopicWork]:
    """Yield work with a git folder of its own, so that nothing is written into the repository."""
    async with open_run_folder(context.settings.home) as folder:
        # In a run folder, the git folder is cleared away even if this process is killed.
        store = CheckoutStore(context, None, folder=folder / "git")
        try:
            with writing_to_home():
                work = await store.create(repository, topic)
            yield work
        finally:
            await finish_even_if_cancelled(store.close())
