"""A line of work on a `gofer/` branch: where it began, and how it follows what others push."""

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from subagents.base.errors import Denied, GoferError, LimitError, UsageError
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.base.text import listed, shorten
from subagents.checkouts.large_files import LargeFile, large_files, require_fit_to_upload
from subagents.checkouts.origin import OWN_BRANCHES, WorkOrigin
from subagents.checkouts.private_git import FileChange, PrivateGit
from subagents.checkouts.staging import LeftOut
from subagents.git.command import literal_pathspecs
from subagents.git.queries import independent_commits, require_merge_base
from subagents.git.raw_diff import REGULAR
from subagents.git.repository import Repository
from subagents.git.secret_files import secret_changes
from subagents.permissions.chain import Ruling

# These words say nothing in a branch's name.
_FILLER_WORDS = (
    "a an and can could for gofer in it of on open please pr pull request the this to you"
)
# Of a link, only an ending such as `issues/12` says what the work is about.
_LINK_BEFORE_ITS_END = re.compile(r"https?://\S*?(?=/(?:issues|pulls?)/\d|\s|$)")
_MOST_KEYWORDS = 4
_TOO_LONG_FOR_KEYWORD = 20

# This function tells what the permission rules say of a tool and a path in the repository.
PathRules = Callable[[str, str], Ruling]


@dataclass(kw_only=True)
class Topic:
    """The state of a line of work on a `gofer/` branch. Its fields are stored as JSON."""

    branch: str
    # The branch that a pull request would be aimed at, and the commit that it is compared with.
    base: str | None = None
    start: str = ""
    # The next commit's parents: the last commit pushed, or else the start, then any being merged.
    parents: list[str] = field(default_factory=list)
    # The files in which a merge left conflicts.
    conflicts: list[str] = field(default_factory=list)
    # Whether it is kept even with no change, because someone chose its start or it has had one.
    is_kept: bool = False
    # Whether it holds code from outside the repository's own branches.
    is_from_fork: bool = False
    is_pushed: bool = False
    pull: int | None = None
    url: str | None = None
    # The title and body that were approved, from before the push until the pull request exists.
    approved: list[str] | None = None
    # The `Proof` that was approved with them, as JSON.
    approved_proof: dict[str, Any] | None = None
    # The tree that the repository's formatter last left.
    formatted_tree: str = ""
    # Whether the agent has been told that no test fails without this work.
    was_told_of_missing_test: bool = False
    # A `Reproduction`, as JSON, for each flaky test that this work is to mend.
    reproductions: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def is_merging(self) -> bool:
        """Whether the next commit is a merge."""
        return len(self.parents) > 1


@dataclass(frozen=True)
class WorkState:
    """The files of a line of work at one moment, with its topic's start and parents then."""

    tree: str
    start: str
    parents: list[str]


def new_branch_name(request: str) -> str:
    """Return a new name like `gofer/fix-refund-rounding-3fa91c`, from the words of a request."""
    text = normalize("NFKD", request[:300]).lower().replace("'", "")
    text = _LINK_BEFORE_ITS_END.sub(" ", text)
    words = re.findall(r"[a-z\d]+", text)
    fillers = _FILLER_WORDS.split()
    keywords = [word for word in words if word not in fillers and len(word) < _TOO_LONG_FOR_KEYWORD]
    stem = "-".join(keywords[:_MOST_KEYWORDS]) or "work"
    return f"{OWN_BRANCHES}{stem}-{_random_suffix()}"


def _random_suffix() -> str:
    return os.urandom(3).hex()


class TopicWork(ABC):
    """A line of work on a `gofer/` branch, with its history in a private git folder.

    The subclass decides where its files are: in Gofer's own checkout, or in someone else's.
    """

    def __init__(self, origin: WorkOrigin, topic: Topic, ruling_on_path: PathRules) -> None:
        self.origin = origin
        self.topic = topic
        self._rule_on = ruling_on_path
        # Undo goes back to this state. Other people's commits are applied to it too.
        self.undo_state: WorkState | None = None
        # What the last snapshot left out.
        self.left_out: LeftOut = {}
        self._files_lock = asyncio.Lock()

    @property
    def git(self) -> PrivateGit:
        """The private repository that holds the work's commits."""
        return self.origin.private

    @property
    def source(self) -> Repository:
        """The repository that the work is on."""
        return self.git.source

    @abstractmethod
    async def snapshot(self) -> str:
        """Return the tree of the work's files as they are now."""

    @abstractmethod
    async def replace_files(self, tree: str, conflicts: list[str]) -> None:
        """Make the files be `tree`, in which the paths `conflicts` have conflict markers.

        A snapshot must have been taken first.
        """

    @abstractmethod
    async def follow_parents(self) -> None:
        """Bring the checkout up to date after the topic's parents have changed."""

    async def require_fit_to_push(self, tree: str) -> None:
        """Raise Denied if the snapshot `tree` has something that must not reach the forge."""
        await require_fit_to_upload(self.git, tree, await self.large_files(tree))

    async def large_files(self, tree: str) -> list[LargeFile]:
        """Return the files in Git LFS that neither the branch nor what it merges in has."""
        return await large_files(self.git, await self.git.merge_all(self.topic.parents), tree)

    async def tree_to_test(self) -> str:
        """Return the tree on which to run the tests."""
        return await self.snapshot()

    async def paths_to_format(self, tree: str) -> list[str]:
        """Return the files that the next commit, of `tree`, edits and that no rule guards.

        What a merge brings in unchanged is not among them.
        """
        before = await self.git.merge_all(self.topic.parents)
        return [
            entry.path
            for entry in await self.git.raw_changes(before, tree)
            if entry.mode in REGULAR and self._is_unguarded(entry.path)
        ]

    def _is_unguarded(self, path: str) -> bool:
        tools = ("read_file", "write_file", "edit_file")
        return all(self._rule_on(tool, path) == "allow" for tool in tools)

    async def current_state(self) -> WorkState:
        """Take a snapshot, and return it with the topic's start and parents."""
        return WorkState(await self.snapshot(), self.topic.start, self.topic.parents)

    @property
    def unpushed_base(self) -> str:
        """The commit that the work which is not yet pushed is compared with."""
        return self.topic.parents[0] if self.topic.is_pushed else self.topic.start

    async def has_unpushed_work(self) -> bool:
        return bool(await self.changes(self.unpushed_base, await self.snapshot()))

    def is_hidden(self, path: str) -> bool:
        """Return whether a rule denies reading this path of the repository."""
        return self._rule_on("read_file", path) == "deny"

    async def changes(self, old: str, new: str, *options: str) -> list[FileChange]:
        """Return the files that differ between two trees, without those that a rule hides.

        Only other people's commits can have changed a hidden file.
        """
        changes = await self.git.changes(old, new, *options)
        return [change for change in changes if not self.is_hidden(change.path)]

    async def diff(
        self,
        old: str,
        new: str,
        *options: str,
        most: int = MAX_OUTPUT_BYTES,
        without: Collection[str] = (),
    ) -> bytes:
        """Return the diff from `old` to `new`. Raise LimitError if it is over `most` bytes.

        The files that a rule hides are omitted, and so are those that `without` names.
        """
        changed = (change.path for change in await self.git.changes(old, new))
        omitted = (*filter(self.is_hidden, changed), *without)
        exclusions = (f":(exclude,literal){path}" for path in omitted)
        command = ("diff-tree", "-r", "-p", "-M", *options, old, new, "--", *exclusions)
        output = await self.git.git(*command, limit=most)
        if output.truncated:
            raise LimitError(f"The change is over {most // 10**6} MB. Change less at once.")
        return output.stdout

    async def catch_up(self) -> str | None:
        """Move the work onto the commits that people have added to its branch.

        Return a sentence about the conflicts, if that leaves any.
        """
        topic = self.topic
        tip = await self.origin.fetch(f"refs/heads/{topic.branch}")
        last_pushed, *merging = topic.parents
        if tip is None or tip == last_pushed:
            return None
        still_merging = [commit for commit in merging if not await self.git.contains(tip, commit)]
        conflicts = await self._move_work_onto(tip, last_pushed, still_merging)
        topic.is_pushed = True
        if not conflicts:
            return None
        names = listed(conflicts, 200)
        return f"Someone's commits on {topic.branch} conflict with this work in {names}."

    async def find_base(self) -> str:
        """Fetch the base branch, and return its commit.

        `topic.start` becomes the newest commit that the work shares with that branch.
        """
        topic = self.topic
        tip = await self._fetch_base_tip()
        if not topic.is_pushed and not await self.git.contains(tip, topic.parents[0]):
            await self._leave_unpushed_start(tip)
        # Before the first push, a parent that another parent contains can be dropped.
        if not topic.is_pushed and topic.is_merging:
            needed = await independent_commits(self.git.git, topic.parents)
            topic.parents = [parent for parent in topic.parents if parent in needed]
        topic.start = await require_merge_base(self.git.git, tip, *topic.parents)
        return tip

    async def merge_in(self, branch: str | None) -> list[str] | None:
        """Merge `branch`, or else the base, into the files, and return the conflicts.

        Return None if the work has all of that branch already.
        """
        topic = self.topic
        tip = await self.origin.fetch_branch(branch) if branch else await self.find_base()
        if tip is None:
            raise UsageError(f"{self.source.name} has no branch {shorten(branch or '', 80)}.")
        tree = await self.snapshot()
        await self.require_resolved(tree)
        ours = await self.git.commit_tree(tree, *topic.parents)
        if await self.git.contains(ours, tip):
            return None
        tree, conflicts = await self.git.merge(ours, tip)
        await self.replace_files(tree, conflicts)
        topic.parents = [*topic.parents, tip]
        if branch in (None, topic.base):
            topic.start = tip
        await self.follow_parents()
        return conflicts

    async def revert(self, commit: str) -> list[str]:
        """Revert a commit in the work's files, and return the paths that conflict.

        A merge goes back to its first parent.
        """
        start = self.topic.parents[0]
        if not (await self.git.find_commit(commit) and await self.git.contains(start, commit)):
            raise UsageError(
                f"{commit[:7]} is not part of this work. Give a commit from its history."
            )
        parent = await self.git.find_commit(f"{commit}^")
        if not parent:
            raise UsageError(f"{commit[:7]} is the first commit, so there is no state before it.")
        changes = await self.git.raw_changes(parent, commit)
        secret = await secret_changes(self.git.git, changes)
        for change in changes:
            if self._rule_on("write_file", change.path) != "allow" or change.path in secret:
                # The file is not named, since a rule may hide its name from the caller.
                raise Denied(
                    f"Denied: {commit[:7]} changes a file that is secret or guarded by a rule. "
                    "A person has to revert it by hand."
                )
        tree = await self.snapshot()
        await self.require_resolved(tree)
        reverted, conflicts = await self.git.apply_change(commit, parent, onto=tree)
        if reverted == tree and not conflicts:
            raise GoferError(f"What {commit[:7]} changed has been taken back already.")
        await self.replace_files(reverted, conflicts)
        return conflicts

    async def require_resolved(self, tree: str) -> None:
        """Raise GoferError if a file that had conflicts still has their markers in `tree`."""
        paths = literal_pathspecs(self.topic.conflicts)
        if not paths:
            return
        pattern = "^(<<<<<<<|>>>>>>>) "
        matches = await self.git.names("grep", "-lzE", pattern, tree, "--", *paths, ok=(0, 1))
        if matches:
            # Git puts the tree and a colon before each path.
            names = listed((match.partition(":")[2] for match in matches), 300)
            raise GoferError(f"There are conflict markers in {names}. Resolve them first.")

    async def start_anew(self, *, is_merged: bool) -> None:
        """Move the work to a new branch off the base, after its pull request has closed.

        If the pull request `is_merged`, only the unpushed changes come along. Otherwise all do.
        """
        topic = self.topic
        old_base = topic.parents[0] if is_merged else topic.start
        tip = await self._fetch_base_tip()
        await self._move_work_onto(tip, old_base, other_parents=[])
        stem = topic.branch.rpartition("-")[0] or topic.branch
        topic.branch = f"{stem}-{_random_suffix()}"
        topic.start = tip
        topic.is_pushed = False
        topic.pull = None
        topic.url = None
        await self.follow_parents()

    async def undo_between(self, before: WorkState, after: WorkState) -> None:
        """Undo what happened between two states, and keep what came later."""
        topic = self.topic
        was_merging = before.parents[1:] != after.parents[1:]
        current = await self.snapshot()
        tree, conflicts = await self.git.apply_change(after.tree, before.tree, onto=current)
        has_later_work = conflicts or (was_merging and topic.parents != after.parents)
        if has_later_work:
            raise GoferError("Later work builds on that, so it stays. Say what to change instead.")
        await self.replace_files(tree, conflicts=[])
        if was_merging:
            topic.parents = before.parents
            topic.start = before.start
        await self.follow_parents()

    async def _fetch_base_tip(self) -> str:
        """Fetch the base branch and return its commit, or raise GoferError if there is none.

        A base that has been merged and deleted gives way to the default branch.
        """
        topic = self.topic
        tip = None
        if topic.base:
            tip = await self.origin.fetch_branch(topic.base)
            if tip is None:
                topic.base = await self.origin.default_branch()
        if tip is None and topic.base:
            tip = await self.origin.fetch_branch(topic.base)
        if tip is None:
            raise GoferError("This work began on no branch of the forge. Take it as a patch.")
        return tip

    async def _leave_unpushed_start(self, tip: str) -> None:
        """Move the work onto the base's `tip`, since the base no longer has the work's start.

        A force-push has taken that commit off the base, and pushing the work would bring it back.
        """
        await self._move_work_onto(tip, self.topic.parents[0], self.topic.parents[1:])

    async def _move_work_onto(
        self, commit: str, old_base: str, other_parents: list[str]
    ) -> list[str]:
        """Redo the changes made since `old_base` on top of `commit`, and return the conflicts.

        The state that Undo goes back to is moved onto `commit` too.
        """
        current = await self.snapshot()
        tree, conflicts = await self.git.apply_change(old_base, current, onto=commit)
        await self.replace_files(tree, conflicts)
        self.topic.parents = [commit, *other_parents]
        await self.follow_parents()

        before = self.undo_state or await self.current_state()
        undo_tree, undo_conflicts = await self.git.apply_change(old_base, before.tree, onto=commit)
        if undo_conflicts:
            # Undo must not bring in conflict markers, so it keeps the files as they are now.
            undo_tree = tree
        self.undo_state = WorkState(undo_tree, self.topic.start, self.topic.parents)
        return conflicts
