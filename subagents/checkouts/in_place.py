"""Work in someone's own checkout, made into commits elsewhere: its HEAD and index stay put."""

from dataclasses import dataclass, field
from functools import partial

from subagents.base.errors import GoferError
from subagents.base.text import listed
from subagents.checkouts.owners_git import (
    changed_paths,
    former_filters,
    read_uncommitted,
    require_fit_commits,
    staged_with_doubtful_filter,
    unseen_by_git,
)
from subagents.checkouts.staging import StagingArea
from subagents.checkouts.topic import Topic, TopicWork
from subagents.git.command import Git, literal_pathspecs
from subagents.git.queries import require_merge_base, write_index_tree
from subagents.git.raw_diff import REGULAR


@dataclass(kw_only=True)
class InPlaceTopic(Topic):
    """The stored state of work that is done in someone's own checkout."""

    # The files that the conversation has changed. With none, all uncommitted changes count.
    paths: list[str] = field(default_factory=list)
    # Whether all uncommitted changes count from now on, since the first push had them all.
    takes_all: bool = False
    # The checkout's branch, its commit, and the tree of its files, as they were last read.
    on: str = ""
    head: str = ""
    seen: str = ""
    # The tree to push. Unlike `seen`, it includes what other people have added to the branch.
    tree: str = ""


class InPlaceWork(TopicWork):
    """Work whose files are in someone's own checkout, and whose commits are in Gofer's."""

    topic: InPlaceTopic

    async def snapshot(self) -> str:
        """Bring the topic's tree up to date with the edits in the checkout, and return it."""
        async with self._files_lock:
            topic = self.topic
            files = await self._stage_files()
            previous_branch = topic.on
            topic.on = await self.source.current_branch()
            # Until the first push, the work starts wherever the checkout's HEAD is.
            head = topic.head if topic.is_pushed else await self.source.commit("HEAD")
            # If the owner changes branch after a push, what that does to the files is not an edit.
            follows_files = topic.on == previous_branch or not topic.is_pushed
            if head != topic.head:
                topic.head = head
                topic.start = head
                topic.parents = [head]
                topic.tree = files
            elif files != topic.seen and follows_files:
                tree, conflicts = await self.git.apply_change(topic.seen, files, onto=topic.tree)
                await self.replace_files(tree, conflicts)
            topic.seen = files
            return topic.tree

    async def tree_to_test(self) -> str:
        """Return the tree with all uncommitted changes, since the work may need the owner's too."""
        await self.snapshot()
        async with self._files_lock:
            return await self._stage_files(everything=True)

    async def paths_to_format(self, tree: str) -> list[str]:
        """Return the files to format, without those that the checkout's owner has committed."""
        head = await self.source.commit("HEAD")
        uncommitted = {entry.path for entry in await self.git.raw_changes(head, self.topic.seen)}
        return [path for path in await super().paths_to_format(tree) if path in uncommitted]

    async def ignore_owners_cleanup(self) -> None:
        """Update `topic.seen` so that a file which is clean again is not a change to push.

        After a push, the checkout's owner may pull, or throw the edits away. The next snapshot
        would otherwise take that for an edit of the work.
        """
        topic = self.topic
        if not topic.is_pushed:
            return
        git = await self._git_at_head()
        uncommitted = await changed_paths(self.source)
        still_edited = uncommitted.intersection(topic.paths)
        if still_edited:
            await git("reset", "-q", topic.seen, "--", *literal_pathspecs(still_edited))
        topic.seen = await write_index_tree(git)

    async def follow_parents(self) -> None:
        """Add each readable uncommitted file to `topic.paths`, if the work takes all changes.

        Work that names no paths takes all changes, and goes on doing so from now on.
        """
        topic = self.topic
        topic.takes_all |= not topic.paths
        if topic.takes_all:
            changed = await changed_paths(self.source)
            topic.paths = sorted({*topic.paths, *filter(self._may_read, changed)})

    async def replace_files(self, tree: str, conflicts: list[str]) -> None:
        """Make `tree` the tree to push, leaving the checkout alone. Refuse any conflicts."""
        if conflicts:
            raise GoferError(
                f"The changes conflict with the branch {self.topic.branch} in "
                f"{listed(conflicts, 300)}, and Gofer does not resolve conflicts in your checkout. "
                "Ask Gofer to work on that branch in a checkout of its own."
            )
        self.topic.tree = tree

    async def find_base(self) -> str:
        """Choose the base branch if nothing is pushed yet, and return its commit as it is now.

        The base is the checkout's branch if the forge has it, or else the default branch.
        """
        if not self.topic.is_pushed:
            await self.snapshot()
            await self.origin.fetch_all_refs()
            branch = self.topic.on
            if branch and await self.origin.fetch(f"refs/heads/{branch}"):
                self.topic.base = branch
            else:
                self.topic.base = await self.origin.default_branch()
        return await super().find_base()

    async def _leave_unpushed_start(self, tip: str) -> None:
        """Start the work at the last commit that the checkout shares with the base's `tip`.

        The owner's unpushed commits then go as part of Gofer's, where they are shown and screened.
        """
        self.topic.parents = [await require_merge_base(self.git.git, tip, self.topic.head)]

    async def require_fit_to_push(self, tree: str) -> None:
        """Raise Denied if `tree`, or an unpushed commit of the owner's, must not be pushed.

        Gofer has not staged the files of those commits itself, so it has to check them here.
        """
        await super().require_fit_to_push(tree)
        async with self._files_lock:
            head = await self.source.commit("HEAD")
            uncommitted = {entry.path for entry in await self.git.raw_changes(head, tree)}
            on_forge = await self.git.merge_all(self.topic.parents)
            unpushed = await self.git.raw_changes(on_forge, tree)
            committed = [
                entry
                for entry in unpushed
                if entry.mode in REGULAR and entry.path not in uncommitted
            ]
            await require_fit_commits(await self._git_at_head(), self.source, committed)

    async def _stage_files(self, *, everything: bool = False) -> str:
        """Stage the work's files on top of HEAD in Gofer's index, and return the tree.

        With `everything`, the owner's other uncommitted files are staged too. `left_out` is
        updated.
        """
        topic = self.topic
        uncommitted = await read_uncommitted(self.source)
        paths = uncommitted.paths.intersection(topic.paths)
        takes_all_changes = everything or topic.takes_all or not topic.paths
        if takes_all_changes:
            paths.update(filter(self._may_read, uncommitted.paths))
        git = await self._git_at_head()
        filters = await former_filters(git, self.source.path, uncommitted)
        staged = [
            entry
            for entry in uncommitted.staged
            if entry.path in paths and entry.path in uncommitted.only_staged
        ]
        doubtful = await staged_with_doubtful_filter(git, self.source, staged, filters)
        staging = StagingArea(git, self.source.path, self.git.lfs_store)
        self.left_out = await staging.add(paths - doubtful.keys(), ["HEAD"], filters, staged)
        self.left_out |= doubtful
        self.left_out |= await unseen_by_git(self.source, set(topic.paths) - uncommitted.paths)
        return await write_index_tree(git)

    async def _git_at_head(self) -> Git:
        """Reset Gofer's index to the checkout's HEAD, and return a git that uses that index.

        This git runs in the checkout, to follow the checkout's line endings, but writes objects
        only into Gofer's private git folder.
        """
        source = await self.source.with_filters_checked()
        env = self.git.storage.object_variables() | {"GIT_INDEX_FILE": f"{self.git.git_dir}/index"}
        git = partial(source.git, "-c", "core.splitIndex=false", env=env)
        await git("read-tree", await source.commit("HEAD"))
        return git

    def _may_read(self, path: str) -> bool:
        return self._rule_on("read_file", path) == "allow"
