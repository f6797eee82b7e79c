"""The change that someone names, merged onto its base as that is today."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Self

from subagents.base.errors import UsageError
from subagents.base.text import count
from subagents.checkouts.in_place import InPlaceTopic
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import Topic, TopicWork
from subagents.engine import Context
from subagents.forges.hosts import pull_reference
from subagents.git.changes import named_changes
from subagents.git.raw_diff import RAW, entries_of
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.source import DiffRequest, DiffSource, barred_path_test, find_source
from subagents.settings.schema import RepoSettings
from subagents.testing.consent import allowed_fork_commits, require_testing
from subagents.testing.paths import tree_with_entries
from subagents.testing.proof.changed_files import ChangedFile, read_changed_files
from subagents.testing.proof.result import TODAYS
from subagents.testing.report import open_work
from subagents.testing.runs import TestedTree, commands_for


@dataclass(frozen=True, kw_only=True)
class ProposedChange:
    """A change and its base, both ready to be tested."""

    # What the change and its base are called, such as `api#142` and `today's main`.
    subject: str
    base_name: str
    # The base's commit, and the change's own. For uncommitted work, Gofer has made that one.
    base_commit: str
    head: str
    # The base's files, and those with the change merged in.
    base: TestedTree
    merged: TestedTree
    # The files that the caller may see and that do not merge. `has_conflicts` counts any file.
    conflicts: Sequence[str]
    has_conflicts: bool
    files: Sequence[ChangedFile]
    is_hidden: Callable[[str], bool]

    @classmethod
    async def of(
        cls,
        context: Context,
        work: TopicWork,
        commands: RepoSettings,
        *,
        head: str,
        base: str,
        subject: str,
        base_name: str,
    ) -> Self:
        """Merge the commit `head` onto the commit `base`, in the git folder of `work`."""
        git = work.git
        await guard_moved_files(context, git, head, work.source)
        tree, conflicts = await git.merge(base, head)
        is_hidden = barred_path_test(context, git)

        def tested(tree: str, *parents: str) -> TestedTree:
            is_from_fork = work.topic.is_from_fork
            topic = Topic(branch="", start=base, parents=list(parents), is_from_fork=is_from_fork)
            return TestedTree(context, git, topic, tree, commands, is_unedited=True)

        is_up_to_date = await git.contains(head, base)
        return cls(
            subject=subject,
            base_name=base_name,
            base_commit=base,
            head=head,
            base=replace(tested(await git.tree_of(base), base), commands=commands.for_search()),
            merged=tested(tree, head) if is_up_to_date else tested(tree, base, head),
            conflicts=[path for path in conflicts if not is_hidden(path)],
            has_conflicts=bool(conflicts),
            files=await read_changed_files(git, base, tree, is_hidden),
            is_hidden=is_hidden,
        )


@dataclass(frozen=True)
class NamedChange:
    """A change that someone has named, with where it comes from."""

    repository: Repository
    changes: Changes
    proposed: ProposedChange
    # The branch that it is meant for, if that is known.
    target_branch: str | None


async def require_testable(
    context: Context, source: DiffSource, tool: str, run: str | None = None
) -> tuple[Repository, Changes]:
    """Return a diff's repository and changes, or raise if `tool` could not test them."""
    await require_testing(context, tool)
    repository = source.repository
    changes = source.changes
    if not (repository and changes):
        raise UsageError("A patch cannot be tested. Name a branch, a commit or a pull request.")
    commands_for(context.settings, repository, run)
    if not await repository.find_commit(changes.base):
        raise UsageError(f"There is no commit before this change in {repository.name} to test.")
    return repository, changes


@asynccontextmanager
async def open_named_change(
    context: Context,
    request: DiffRequest,
    tool: str,
    *,
    run: str | None = None,
    as_reviewed: bool = False,
) -> AsyncIterator[NamedChange]:
    """Yield the change that a request names, once `tool` is known to be allowed to test it.

    `run` replaces the test command. With `as_reviewed`, the base is where the change began.
    """
    source = await find_source(context, request)
    repository, changes = await require_testable(context, source, tool, run)
    commands = commands_for(context.settings, repository, run)
    topic: Topic = InPlaceTopic(branch="")
    if changes.head:
        # The base's code runs too, and a range may start anywhere.
        tips = [changes.head, await repository.commit(changes.target or changes.base)]
        forks = await allowed_fork_commits(
            context, tool, repository, commands, tips, about=changes.label
        )
        topic = Topic(branch="", is_from_fork=bool(forks))
    async with open_work(context, repository, topic) as work:
        if not changes.head:
            changes = await _pending_changes(context, work, changes)
        assert changes.head
        head = changes.head
        if changes.source != "range":
            head = await work.git.commit_tree(head, changes.base)
        base = changes.base
        base_name = "its base" if changes.source == "range" else "the last commit"
        branch = None
        if changes.target and not as_reviewed:
            base = await repository.commit(changes.target)
            branch = changes.target.removeprefix(repository.remote_branches).removeprefix("origin/")
            base_name = base[:7] if base.startswith(branch) else TODAYS + branch
        subject = changes.label
        if changes.pull:
            reference = await pull_reference(repository, changes.pull, context.settings)
            subject = repository.name + reference
        if changes.source != "range":
            subject = f"The {'staged' if changes.source == 'staged' else 'uncommitted'} change"
            subject += f" in {repository.name}"
        proposed = await ProposedChange.of(
            context, work, commands, head=head, base=base, subject=subject, base_name=base_name
        )
        if not proposed.files:
            raise UsageError(f"There is nothing to test: no change in {changes.label}.")
        yield NamedChange(repository, changes, proposed, branch)


async def _pending_changes(context: Context, work: TopicWork, changes: Changes) -> Changes:
    """Return a checkout's staged changes, else its working tree's, else its branch's.

    The `head` of the first two is a tree in the git folder of `work`.
    """
    checkout = work.source
    staged = await checkout.git("diff-index", "--cached", *RAW, "--ita-invisible-in-index", "HEAD")
    entries = entries_of(staged.stdout)
    tree = await work.snapshot()
    if entries:
        staged_tree = await tree_with_entries(work.git, changes.base, entries)
        others = await work.changes(staged_tree, tree)
        if others:
            files = count(len(others), "file")
            context.span.notice(
                f"Only what is staged was tested, without other changes to {files}."
            )
        return replace(changes, head=staged_tree)
    if work.left_out:
        context.span.notice(describe_left_out(work.left_out))
    if tree == await work.git.tree_of(changes.base) and changes.branch:
        return await named_changes(checkout, changes.branch)
    return replace(changes.otherwise or changes, head=tree)
