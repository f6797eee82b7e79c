"""A line of work on a `gofer/` branch: where it began, and how it follows what others push."""

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from unicodedata import normalize

from subagents.base.errors import Denied, GoferError, LimitError, UsageError
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.base.text import listed, shorten
from subagents.checkouts.large_files import LargeFile, large_files, require_fit_to_upload
from subagents.checkouts.origin import OWN_BRANCHES, Origin
from subagents.checkouts.private_git import FileChange, PrivateGit
from subagents.checkouts.staging import LeftOut
from subagents.git.queries import independent_commits, require_merge_base
from subagents.git.repository import Repository
from subagents.permissions.chain import Ruling
from subagents.secrets.redaction import is_secret_file

_FILLERS = "a an and can could for gofer in it of on open please pr pull request the this to you"

# What the permission rules say of a tool and a path in the repository.
PathRules = Callable[[str, str], Ruling]


@dataclass(kw_only=True)
class Topic:
    """As it is stored."""

    branch: str
    # The branch that a pull request would be aimed at, and the commit that it is compared with.
    base: str | None = None
    start: str = ""
    # Of the next commit: the last one pushed, or else the start; then whatever is being merged in.
    parents: list[str] = field(default_factory=list)
    # The files in which a merge left conflicts.
    conflicts: list[str] = field(default_factory=list)
    # Someone said where to start, or it has had a change, so it is kept even while it has none.
    is_kept: bool = False
    # It holds code from outside the repository's own branches.
    is_from_fork: bool = False
    is_pushed: bool = False
    pull: int | None = None
    url: str | None = None
    # The title and body that were approved, from before the push until the pull request exists.
    approved: list[str] | None = None


@dataclass(frozen=True)
class WorkState:
    tree: str
    start: str
    parents: list[str]


def branch_for(words: str) -> str:
    plain = re.findall(r"[a-z\d]+", normalize("NFKD", words[:300]).lower().replace("'", ""))
    telling = [word for word in plain if word not in _FILLERS.split() and len(word) < 20]
    return f"{OWN_BRANCHES}{'-'.join(telling[:4]) or 'work'}-{_unique()}"


def _unique() -> str:
    return os.urandom(3).hex()


class TopicWork(ABC):
    """Its history is in a private git folder. Where its files are is up to the subclass."""

    def __init__(self, origin: Origin, topic: Topic, rule_on: PathRules) -> None:
        self.origin = origin
        self.topic = topic
        self._rule_on = rule_on
        # What Undo goes back to. Other people's commits are carried into it too.
        self.before: WorkState | None = None
        # What the last snapshot left out.
        self.left_out: LeftOut = {}
        self._turn = asyncio.Lock()

    @property
    def git(self) -> PrivateGit:
        return self.origin.private

    @property
    def source(self) -> Repository:
        return self.git.source

    @abstractmethod
    async def snapshot(self) -> str:
        """The tree of its files as they are now."""

    @abstractmethod
    async def put(self, tree: str, conflicts: list[str]) -> None:
        """Make the files be `tree`. A snapshot must have been taken."""

    @abstractmethod
    async def moved(self) -> None:
        """The topic's parents have changed."""

    async def require_fit_to_push(self, tree: str) -> None:
        """Raise Denied if the snapshot `tree` has something that must not reach the forge."""
        await require_fit_to_upload(self.git, tree, await self.large_files(tree))

    async def large_files(self, tree: str) -> list[LargeFile]:
        """Return the files in Git LFS that neither the branch nor what it merges in has."""
        return await large_files(self.git, await self.git.union(self.topic.parents), tree)

    async def tree_to_test(self) -> str:
        return await self.snapshot()

    async def now(self) -> WorkState:
        return WorkState(await self.snapshot(), self.topic.start, self.topic.parents)

    @property
    def unpushed_base(self) -> str:
        """The commit that the work which is not yet pushed is compared with."""
        return self.topic.parents[0] if self.topic.is_pushed else self.topic.start

    async def has_unpushed_work(self) -> bool:
        return bool(await self.changes(self.unpushed_base, await self.snapshot()))

    def is_hidden(self, path: str) -> bool:
        return self._rule_on("read_file", path) == "deny"

    async def changes(self, old: str, new: str, *options: str) -> list[FileChange]:
        """Without the files that a rule hides, which only other people's commits can change."""
        return [
            one
            for one in await self.git.changes(old, new, *options)
            if not self.is_hidden(one.path)
        ]

    async def diff(
        self,
        old: str,
        new: str,
        *options: str,
        most: int = MAX_OUTPUT_BYTES,
        without: Collection[str] = (),
    ) -> bytes:
        """Return the diff, without the files that a rule hides and those that `without` names."""
        changed = (one.path for one in await self.git.changes(old, new))
        omitted = (*filter(self.is_hidden, changed), *without)
        exclusions = (f":(exclude,literal){path}" for path in omitted)
        command = ("diff-tree", "-r", "-p", "-M", *options, old, new, "--", *exclusions)
        output = await self.git.git(*command, limit=most)
        if output.truncated:
            raise LimitError(f"The change is over {most // 10**6} MB. Change less at once.")
        return output.stdout

    async def catch_up(self) -> str | None:
        """Go on from the commits that people have added to the branch. Tells of any conflict."""
        topic = self.topic
        tip = await self.origin.fetch(f"refs/heads/{topic.branch}")
        if tip is None or tip == topic.parents[0]:
            return None
        merging = [one for one in topic.parents[1:] if not await self.git.holds(tip, one)]
        conflicts = await self._carry_onto(tip, topic.parents[0], merging)
        topic.is_pushed = True
        names = listed(conflicts, 200)
        return names and f"Someone's commits on {topic.branch} conflict with this work in {names}."

    async def find_base(self) -> str:
        """The base's commit as it is now, which the change is then measured against."""
        topic = self.topic
        tip = await self._base_tip()
        if not topic.is_pushed and not await self.git.holds(tip, topic.parents[0]):
            await self._leave_unpushed_start(tip)
        if not topic.is_pushed and len(topic.parents) > 1:  # Nothing has to be continued yet.
            needed = await independent_commits(self.git.git, topic.parents)
            topic.parents = [one for one in topic.parents if one in needed]
        topic.start = await require_merge_base(self.git.git, tip, *topic.parents)
        return tip

    async def merge_in(self, branch: str | None) -> list[str] | None:
        """The conflicts of merging `branch`, or else the base; None if it is in already."""
        topic = self.topic
        tip = await (self.origin.fetch_branch(branch) if branch else self.find_base())
        if tip is None:
            raise UsageError(f"{self.source.name} has no branch {shorten(branch or '', 80)}.")
        tree = await self.snapshot()
        await self.require_resolved(tree)
        ours = await self.git.commit_tree(tree, *topic.parents)
        if await self.git.holds(ours, tip):
            return None
        tree, conflicts = await self.git.merge(ours, tip)
        await self.put(tree, conflicts)
        topic.parents = [*topic.parents, tip]
        topic.start = tip if branch in (None, topic.base) else topic.start
        await self.moved()
        return conflicts

    async def revert(self, commit: str) -> list[str]:
        """The conflicts of taking a commit back. A merge goes back to its first parent."""
        parent = await self.git.find_commit(f"{commit}^")
        if not (parent and await self.git.holds(self.topic.parents[0], commit)):
            raise UsageError(f"{commit[:7]} is the first commit, or is not part of this work.")
        changed = (one.path for one in await self.git.changes(parent, commit))
        if any(self._rule_on("write_file", it) != "allow" or is_secret_file(it) for it in changed):
            raise Denied(
                f"Denied: {commit[:7]} changes a file that is secret or guarded by a rule."
            )
        tree = await self.snapshot()
        await self.require_resolved(tree)
        reverted, conflicts = await self.git.carry(commit, parent, tree)
        if reverted == tree and not conflicts:
            raise GoferError(f"What {commit[:7]} changed has been taken back already.")
        await self.put(reverted, conflicts)
        return conflicts

    async def require_resolved(self, tree: str) -> None:
        paths = [f":(literal){path}" for path in self.topic.conflicts]
        if paths:
            pattern = "^(<<<<<<<|>>>>>>>) "
            found = await self.git.names("grep", "-lzE", pattern, tree, "--", *paths, ok=(0, 1))
            names = listed((it.partition(":")[2] for it in found), 300)
            if names:
                raise GoferError(f"There are conflict markers in {names}. Resolve them first.")

    async def start_anew(self, *, is_merged: bool) -> None:
        """After its pull request: a new branch, with whatever the base did not get."""
        topic = self.topic
        was = topic.parents[0] if is_merged else topic.start
        tip = await self._base_tip()
        await self._carry_onto(tip, was, [])
        topic.branch = f"{topic.branch.rpartition('-')[0] or topic.branch}-{_unique()}"
        topic.start = tip
        topic.is_pushed = False
        topic.pull = None
        topic.url = None
        await self.moved()

    async def go_back(self, before: WorkState, after: WorkState) -> None:
        """Undo what happened between two moments, and keep what came later."""
        topic = self.topic
        was_merging = before.parents[1:] != after.parents[1:]
        tree, conflicts = await self.git.carry(after.tree, before.tree, await self.snapshot())
        if conflicts or (was_merging and topic.parents != after.parents):
            raise GoferError("Later work builds on that, so it stays. Say what to change instead.")
        await self.put(tree, [])
        if was_merging:
            topic.parents = before.parents
            topic.start = before.start
        await self.moved()

    async def _base_tip(self) -> str:
        """A base that has been merged and deleted gives way to the default branch."""
        topic = self.topic
        origin = self.origin
        if topic.base and not (tip := await origin.fetch_branch(topic.base)):
            topic.base = await origin.default_branch()
            tip = topic.base and await origin.fetch_branch(topic.base)
        if not (topic.base and tip):
            raise GoferError("This work began on no branch of the forge. Take it as a patch.")
        return tip

    async def _leave_unpushed_start(self, tip: str) -> None:
        """A force-push has taken it off the base, and pushing it would bring it back."""
        await self._carry_onto(tip, self.topic.parents[0], self.topic.parents[1:])

    async def _carry_onto(self, commit: str, was: str, merging: list[str]) -> list[str]:
        tree, conflicts = await self.git.carry(was, await self.snapshot(), commit)
        await self.put(tree, conflicts)
        self.topic.parents = [commit, *merging]
        await self.moved()
        earlier, is_unclear = await self.git.carry(
            was, (self.before or await self.now()).tree, commit
        )
        self.before = WorkState(
            tree if is_unclear else earlier, self.topic.start, self.topic.parents
        )
        return conflicts
