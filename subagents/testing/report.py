"""One test run that a person asks for, as with `gofer test` and `/test`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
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
from subagents.git.queries import find_merge_base
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_pull_head
from subagents.inputs.freshness import catch_up, catch_up_for
from subagents.inputs.selection.queries import select_one
from subagents.testing.choosing import typed_tests
from subagents.testing.comparison import compared_with_base
from subagents.testing.consent import allowed_fork_commits, consent_is_given, require_testing
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.testing.runners.harness import Selection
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
    # The IDs of the tests to run, if not all.
    only: Sequence[str] = ()


@dataclass(frozen=True)
class RequestedTree:
    """The files that someone has asked to test."""

    repository: Repository
    # This is None for a checkout's working tree.
    commit: str | None
    tested: TestedTree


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
    selection = Selection(tests=typed_tests(request.only))
    sandbox = context.engine.sandbox
    async with open_requested_tree(context, request, _TOOL) as requested:
        tested = replace(requested.tested, selection=selection)
        run = await tested.run(sandbox, consent_is_given, on_output)
        base = await _base_of(context, requested) if run.failures else None
        if base:
            commit, name = base
            run = await compared_with_base(
                tested, run, sandbox, consent_is_given, commit=commit, name=name
            )
        return TestReport(requested.repository.name, requested.commit, run)


async def _base_of(context: Context, requested: RequestedTree) -> tuple[str, str] | None:
    """Return the commit where the tested files left the default branch, and that branch's name.

    A commit of the default branch itself is its own base, so it is compared with nothing.
    """
    repository = requested.repository
    branches = await context.engine.branches.read(repository)
    if not (branches.default and branches.head):
        return None
    commit = await find_merge_base(repository.git, branches.head, requested.tested.topic.start)
    return (commit, branches.default.removeprefix("origin/")) if commit else None


@asynccontextmanager
async def open_requested_tree(
    context: Context, request: TestRequest, tool: str
) -> AsyncIterator[RequestedTree]:
    """Yield the files that a request names, once `tool` is known to be allowed to test them."""
    repository = await select_one(context, request.repo)
    commands = commands_for(context.settings, repository, request.run)
    await require_testing(context, tool)
    revision = (request.rev or "").strip().strip("\"'`")
    has_working_tree = not (repository.revision or repository.layout.bare)
    commit = None
    topic: Topic
    if has_working_tree and not revision:
        await _head_of(repository)
        # Work that names no paths takes every uncommitted change, and the untracked files.
        topic = InPlaceTopic(branch="")
    else:
        if revision:
            repository = await catch_up_for(context, repository, revision)
            commit = await _commit_named(context, repository, revision)
        else:
            repository = await catch_up(context, repository)
            commit = await _head_of(repository)
        # A commit that may be a fork's needs an admin's yes, and gets its own install.
        forks = await allowed_fork_commits(context, tool, repository, commands, [commit])
        topic = Topic(branch="", start=commit, parents=[commit], is_from_fork=bool(forks))
    async with open_work(context, repository, topic) as work:
        tree = await work.git.tree_of(commit) if commit else await work.snapshot()
        if work.left_out:
            context.span.notice(describe_left_out(work.left_out))
        is_own = commit is None and context.caller.at_terminal
        tested = TestedTree(context, work.git, work.topic, tree, commands, is_persons_own=is_own)
        yield RequestedTree(repository, commit, tested)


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


@asynccontextmanager
async def open_work(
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
